"""A head whose quantiles cannot cross, and its pinball loss.

For each target the network gives a centre and a positive scale, which move and stretch a learned shape:
quantile = centre + scale * shape. The shape is sorted before use. One further output is shared by all
the targets, so that those with little noise can teach those with much.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from nextbar.engine.cpu.buffers import empty
from nextbar.engine.cpu.vectors import padded
from nextbar.engine.cuda import is_gpu
from nextbar.support.jit import dense_floats, floats, kernel


class OutputSpec(NamedTuple):
    """How one target follows the outputs. A small gain makes that part slow to learn, and to overfit."""

    shape: tuple[float, ...]  # the quantiles before any training
    importance: float = 1.0  # in the loss
    centre_gain: float = 1.0
    scale_gain: float = 1.0
    shared_centre: float = 0.0
    shared_scale: float = 0.0
    shape_gain: float = 1.0


@dataclass(frozen=True)
class QuantileHead:
    levels: tuple[float, ...]
    targets: tuple[OutputSpec, ...]

    @property
    def outputs(self) -> int:
        """The centres, the scales and the shared output, then spare columns up to a whole cache line."""
        return -(-(2 * len(self.targets) + 1) // 16) * 16

    @property
    def constants(self) -> int:
        return len(self.targets) * len(self.levels)

    def predict(self, outputs: torch.Tensor, constants: torch.Tensor) -> torch.Tensor:
        """From outputs [member step sequence output] to quantiles [member step sequence target level]."""
        return self._stretched(outputs, self._shape(constants).sort(dim=2).values)

    def loss(
        self, outputs: torch.Tensor, targets: torch.Tensor, constants: torch.Tensor | None
    ) -> torch.Tensor:
        """Each member's pinball loss: the mean over levels and present targets, weighted by importance."""
        if (
            constants is None
            or targets.shape != (*outputs.shape[:3], len(self.targets))
            or outputs.shape[3] != self.outputs
        ):
            raise ValueError(
                "the architecture needs this head's `outputs` and `constants`, and targets to match."
            )
        if outputs.dtype == torch.float32 and not is_gpu(outputs.device):
            return _Pinball.apply(outputs, constants, targets, self)
        levels, _, gains = self._tensors(outputs.device, outputs.dtype)
        if outputs.dtype == torch.float32:
            from nextbar.engine.cuda.pinball import Pinball

            return Pinball.apply(outputs, self._shape(constants), targets, levels, gains)
        present = ~targets.isnan()
        errors = targets.nan_to_num()[..., None] - self._stretched(outputs, self._shape(constants))
        losses = (errors * (levels - (errors < 0).to(errors.dtype))).mean(dim=4) * present
        return (losses.sum(dim=(1, 2)) / present.sum(dim=(1, 2)).clamp(min=1) * gains[:, 0]).sum(dim=1)

    def __reduce__(self) -> tuple[Any, ...]:
        return QuantileHead, (self.levels, self.targets)

    @cached_property
    def _tensors(self) -> Callable[[torch.device, torch.dtype], list[torch.Tensor]]:
        """The levels, the untrained shapes [target level] and the other fields [target field], on a device."""
        tables = (
            self.levels,
            [target.shape for target in self.targets],
            [target[1:] for target in self.targets],
        )
        return cache(
            lambda device, dtype: [torch.tensor(table, dtype=dtype, device=device) for table in tables]
        )

    def _shape(self, constants: torch.Tensor) -> torch.Tensor:
        _, untrained, gains = self._tensors(constants.device, constants.dtype)
        return untrained + gains[:, 5:] * constants.reshape(len(constants), *untrained.shape)

    def _stretched(self, outputs: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
        count, gains = len(self.targets), self._tensors(outputs.device, outputs.dtype)[2]
        centres, scales, shared = outputs[..., : 2 * count + 1].split(count, dim=3)
        centre, raw = (
            gains[:, 1] * centres + gains[:, 3] * shared,
            gains[:, 2] * scales + gains[:, 4] * shared,
        )
        scale = raw + (1 + raw * raw).sqrt()  # exp(asinh): positive, and slow to overflow
        return centre[..., None] + scale[..., None] * shape[:, None, None]


class _Pinball(torch.autograd.Function):
    """`QuantileHead.loss` and its gradient in one pass, without ever storing the quantiles."""

    @staticmethod
    def forward(
        ctx: Any, outputs: torch.Tensor, constants: torch.Tensor, targets: torch.Tensor, head: QuantileHead
    ) -> torch.Tensor:
        members = len(outputs)
        levels, untrained, gains = (table.numpy() for table in head._tensors(outputs.device, outputs.dtype))
        shape = untrained + gains[:, 5:] * constants.detach().numpy().reshape(members, *untrained.shape)
        d_outputs, d_shape, losses = (
            empty(*outputs.shape),
            np.empty_like(shape),
            np.zeros(members, np.float32),
        )
        rows = [
            a.reshape(members, -1, a.shape[3]) for a in (outputs.detach().numpy(), targets.numpy(), d_outputs)
        ]
        _pinball(*rows, shape, d_shape, levels, gains, empty(8, padded(rows[0].shape[1])), losses)
        ctx.gradients = d_outputs, d_shape.reshape(constants.shape)
        return torch.from_numpy(losses)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_losses: torch.Tensor) -> tuple[Any, ...]:
        factors, gradients = d_losses.numpy(), ctx.gradients
        if (factors != 1).any():
            gradients = [(gradient.T * factors).T for gradient in gradients]
        return *map(torch.from_numpy, gradients), None, None


@kernel(
    *(floats(3), floats(3), dense_floats(3), dense_floats(3), dense_floats(3)),
    *(dense_floats(1), dense_floats(2), dense_floats(2), dense_floats(1)),
    fastmath={"reassoc", "contract"},
)
def _pinball(
    outputs: Any, targets: Any, d_outputs: Any, shape: Any, d_shape: Any,
    levels: Any, gains: Any, work: Any, losses: Any,
) -> None:  # fmt: skip
    members, rows, count = targets.shape
    zero, one = np.float32(0), np.float32(1)
    # One target at a time is copied into rows of `work`, so that the loops over levels vectorise.
    error, present, scale, slope = work[0], work[1], work[2], work[3]
    shared, d_centre, d_scale, d_shared = work[4], work[5], work[6], work[7]
    for m in range(members):
        for row in range(rows):
            shared[row], d_shared[row] = outputs[m, row, 2 * count], 0
        for target in range(count):
            importance, centre_gain, scale_gain, shared_centre, shared_scale, shape_gain = gains[target]
            for row in range(rows):
                error[row] = targets[m, row, target] - centre_gain * outputs[m, row, target]
                present[row] = targets[m, row, target]
                scale[row] = outputs[m, row, count + target]
            seen = zero
            for row in range(rows):
                there = present[row] == present[row]
                error[row] = error[row] - shared_centre * shared[row] if there else zero
                present[row] = one if there else zero
                seen += present[row]
                raw = scale_gain * scale[row] + shared_scale * shared[row]
                root = math.sqrt(one + raw * raw)
                scale[row], slope[row] = raw + root, (raw + root) / root
                d_centre[row] = d_scale[row] = 0
            weight = importance / (max(seen, one) * np.float32(len(levels)))
            for k in range(len(levels)):
                offset, level, total, d_offset = shape[m, target, k], levels[k], zero, zero
                for row in range(rows):
                    miss = error[row] - offset * scale[row]
                    pull = present[row] * (level - (one if miss < 0 else zero))
                    total += pull * miss
                    d_offset += pull * scale[row]
                    d_centre[row] += pull
                    d_scale[row] += pull * offset
                losses[m] += weight * total
                d_shape[m, target, k] = -weight * shape_gain * d_offset
            for row in range(rows):
                to_centre, to_raw = -weight * d_centre[row], -weight * d_scale[row] * slope[row]
                d_outputs[m, row, target] = centre_gain * to_centre
                d_outputs[m, row, count + target] = scale_gain * to_raw
                d_shared[row] += shared_centre * to_centre + shared_scale * to_raw
        for row in range(rows):
            for column in range(2 * count, d_outputs.shape[2]):
                d_outputs[m, row, column] = d_shared[row] if column == 2 * count else zero
