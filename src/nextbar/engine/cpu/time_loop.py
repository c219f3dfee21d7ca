"""The time loop that all cells share, forwards and backwards.

Axes: M members, T steps, B sequences, F inputs, H units, P units padded to whole vectors, G gates,
S parts of the state. Weights are laid out as in PyTorch. The batch is walked in slices of
`width` sequences, and a call covers the sequences from `first` to `last`.

The gates' projections lie end to end without padding, which saves a fifth of the products at 50 units.
A gate's last vector therefore runs into the next gate. Those lanes feed only the state's padding, which
nothing reads and whose gradient is zero.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba

from nextbar.engine.cells import CELLS
from nextbar.engine.cpu.buffers import clear, copy_into, scratch, transpose_into
from nextbar.engine.cpu.matmul import matmul
from nextbar.engine.cpu.vectors import LANES, Emitter, Grid, vector_intrinsic
from nextbar.support.jit import floats, kernel

# x [M T B F], lengths [M B], w_input [M G*H F], w_hidden [M G*H H], biases [M 2 G*H],
# states [M S T+1 B P], kept [M T B *]
_SHARED = (floats(4), numba.int64[:, :], floats(3), floats(3), floats(3), floats(5), floats(4))
_SLICES = (numba.int64,) * 3  # width, first, last


@functools.cache
def forward_kernel(name: str) -> Callable[..., None]:
    """Fills `kept`, and `states` after the initial one, which is zero."""

    @kernel(*_SHARED, *_SLICES, variant=name)
    def forward(
        x: Any, lengths: Any, w_input: Any, w_hidden: Any, biases: Any, states: Any, kept: Any,
        width: int, first: int, last: int,
    ) -> None:  # fmt: skip
        inputs, hidden, columns = x.shape[3], w_hidden.shape[2], w_hidden.shape[1]
        w_x, w_h, bias = scratch(inputs, columns), scratch(hidden, columns), scratch(2, columns)
        padded_columns = columns - hidden + states.shape[4]
        from_x, from_h = scratch(width, padded_columns), scratch(width, padded_columns)
        bias_x, bias_h = bias[0], bias[1]
        for m in range(len(x)):
            transpose_into(w_x, w_input[m])
            transpose_into(w_h, w_hidden[m])
            copy_into(bias.T, biases[m].T)
            for start in range(first, last, width):
                rows = slice(start, min(start + width, last))
                xs, ends, keep = x[m, :, rows], lengths[m, rows], kept[m, :, rows]
                history, hs = states[m, :, :, rows], states[m, 0, :, rows, :hidden]
                for t in range(len(xs)):
                    matmul(from_x, xs[t], w_x, bias_x)
                    matmul(from_h, hs[t, :, : hidden if t else 0], w_h, bias_h)
                    _step(name, t, hidden, ends, history, keep, from_x, from_h)

    return forward


@functools.cache
def backward_kernel(name: str) -> Callable[..., None]:
    """Fills `d_x` unless it is empty, and each slice's weight gradients.

    `d_state` [M S B P] is the final state's gradient, and is overwritten.
    """
    summed = CELLS[name].summed

    @kernel(*_SHARED, *[floats(4)] * 6, *_SLICES, variant=name)
    def backward(
        x: Any, lengths: Any, w_input: Any, w_hidden: Any, biases: Any, states: Any, kept: Any,
        d_output: Any, d_state: Any, d_x: Any, d_input: Any, d_hidden: Any, d_biases: Any,
        width: int, first: int, last: int,
    ) -> None:  # fmt: skip
        inputs, hidden, columns = x.shape[3], w_hidden.shape[2], w_hidden.shape[1]
        padded_columns = columns - hidden + states.shape[4]
        w_x, w_h, zeros = scratch(columns, d_x.shape[3]), scratch(columns, hidden), scratch(1, inputs)[0]
        sum_x, sum_h, bias = scratch(inputs, columns), scratch(hidden, columns), scratch(2, padded_columns)
        to_x = scratch(width, padded_columns)
        to_h = to_x if summed else scratch(width, padded_columns)
        for m in range(len(x)):
            copy_into(w_x, w_input[m])
            copy_into(w_h, w_hidden[m])
            for start in range(first, last, width):
                rows = slice(start, min(start + width, last))
                xs, ends, keep = x[m, :, rows], lengths[m, rows], kept[m, :, rows]
                history, hs = states[m, :, :, rows], states[m, 0, :, rows, :hidden]
                d_ys, d_xs, carry = d_output[m, :, rows], d_x[m, :, rows], d_state[m, :, rows]
                used_x, used_h, carry_h = to_x[: len(ends), :columns], to_h[: len(ends), :columns], carry[0]
                whole_x, whole_h = to_x[:, : sum_x.shape[1]], to_h[:, : sum_x.shape[1]]
                for t in range(len(xs) - 1, -1, -1):
                    _step_back(name, t, hidden, ends, history, keep, d_ys, carry, to_x, to_h, bias)
                    if t:
                        matmul(carry_h, used_h, w_h, carry_h)
                        matmul(sum_h, hs[t].T, whole_h, sum_h)
                    matmul(sum_x, xs[t].T, whole_x, sum_x)
                    matmul(d_xs[t], used_x, w_x, zeros)
                if summed:
                    copy_into(bias[1:], bias[:1])
                transpose_into(d_input[start // width, m], sum_x)
                transpose_into(d_hidden[start // width, m], sum_h)
                copy_into(d_biases[start // width, m].T, bias.T)
                clear(sum_x)
                clear(sum_h)
                clear(bias)

    return backward


@vector_intrinsic
def _step(
    fn: Emitter, name: str, t: Any, hidden: Any, ends: Grid, states: Grid, kept: Grid, x: Grid, h: Grid
) -> None:
    cell, units = CELLS[name], states.shape[3]
    with fn.loop(0, ends.shape[0]) as row, fn.loop(0, units, LANES) as unit:
        columns = [fn.offset(unit, gate, hidden) for gate in range(cell.gates)]
        before = [states[part, t, row, unit] for part in range(cell.states)]
        from_x, from_h = ([grid[row, column] for column in columns] for grid in (x, h))
        after, values = cell.step(fn, from_x, from_h, before)
        running = fn.builder.icmp_signed("<", t, ends.scalar(row))
        for part in range(cell.states):
            states[part, fn.offset(t, 1), row, unit] = fn.where(running, after[part], before[part])
        for slot, value in enumerate(values):
            kept[t, row, fn.offset(unit, slot, units)] = value


@vector_intrinsic
def _step_back(
    fn: Emitter, name: str, t: Any, hidden: Any, ends: Grid, states: Grid, kept: Grid,
    d_output: Grid, carry: Grid, d_x: Grid, d_h: Grid, bias: Grid,
) -> None:  # fmt: skip
    cell, units = CELLS[name], states.shape[3]
    with fn.loop(0, ends.shape[0]) as row, fn.loop(0, units, LANES) as done:
        # Last units first, so that the zeros which they write over the next gate are then replaced.
        unit = fn.offset(fn.offset(units, -LANES), done, -1)
        columns = [fn.offset(unit, gate, hidden) for gate in range(cell.gates)]
        parts = range(cell.states)
        before, after = ([states[part, at, row, unit] for part in parts] for at in (t, fn.offset(t, 1)))
        d_after = [carry[part, row, unit] for part in parts]
        d_after[0] += d_output[t, row, unit]
        values = [kept[t, row, fn.offset(unit, slot, units)] for slot in range(cell.kept)]
        to_x, to_h, d_before = cell.derivatives(fn, values, before, after, d_after)
        running = fn.builder.icmp_signed("<", t, ends.scalar(row))
        for part in parts:
            carry[part, row, unit] = fn.where(running, d_before[part], d_after[part])
        for side, (gradients, grid) in enumerate([(to_x, d_x), (to_h, d_h)][: 1 if cell.summed else 2]):
            for column, gradient in zip(columns, gradients, strict=True):
                grid[row, column] = gradient = fn.where(running, gradient, 0)
                bias[side, column] += gradient
