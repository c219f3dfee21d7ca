"""Runs the GPU's code on a GPU if there is one, and otherwise on CPU tensors in Triton's interpreter."""

import os
from contextlib import contextmanager

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from nextbar.engine import cuda
from nextbar.engine.cuda import graphs

REAL = torch.cuda.is_available()
GPU = torch.device("cuda" if REAL else "cpu")
TOLERANCE = 1e-2 if REAL else 1e-4  # TF32 keeps ten bits of each factor
if not REAL:
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import
pytest.importorskip("triton")


class Tape(TorchDispatchMode):
    """Stands in for `SideStream`. Like a CUDA graph, it replays launches on the same memory and runs no Python."""

    replays = 0

    def __init__(self, device):
        super().__init__()

    def run(self, work):
        return work()

    def capture(self, work):
        from triton.runtime.interpreter import GridExecutor

        launches = self.launches = []
        interpret = GridExecutor.__call__

        def record(*arguments, **options):
            launches.append((interpret, arguments, options, None))
            with _disable_current_modes():
                interpret(*arguments, **options)

        with pytest.MonkeyPatch.context() as patch, self:
            patch.setattr(GridExecutor, "__call__", record)
            result = work()
        pending = [[]]  # recording has run the first replay already

        @torch.no_grad()
        def replay():
            for function, arguments, options, outputs in pending.pop() if pending else launches:
                fresh = function(*arguments, **options)
                for old, new in zip(tree_leaves(outputs), tree_leaves(fresh), strict=True):
                    if old is not None and old.data_ptr() != new.data_ptr():
                        old.data.copy_(new)
            Tape.replays += 1
            return result.clone()

        return replay

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(function.tags)
        assert not waits and "lift_fresh" not in function.name(), f"{function} cannot be captured"
        outputs = function(*arguments, **options or {})
        self.launches.append((function, arguments, options or {}, outputs))
        return outputs


@contextmanager
def on_gpu():
    with pytest.MonkeyPatch.context() as patch:
        if not REAL:
            patch.setattr(cuda, "DEVICE_TYPE", "cpu")
            patch.setattr(graphs, "SideStream", Tape)
        yield


def assert_close(actual, expected, tolerance=TOLERANCE):
    actual, expected = (torch.as_tensor(part).detach().cpu().double() for part in (actual, expected))
    assert actual.shape == expected.shape
    assert (actual - expected).norm() <= tolerance * expected.norm() + 1e-12
