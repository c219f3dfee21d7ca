"""`QuantileHead.loss` and its gradient in one pass on a GPU, without ever storing the quantiles."""

import torch
import triton
import triton.language as tl

from nextbar.engine.cuda import launch, tile

_VALUES = 2048  # in a block of rows and levels


def pinball(
    outputs: torch.Tensor,  # [member step sequence output]
    shape: torch.Tensor,  # [member target level]
    targets: torch.Tensor,  # [member step sequence target]
    levels: torch.Tensor,
    gains: torch.Tensor,  # [target field]: the fields of `OutputSpec` after its shape
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The losses, and their gradients for `outputs` and `shape`."""
    (members, steps, batch, width), count = outputs.shape, targets.shape[3]
    d_outputs, d_shape = outputs.new_zeros(outputs.shape), shape.new_empty(shape.shape)
    losses, d_shared = outputs.new_empty(count, members), outputs.new_empty(count, members, steps, batch)
    launch(
        _pinball, (count, members), outputs.contiguous(), shape.contiguous(), targets.contiguous(),
        levels, gains, losses, d_outputs, d_shape, d_shared, members,
        ROWS=steps * batch, OUTPUTS=width, TARGETS=count, LEVELS=len(levels), FIELDS=gains.shape[1],
        HEIGHT=max(1, _VALUES // tile(len(levels))), WIDTH=tile(len(levels)),
    )  # fmt: skip
    # Added in turn: PyTorch's reductions choose their order by the size of the whole population.
    for part in d_shared:
        d_outputs[..., 2 * count].add_(part)
    return sum(losses[1:], losses[0].clone()), d_outputs, d_shape


@triton.jit
def _pinball(
    outputs: tl.tensor, shape: tl.tensor, targets: tl.tensor, levels: tl.tensor, gains: tl.tensor,
    losses: tl.tensor, d_outputs: tl.tensor, d_shape: tl.tensor, d_shared: tl.tensor, members: tl.tensor,
    ROWS: tl.constexpr, OUTPUTS: tl.constexpr, TARGETS: tl.constexpr, LEVELS: tl.constexpr,
    FIELDS: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    target, member = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64)
    gains += target * FIELDS
    centre_gain, scale_gain = tl.load(gains + 1), tl.load(gains + 2)
    shared_centre, shared_scale = tl.load(gains + 3), tl.load(gains + 4)
    k = tl.arange(0, WIDTH)
    level = tl.load(levels + k, k < LEVELS, 0)[None, :]
    offset = tl.load(shape + (member * TARGETS + target) * LEVELS + k, k < LEVELS, 0)[None, :]
    targets += member * ROWS * TARGETS + target

    present_count = tl.full((HEIGHT,), 0, tl.int32)
    for first in range(0, ROWS, HEIGHT):
        row = first + tl.arange(0, HEIGHT)
        actual = tl.load(targets + row * TARGETS, row < ROWS, float("nan"))
        present_count += (actual == actual).to(tl.int32)
    weight = tl.load(gains) / (tl.maximum(tl.sum(present_count), 1).to(tl.float32) * LEVELS)

    total, d_offset = tl.full((HEIGHT, WIDTH), 0, tl.float32), tl.full((HEIGHT, WIDTH), 0, tl.float32)
    for first in range(0, ROWS, HEIGHT):
        row = first + tl.arange(0, HEIGHT)
        at, inside = (member * ROWS + row) * OUTPUTS, row < ROWS
        actual = tl.load(targets + row * TARGETS, inside, float("nan"))
        shared = tl.load(outputs + at + 2 * TARGETS, inside, 0)
        centre = centre_gain * tl.load(outputs + at + target, inside, 0) + shared_centre * shared
        raw = scale_gain * tl.load(outputs + at + TARGETS + target, inside, 0) + shared_scale * shared
        root = tl.sqrt(1 + raw * raw)
        scale, present = raw + root, actual == actual
        residual = tl.where(present, actual - centre, 0)[:, None] - offset * scale[:, None]
        slope = tl.where(
            present[:, None] & (k < LEVELS)[None, :], tl.where(residual < 0, level - 1, level), 0
        )
        total += slope * residual
        d_offset += slope * scale[:, None]
        to_centre, to_raw = -weight * tl.sum(slope, 1), -weight * tl.sum(slope * offset, 1) * scale / root
        tl.store(d_outputs + at + target, centre_gain * to_centre, inside)
        tl.store(d_outputs + at + TARGETS + target, scale_gain * to_raw, inside)
        to_shared = shared_centre * to_centre + shared_scale * to_raw
        tl.store(d_shared + (target * members + member) * ROWS + row, to_shared, inside)
    tl.store(losses + target * members + member, weight * tl.sum(tl.sum(total, 0)))
    tl.store(d_shape + (member * TARGETS + target) * LEVELS + k, -weight * tl.sum(d_offset, 0), k < LEVELS)
