"""What is drawn for each step on the GPU itself: windows from the table of rows, and dropout."""

import math
from collections.abc import Sequence

import torch
import triton
import triton.language as tl

from nextbar.engine.cuda import launch, tile

_STEPS, _WIDEST, _UNITS = 32, 64, 1024  # a program's share: steps and columns of a window, units of a mask


def gather(
    table: Sequence[torch.Tensor],  # the inputs, targets and known times of `Rows`
    windows: torch.Tensor,  # [3 member sequence]: the last row, the rows available up to it, the cut-off
    length: int,
    burn_in: int,
    last_step: bool,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The inputs and targets of `Windows.ending_at`."""
    (_, members, batch), inputs, targets = windows.shape, table[0].shape[1], table[1].shape[1]
    x = table[0].new_empty(members, length, batch, inputs)
    y = table[0].new_empty(members, 1 if last_step else length, batch, targets)
    launch(
        _gather, (members * batch, triton.cdiv(length, _STEPS)), *table, *windows, x, y, batch, burn_in,
        LENGTH=length, LAST_STEP=last_step, INPUTS=inputs, TARGETS=targets,
        STEPS=_STEPS, COLUMNS=tile(inputs, _WIDEST),
    )  # fmt: skip
    return x, y


def dropout_mask(shape: torch.Size, rate: float, keys: torch.Tensor) -> torch.Tensor:
    """Zero or 1 / (1 - rate) for each unit, decided by its member's key alone."""
    mask, size = keys.new_empty(shape, dtype=torch.float32), math.prod(shape[1:])
    launch(_fill_mask, (triton.cdiv(size, _UNITS), len(mask)), mask, keys, size, rate, UNITS=_UNITS)
    return mask


@triton.jit
def _gather(
    inputs: tl.tensor, targets: tl.tensor, known: tl.tensor,
    ends: tl.tensor, availables: tl.tensor, cutoffs: tl.tensor,
    x: tl.tensor, y: tl.tensor, batch: tl.tensor, burn_in: tl.tensor,
    LENGTH: tl.constexpr, LAST_STEP: tl.constexpr, INPUTS: tl.constexpr, TARGETS: tl.constexpr,
    STEPS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    window = tl.program_id(0).to(tl.int64)
    step = (tl.program_id(1) * STEPS + tl.arange(0, STEPS))[:, None]
    available, cutoff = tl.load(availables + window), tl.load(cutoffs + window)
    length = tl.minimum(available, LENGTH)
    row = tl.load(ends + window) + 1 - length + step
    place = (window // batch * LENGTH + step) * batch + window % batch
    for first in range(0, INPUTS, COLUMNS):
        column = first + tl.arange(0, COLUMNS)[None, :]
        values = tl.load(inputs + row * INPUTS + column, (step < length) & (column < INPUTS), 0)
        tl.store(x + place * INPUTS + column, values, (step < LENGTH) & (column < INPUTS))

    learned = (step >= tl.where(available > LENGTH, burn_in, 0)) & (step < length)
    written = step < LENGTH
    if LAST_STEP:
        place, written = window + 0 * step, step == length - 1
    for first in range(0, TARGETS, COLUMNS):
        column = first + tl.arange(0, COLUMNS)[None, :]
        usable = learned & written & (column < TARGETS)
        usable &= tl.load(known + row * TARGETS + column, usable, 0) <= cutoff
        values = tl.load(targets + row * TARGETS + column, usable, float("nan"))
        tl.store(y + place * TARGETS + column, values, written & (column < TARGETS))


@triton.jit
def _fill_mask(
    mask: tl.tensor, keys: tl.tensor, size: tl.tensor, rate: tl.tensor, UNITS: tl.constexpr
) -> None:
    member, unit = tl.program_id(1).to(tl.int64), tl.program_id(0) * UNITS + tl.arange(0, UNITS)
    kept = tl.rand(tl.load(keys + member), unit) >= rate
    tl.store(mask + member * size + unit, tl.where(kept, 1 / (1 - rate), 0), unit < size)
