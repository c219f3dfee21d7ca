"""One recurrent layer for a whole population, as a single autograd operation."""

import functools
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch.autograd.function import once_differentiable

from nextbar.engine.cells import CELLS
from nextbar.engine.cpu.buffers import empty, in_whole_vectors
from nextbar.engine.cpu.threads import parallel_for
from nextbar.engine.cpu.time_loop import backward_kernel, forward_kernel
from nextbar.engine.cpu.vectors import padded


class Recurrence(torch.autograd.Function):
    """The arguments and results of `nextbar.engine.recurrence.recur`, which checks their shapes."""

    @staticmethod
    def forward(
        ctx: Any,
        name: str,
        x: torch.Tensor,
        w_input: torch.Tensor,
        w_hidden: torch.Tensor,
        biases: torch.Tensor,
        lengths: torch.Tensor | None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        cell, (members, steps, batch, _) = CELLS[name], x.shape
        hidden = w_hidden.shape[2]
        states = empty(members, cell.states, steps + 1, batch, padded(hidden))
        states[:, :, 0] = 0
        if any(ctx.needs_input_grad):
            kept = empty(members, steps, batch, cell.kept * padded(hidden))
        else:
            kept = _repeated(empty(batch, cell.kept * padded(hidden)), members, steps)
        ends = torch.full((members, batch), steps) if lengths is None else lengths
        tensors = (x, ends, w_input, w_hidden, biases, torch.from_numpy(states), torch.from_numpy(kept))
        _run(forward_kernel(name), [tensor.detach().numpy() for tensor in tensors])

        output = torch.from_numpy(states[:, 0, 1:, :, :hidden])
        ctx.name = name
        ctx.set_materialize_grads(False)
        # The output shares the states' memory: saving it makes autograd refuse an edit in place.
        ctx.save_for_backward(*tensors, output)
        return output, torch.from_numpy(states[:, :, -1, :, :hidden])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: torch.Tensor | None, d_final: torch.Tensor | None) -> tuple[Any, ...]:
        arrays = [tensor.detach().numpy() for tensor in ctx.saved_tensors[:-1]]
        x, _, *weights, states, _ = arrays
        members, steps, batch, inputs = x.shape
        hidden, units = weights[1].shape[2], states.shape[4]
        wants_x = ctx.needs_input_grad[1]

        if d_output is None:
            d_steps = _repeated(np.zeros((batch, units), np.float32), members, steps)
        else:
            d_steps = in_whole_vectors(d_output, units)
        d_state = empty(members, states.shape[1], batch, units)
        d_state[:] = 0 if d_final is None else in_whole_vectors(d_final, units)
        d_x = empty(members, steps, batch, padded(inputs) if wants_x else 0)
        slices = -(-batch // _slice_width(batch, hidden))
        d_weights = [empty(slices, *weight.shape) for weight in weights]
        _run(backward_kernel(ctx.name), [*arrays, d_steps, d_state, d_x, *d_weights])

        summed = [torch.from_numpy(functools.reduce(np.ndarray.__iadd__, parts)) for parts in d_weights]
        return None, torch.from_numpy(d_x[..., :inputs]) if wants_x else None, *summed, None


def _slice_width(batch: int, hidden: int) -> int:
    """Sequences per slice. It depends on the shape alone, so rounding is the same on any number of threads."""
    slices = 4 if batch >= 128 else 2 if batch >= 32 or hidden > 64 else 1
    return -(-batch // (8 * slices)) * 8


def _run(kernel: Any, arrays: list[Any]) -> None:
    (members, steps, batch, inputs), (_, columns, hidden) = arrays[0].shape, arrays[3].shape
    width = _slice_width(batch, hidden)
    operations = members * steps * batch * (inputs + hidden) * columns
    parallel_for(functools.partial(kernel, *arrays, width), batch, width, operations)


def _repeated(rows: Any, members: int, steps: int) -> Any:
    """The same memory for every member and step."""
    return as_strided(rows, (members, steps, *rows.shape), (0, 0, *rows.strides))
