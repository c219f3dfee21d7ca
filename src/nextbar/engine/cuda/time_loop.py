"""The loop over time, forwards and backwards, for every cell.

One program takes a block of one member's sequences through all their steps, and keeps the recurrent
weights on the chip meanwhile. Programs share nothing. Every tensor is contiguous but for the weights'
member axis, and a tuple holds one [sequence unit] block for each gate or each part of the state.
"""

# mypy: disable-error-code="assignment"
# (a tuple grows here as the compiler unrolls a loop)

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import triton
import triton.language as tl

from nextbar.engine.cells import CELLS


class Equations(NamedTuple):
    """A kernel's argument, which is also the `fn` that the equations take."""

    step: Any
    derivatives: Any
    sigmoid: Any
    tanh: Any
    where: Any


@functools.cache
def equations(name: str) -> Equations:
    """Those of `nextbar.engine.cells`, compiled by Triton as they stand."""
    return Equations(_jit(CELLS[name].step), _jit(CELLS[name].derivatives), _sigmoid, _tanh, _where)


def _jit(function: Callable[..., Any]) -> Any:
    # Triton looks up the names in annotations, and accepts only its own types there.
    scope = {"__name__": __name__, "tl": tl, "Any": tl.tensor, "Values": tl.tuple, "Gradients": tl.tuple}
    return triton.jit(FunctionType(function.__code__, scope))


@triton.jit
def forward(
    projected: tl.tensor,  # [member step sequence gate*unit]: of the input, with its bias
    weights: tl.tensor,  # [member gate*unit unit]
    biases: tl.tensor,  # [member gate*unit]
    lengths: tl.tensor,  # [member sequence], or None
    states: tl.tensor,  # [member part step+1 sequence unit], given at step 0
    kept: tl.tensor,  # [member step sequence value*unit], or None where no gradient is wanted
    batch: tl.tensor, weights_stride: tl.tensor, biases_stride: tl.tensor, cell: Equations,
    STEPS: tl.constexpr, HIDDEN: tl.constexpr, GATES: tl.constexpr, PARTS: tl.constexpr, KEPT: tl.constexpr,
    SEQUENCES: tl.constexpr, UNITS: tl.constexpr, STAGES: tl.constexpr,
) -> None:  # fmt: skip
    member = tl.program_id(1).to(tl.int64)
    sequence = (tl.program_id(0).to(tl.int64) * SEQUENCES + tl.arange(0, SEQUENCES))[:, None]
    unit, source = tl.arange(0, UNITS)[None, :], tl.arange(0, UNITS)[:, None]
    inside, square = (sequence < batch) & (unit < HIDDEN), (unit < HIDDEN) & (source < HIDDEN)
    part_stride = tl.cast(batch, tl.int64) * (STEPS + 1) * HIDDEN

    matrices = _load(
        weights + member * weights_stride + unit * HIDDEN + source, HIDDEN * HIDDEN, square, GATES
    )
    offsets = _load(biases + member * biases_stride + unit, HIDDEN, unit < HIDDEN, GATES)
    if lengths is not None:
        length = tl.load(lengths + member * batch + sequence, sequence < batch, 0)
    states += member * PARTS * part_stride
    state = _load(states + sequence * HIDDEN + unit, part_stride, inside, PARTS)

    for step in tl.range(STEPS, num_stages=STAGES):
        row = (member * STEPS + step) * batch + sequence
        x = _load(projected + row * (GATES * HIDDEN) + unit, HIDDEN, inside, GATES)
        h = ()
        for gate in tl.static_range(GATES):
            h += (tl.dot(state[0], matrices[gate]) + offsets[gate],)
        after, values = cell.step(cell, x, h, state)
        if lengths is not None:
            after = _choose(step < length, after, state, PARTS)
        state = after
        _store(states + ((step + 1) * batch + sequence) * HIDDEN + unit, part_stride, inside, state, PARTS)
        if kept is not None:
            _store(kept + row * (KEPT * HIDDEN) + unit, HIDDEN, inside, values, KEPT)


@triton.jit
def backward(
    d_output: tl.tensor,  # [member step sequence unit]
    weights: tl.tensor, lengths: tl.tensor, states: tl.tensor, kept: tl.tensor,
    d_state: tl.tensor,  # [member part sequence unit]: the final state's gradient; overwritten
    d_projected: tl.tensor,  # [member step sequence gate*unit]
    d_recurrent: tl.tensor,  # the same for the hidden state's projection, or None where the two are equal
    batch: tl.tensor, weights_stride: tl.tensor, cell: Equations,
    STEPS: tl.constexpr, HIDDEN: tl.constexpr, GATES: tl.constexpr, PARTS: tl.constexpr, KEPT: tl.constexpr,
    SEQUENCES: tl.constexpr, UNITS: tl.constexpr, STAGES: tl.constexpr,
) -> None:  # fmt: skip
    member = tl.program_id(1).to(tl.int64)
    sequence = (tl.program_id(0).to(tl.int64) * SEQUENCES + tl.arange(0, SEQUENCES))[:, None]
    unit, source = tl.arange(0, UNITS)[None, :], tl.arange(0, UNITS)[:, None]
    inside, square = (sequence < batch) & (unit < HIDDEN), (unit < HIDDEN) & (source < HIDDEN)
    part_stride = tl.cast(batch, tl.int64) * (STEPS + 1) * HIDDEN

    matrices = _load(
        weights + member * weights_stride + source * HIDDEN + unit, HIDDEN * HIDDEN, square, GATES
    )
    if lengths is not None:
        length = tl.load(lengths + member * batch + sequence, sequence < batch, 0)
    states += member * PARTS * part_stride
    d_state += member * PARTS * batch * HIDDEN
    after = _load(states + (STEPS * batch + sequence) * HIDDEN + unit, part_stride, inside, PARTS)
    carried = _load(d_state + sequence * HIDDEN + unit, batch * HIDDEN, inside, PARTS)

    for undone in tl.range(STEPS, num_stages=STAGES):
        step = STEPS - 1 - undone
        row = (member * STEPS + step) * batch + sequence
        before = _load(states + (step * batch + sequence) * HIDDEN + unit, part_stride, inside, PARTS)
        values = ()
        if kept is not None:
            values = _load(kept + row * (KEPT * HIDDEN) + unit, HIDDEN, inside, KEPT)
        d_after = (carried[0] + tl.load(d_output + row * HIDDEN + unit, inside, 0),)
        for part in tl.static_range(1, PARTS):
            d_after += (carried[part],)
        d_x, d_h, direct = cell.derivatives(cell, values, before, after, d_after)

        d_hidden = tl.dot(d_h[0], matrices[0]) + direct[0]
        for gate in tl.static_range(1, GATES):
            d_hidden = tl.dot(d_h[gate], matrices[gate], d_hidden)
        d_before = (d_hidden,)
        for part in tl.static_range(1, PARTS):
            d_before += (direct[part],)
        if lengths is not None:
            d_before = _choose(step < length, d_before, d_after, PARTS)
            d_x = [tl.where(step < length, value, 0) for value in d_x]
            d_h = [tl.where(step < length, value, 0) for value in d_h]
        _store(d_projected + row * (GATES * HIDDEN) + unit, HIDDEN, inside, d_x, GATES)
        if d_recurrent is not None:
            _store(d_recurrent + row * (GATES * HIDDEN) + unit, HIDDEN, inside, d_h, GATES)
        carried, after = d_before, before

    _store(d_state + sequence * HIDDEN + unit, batch * HIDDEN, inside, carried, PARTS)


@triton.jit
def _load(pointers: tl.tensor, stride: tl.tensor, inside: tl.tensor, COUNT: tl.constexpr) -> tl.tuple:
    blocks = ()
    for index in tl.static_range(COUNT):
        blocks += (tl.load(pointers + index * stride, inside, 0),)
    return blocks


@triton.jit
def _store(
    pointers: tl.tensor, stride: tl.tensor, inside: tl.tensor, blocks: tl.tuple, COUNT: tl.constexpr
) -> None:
    for index in tl.static_range(COUNT):
        tl.store(pointers + index * stride, blocks[index], inside)


@triton.jit
def _choose(condition: tl.tensor, chosen: tl.tuple, otherwise: tl.tuple, COUNT: tl.constexpr) -> tl.tuple:
    blocks = ()
    for index in tl.static_range(COUNT):
        blocks += (tl.where(condition, chosen[index], otherwise[index]),)
    return blocks


@triton.jit
def _sigmoid(x: tl.tensor) -> tl.tensor:
    return 1 / (1 + tl.exp(-x))


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 / (1 + tl.exp(-2 * x)) - 1


@triton.jit
def _where(condition: tl.tensor, chosen: tl.tensor, otherwise: tl.tensor) -> tl.tensor:
    return tl.where(condition, chosen, otherwise)
