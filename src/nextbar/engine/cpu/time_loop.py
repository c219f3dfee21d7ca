"""The time loop that all cells share, forwards and backwards.

Axes: M members, T steps, B sequences, F inputs, H units, P units padded to whole vectors, G gates,
S parts of the state. Weights are laid out as in PyTorch. The batch is walked in slices of
`width` sequences, and a call covers the sequences from `first` to `last`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from numba.extending import intrinsic

from nextbar.engine.cells import CELLS
from nextbar.engine.cpu.jit import floats, kernel
from nextbar.engine.cpu.layout import clear, copy_gates, scratch
from nextbar.engine.cpu.matmul import matmul
from nextbar.engine.cpu.vectors import LANES, Emitter, Grid, emitted

# x [M T B F], lengths [M B], w_input [M G*H F], w_hidden [M G*H H], biases [M 2 G*H],
# states [M S T+1 B P], kept [M T B *]
_SHARED = (floats(4), numba.int64[:, :], floats(3), floats(3), floats(3), floats(5), floats(4))
_SLICES = (numba.int64,) * 3


@functools.cache
def forward_kernel(name: str) -> Callable[..., None]:
    """Fills `states` after step 0, and `kept`."""
    gates = CELLS[name].gates

    @kernel(*_SHARED, *_SLICES, variant=name)
    def forward(
        x: Any, lengths: Any, w_input: Any, w_hidden: Any, biases: Any, states: Any, kept: Any,
        width: int, first: int, last: int,
    ) -> None:  # fmt: skip
        inputs, hidden, columns = x.shape[3], w_hidden.shape[2], gates * states.shape[4]
        w_x, w_h, bias = scratch(inputs, columns), scratch(hidden, columns), scratch(2, columns)
        from_x, from_h = scratch(width, columns), scratch(width, columns)
        bias_x, bias_h = bias[0], bias[1]
        for m in range(len(x)):
            copy_gates(w_x.T, w_input[m], gates)
            copy_gates(w_h.T, w_hidden[m], gates)
            copy_gates(bias.T, biases[m].T, gates)
            for start in range(first, last, width):
                rows = slice(start, min(start + width, last))
                xs, ends, keep = x[m, :, rows], lengths[m, rows], kept[m, :, rows]
                history, hs = states[m, :, :, rows], states[m, 0, :, rows, :hidden]
                for t in range(len(xs)):
                    matmul(from_x, xs[t], w_x, bias_x)
                    matmul(from_h, hs[t], w_h, bias_h)
                    _step(name, t, ends, history, keep, from_x, from_h)

    return forward


@functools.cache
def backward_kernel(name: str) -> Callable[..., None]:
    """Fills `d_x` unless it is empty, and each slice's weight gradients.

    `d_state` [M S B P] arrives as the final state's gradient and leaves as the initial state's.
    """
    gates, summed = CELLS[name].gates, CELLS[name].summed

    @kernel(*_SHARED, *[floats(4)] * 6, *_SLICES, variant=name)
    def backward(
        x: Any, lengths: Any, w_input: Any, w_hidden: Any, biases: Any, states: Any, kept: Any,
        d_output: Any, d_state: Any, d_x: Any, d_input: Any, d_hidden: Any, d_biases: Any,
        width: int, first: int, last: int,
    ) -> None:  # fmt: skip
        inputs, hidden, columns = x.shape[3], w_hidden.shape[2], gates * states.shape[4]
        w_x, w_h, zeros = scratch(columns, d_x.shape[3]), scratch(columns, hidden), scratch(1, inputs)[0]
        sum_x, sum_h, bias = scratch(inputs, columns), scratch(columns, hidden), scratch(2, columns)
        to_x = scratch(width, columns)
        to_h = to_x if summed else scratch(width, columns)
        for m in range(len(x)):
            copy_gates(w_x, w_input[m], gates)
            copy_gates(w_h, w_hidden[m], gates)
            for start in range(first, last, width):
                rows = slice(start, min(start + width, last))
                xs, ends, keep = x[m, :, rows], lengths[m, rows], kept[m, :, rows]
                history, hs = states[m, :, :, rows], states[m, 0, :, rows]
                d_ys, d_xs, carry = d_output[m, :, rows], d_x[m, :, rows], d_state[m, :, rows]
                used_x, used_h, carry_h = to_x[: len(ends)], to_h[: len(ends)], carry[0]
                for t in range(len(xs) - 1, -1, -1):
                    _step_back(name, t, ends, history, keep, d_ys, carry, to_x, to_h, bias)
                    matmul(carry_h, used_h, w_h, carry_h)
                    matmul(sum_h, used_h.T, hs[t], sum_h)
                    matmul(sum_x, xs[t].T, used_x, sum_x)
                    matmul(d_xs[t], used_x, w_x, zeros)
                if summed:
                    copy_gates(bias[1:], bias[:1], 1)
                copy_gates(d_input[start // width, m], sum_x.T, gates)
                copy_gates(d_hidden[start // width, m], sum_h, gates)
                copy_gates(d_biases[start // width, m].T, bias.T, gates)
                clear(sum_x)
                clear(sum_h)
                clear(bias)

    return backward


@intrinsic(prefer_literal=True)
def _step(typing: Any, name: Any, t: Any, ends: Any, states: Any, kept: Any, x: Any, h: Any) -> Any:
    return emitted(_emit_step, name, t, ends, states, kept, x, h)


def _emit_step(
    fn: Emitter, name: str, t: Any, ends: Grid, states: Grid, kept: Grid, x: Grid, h: Grid
) -> None:
    cell, units = CELLS[name], states.shape[3]
    with fn.loop(0, ends.shape[0]) as row, fn.loop(0, units, LANES) as unit:
        columns = [fn.offset(unit, gate, units) for gate in range(max(cell.gates, cell.kept))]
        before = [states[part, t, row, unit] for part in range(cell.states)]
        projections = ([grid[row, column] for column in columns[: cell.gates]] for grid in (x, h))
        after, values = cell.step(fn, *projections, before)
        running = fn.builder.icmp_signed("<", t, ends.scalar(row))
        for part in range(cell.states):
            states[part, fn.offset(t, 1), row, unit] = fn.where(running, after[part], before[part])
        for column, value in zip(columns, values, strict=False):
            kept[t, row, column] = value


@intrinsic(prefer_literal=True)
def _step_back(
    typing: Any, name: Any, t: Any, ends: Any, states: Any, kept: Any,
    d_output: Any, carry: Any, d_x: Any, d_h: Any, bias: Any,
) -> Any:  # fmt: skip
    return emitted(_emit_step_back, name, t, ends, states, kept, d_output, carry, d_x, d_h, bias)


def _emit_step_back(
    fn: Emitter, name: str, t: Any, ends: Grid, states: Grid, kept: Grid,
    d_output: Grid, carry: Grid, d_x: Grid, d_h: Grid, bias: Grid,
) -> None:  # fmt: skip
    cell, units = CELLS[name], states.shape[3]
    with fn.loop(0, ends.shape[0]) as row, fn.loop(0, units, LANES) as unit:
        columns = [fn.offset(unit, gate, units) for gate in range(max(cell.gates, cell.kept))]
        parts = range(cell.states)
        before, after = ([states[part, at, row, unit] for part in parts] for at in (t, fn.offset(t, 1)))
        d_after = [carry[part, row, unit] for part in parts]
        d_after[0] += d_output[t, row, unit]
        values = [kept[t, row, column] for column in columns[: cell.kept]]
        to_x, to_h, d_before = cell.derivatives(fn, values, before, after, d_after)
        running = fn.builder.icmp_signed("<", t, ends.scalar(row))
        for part in parts:
            carry[part, row, unit] = fn.where(running, d_before[part], d_after[part])
        for side, (gradients, grid) in enumerate([(to_x, d_x), (to_h, d_h)][: 1 if cell.summed else 2]):
            for column, gradient in zip(columns, gradients, strict=False):
                grid[row, column] = gradient = fn.where(running, gradient, 0)
                bias[side, column] += gradient
