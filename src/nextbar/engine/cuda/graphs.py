"""Replay a function's launches as a CUDA graph, so that a step costs Python one call instead of a hundred."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_WARM_UPS = 3  # real calls before a capture, in which kernels compile and libraries set themselves up


class SideStream:
    """The only code that needs a real GPU. Capture cannot use the default stream, nor can its warm-up."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)

    def run(self, work: Callable[[], torch.Tensor]) -> torch.Tensor:
        main = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(main)
        with torch.cuda.stream(self._stream):
            result = work()
        main.wait_stream(self._stream)
        result.record_stream(main)
        return result

    def capture(self, work: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
        """Record `work` without running it. Each call of the result runs it on the same memory."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self._device), torch.cuda.graph(graph, stream=self._stream):
            result = work()

        def replay() -> torch.Tensor:
            graph.replay()
            return result.clone()

        return replay


class _ConstantCache(TorchFunctionMode):
    """Stores the tensors that are made from Python's values, or hands back those stored before, in order.

    Making one copies from the host and waits, which a capture does not allow.
    """

    def __init__(self, stored: list[torch.Tensor], reuse: bool) -> None:
        super().__init__()
        self._stored, self._reused = stored, iter(stored) if reuse else None

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if function not in (torch.tensor, torch.Tensor.new_tensor):
            return function(*arguments, **options or {})
        if self._reused is not None:
            return next(self._reused).clone()
        made = function(*arguments, **options or {})
        self._stored.append(made.clone())
        return made


@dataclass
class _Recording:
    inputs: list[torch.Tensor | None]
    constants: list[torch.Tensor] = field(default_factory=list)
    calls: int = 0
    replay: Callable[[], torch.Tensor] | None = None


class GraphedFunction:
    """`function`, with a graph for each set of shapes that keeps coming back.

    It must not wait for the GPU, and whatever varies between calls must reach it in a tensor.
    """

    def __init__(self, function: Callable[..., torch.Tensor], device: torch.device) -> None:
        self._function, self._stream = function, SideStream(device)
        self._recordings: dict[tuple[torch.Size | None, ...], _Recording] = {}

    def __call__(self, *tensors: torch.Tensor | None) -> torch.Tensor:
        shapes = tuple(None if tensor is None else tensor.shape for tensor in tensors)
        if shapes not in self._recordings:
            buffers = [None if tensor is None else tensor.new_empty(tensor.shape) for tensor in tensors]
            self._recordings[shapes] = _Recording(buffers)
        recording = self._recordings[shapes]
        for buffer, tensor in zip(recording.inputs, tensors, strict=True):
            if buffer is not None and tensor is not None:
                buffer.copy_(tensor)
        recording.calls += 1
        warm = recording.calls > _WARM_UPS

        def work() -> torch.Tensor:
            with _ConstantCache(recording.constants, reuse=warm):
                return self._function(*recording.inputs)

        if not warm:
            recording.constants.clear()
            return self._stream.run(work)
        if recording.replay is None:
            recording.replay = self._stream.capture(work)
        return recording.replay()
