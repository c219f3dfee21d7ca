"""One recurrent layer for a whole population on a GPU, as autograd operations."""

from functools import partial
from typing import Any

import torch
import triton
from torch.autograd.function import once_differentiable

from nextbar.engine.cells import CELLS
from nextbar.engine.cuda import launch, tile, time_loop
from nextbar.engine.cuda.affine import affine, weight_gradients

_SEQUENCES = 16  # in a program: the fewest that the tensor cores take, for the most programs


def layer(
    name: str,
    x: torch.Tensor,
    w_input: torch.Tensor,
    w_hidden: torch.Tensor,
    biases: torch.Tensor,
    lengths: torch.Tensor | None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The arguments and results of `nextbar.engine.recurrence.recur`, which checks their shapes."""
    projected = affine(x, w_input.mT, biases[:, 0])
    lengths = None if lengths is None else lengths.contiguous()
    return _Recurrence.apply(name, projected, _dense(w_hidden), _dense(biases[:, 1]), lengths)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        name: str,
        projected: torch.Tensor,
        weights: torch.Tensor,
        biases: torch.Tensor,
        lengths: torch.Tensor | None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        cell, (members, steps, batch, _), hidden = CELLS[name], projected.shape, weights.shape[2]
        states = projected.new_empty(members, cell.states, steps + 1, batch, hidden)
        states[:, :, 0].zero_()
        keeps = cell.kept and any(ctx.needs_input_grad)
        kept = projected.new_empty(members, steps, batch, cell.kept * hidden) if keeps else None
        _run(
            time_loop.forward, name, states.shape,
            projected, weights, biases, lengths, states, kept, batch, weights.stride(0), biases.stride(0),
        )  # fmt: skip
        ctx.name, output = name, states[:, 0, 1:]
        ctx.save_for_backward(weights, lengths, states, kept)
        return output, states[:, :, -1].clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: torch.Tensor, d_final: torch.Tensor) -> tuple[Any, ...]:
        weights, lengths, states, kept = ctx.saved_tensors
        d_state = d_final.clone(memory_format=torch.contiguous_format)
        d_projected = d_output.new_empty(*d_output.shape[:3], weights.shape[1])
        d_recurrent = None if CELLS[ctx.name].summed else torch.empty_like(d_projected)
        _run(
            time_loop.backward, ctx.name, states.shape,
            d_output.contiguous(), weights, lengths, states, kept, d_state, d_projected, d_recurrent,
            states.shape[3], weights.stride(0),
        )  # fmt: skip
        d_gates = d_projected if d_recurrent is None else d_recurrent
        d_weights = weight_gradients(states[:, 0, :-1].flatten(1, 2), d_gates.flatten(1, 2))
        return None, d_projected, *d_weights, None


def _run(kernel: Any, name: str, states_shape: torch.Size, *arguments: Any) -> None:
    cell, (members, parts, moments, batch, hidden) = CELLS[name], states_shape
    run = partial(
        launch, kernel, (triton.cdiv(batch, _SEQUENCES), members), *arguments, time_loop.equations(name),
        STEPS=moments - 1, HIDDEN=hidden, GATES=cell.gates, PARTS=parts, KEPT=cell.kept,
        SEQUENCES=_SEQUENCES, UNITS=tile(hidden), num_warps=4 if hidden <= 32 else 8,
    )  # fmt: skip
    try:
        run(STAGES=3)  # fetches two steps ahead
    except triton.OutOfResources:
        run(STAGES=1)  # a desktop GPU has no room for those beside the largest weights


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    """Contiguous within each member, as a population's weights already are."""
    return tensor if tensor[0].is_contiguous() else tensor.contiguous()
