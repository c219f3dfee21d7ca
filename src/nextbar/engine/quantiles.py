"""A head whose quantiles cannot cross, and its pinball loss.

For each target the network gives a centre and two positive scales. They move and stretch a learned
shape: quantile = centre + shape * (the lower scale where the shape is negative, else the upper).
That is increasing in the shape, and the shape is sorted before use.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numba
import numpy as np
import torch
from torch.autograd.function import once_differentiable

from nextbar.engine.cpu.buffers import empty
from nextbar.engine.cpu.jit import dense_floats, floats, kernel
from nextbar.engine.cpu.vectors import padded


@dataclass(frozen=True)
class QuantileHead:
    """Targets should have a spread near one: an untrained head gives roughly a standard normal."""

    levels: tuple[float, ...]
    importance: tuple[float, ...]  # of each target in the loss
    centre_gain: float = 1.0  # how freely the centre moves; zero pins it

    @property
    def outputs(self) -> int:
        """Centres, then lower scales, then upper scales, then spare columns up to a whole cache line."""
        return -(-3 * len(self.importance) // 16) * 16

    @property
    def constants(self) -> int:
        return len(self.importance) * len(self.levels)

    def predict(self, outputs: torch.Tensor, constants: torch.Tensor) -> torch.Tensor:
        """From outputs [member step sequence output] to [member step sequence target level]."""
        return self._stretched(outputs, self._shape(constants).sort(dim=2).values)

    def loss(
        self, outputs: torch.Tensor, targets: torch.Tensor, constants: torch.Tensor | None
    ) -> torch.Tensor:
        """Each member's pinball loss: the mean over levels and present targets, weighted by importance."""
        if (
            constants is None
            or outputs.shape != (*targets.shape[:3], self.outputs)
            or targets.shape[3] != len(self.importance)
        ):
            raise ValueError(
                "the architecture needs this head's `outputs` and `constants`, and targets to match."
            )
        if outputs.device.type == "cpu" and outputs.dtype == torch.float32:
            return _Pinball.apply(outputs, constants, targets, self)
        levels, importance = outputs.new_tensor(self.levels), outputs.new_tensor(self.importance)
        present = ~targets.isnan()
        errors = targets.nan_to_num()[..., None] - self._stretched(outputs, self._shape(constants))
        losses = (errors * (levels - (errors < 0).to(errors.dtype))).mean(dim=4) * present
        return (losses.sum(dim=(1, 2)) / present.sum(dim=(1, 2)).clamp(min=1)) @ importance

    @cached_property
    def _arrays(self) -> tuple[Any, Any, Any]:
        normal = [0.9 * NormalDist().inv_cdf(level) for level in self.levels]
        return np.float32(self.levels), np.float32(self.importance), np.float32(normal)  # type: ignore[arg-type]

    def _shape(self, constants: torch.Tensor) -> torch.Tensor:
        return constants.reshape(len(constants), -1, len(self.levels)) + constants.new_tensor(self._arrays[2])

    def _stretched(self, outputs: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
        count = len(self.importance)
        centre, lower, upper = outputs[..., : 3 * count, None].split(count, dim=3)
        lower, upper = (
            raw + (1 + raw * raw).sqrt() for raw in (lower, upper)
        )  # exp(asinh): positive, no overflow
        shape = shape[:, None, None]
        return self.centre_gain * centre + shape * torch.where(shape < 0, lower, upper)


class _Pinball(torch.autograd.Function):
    """`QuantileHead.loss` and its gradient in one pass, without ever storing the quantiles."""

    @staticmethod
    def forward(
        ctx: Any, outputs: torch.Tensor, constants: torch.Tensor, targets: torch.Tensor, head: QuantileHead
    ) -> torch.Tensor:
        members, (levels, importance, normal) = len(outputs), head._arrays
        shape = constants.detach().numpy().reshape(members, -1, len(levels)) + normal
        d_outputs, d_shape, losses = (
            empty(*outputs.shape),
            np.empty_like(shape),
            np.zeros(members, np.float32),
        )
        rows = [
            a.reshape(members, -1, a.shape[3]) for a in (outputs.detach().numpy(), targets.numpy(), d_outputs)
        ]
        work = empty(9, padded(rows[0].shape[1]))
        _pinball(*rows, shape, d_shape, levels, importance, head.centre_gain, work, losses)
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
    *(dense_floats(1), dense_floats(1), numba.float32, dense_floats(2), dense_floats(1)),
    fastmath={"reassoc", "contract"},
)
def _pinball(
    outputs: Any, targets: Any, d_outputs: Any, shape: Any, d_shape: Any,
    levels: Any, importance: Any, gain: float, work: Any, losses: Any,
) -> None:  # fmt: skip
    members, rows, count = targets.shape
    zero, one = np.float32(0), np.float32(1)
    # One target at a time is copied into rows of `work`, so that the loops over levels vectorise.
    error, present, d_centre = work[0], work[1], work[2]
    scales, slopes, d_scales = work[3:5], work[5:7], work[7:9]
    for m in range(members):
        for row in range(rows):
            for spare in range(3 * count, d_outputs.shape[2]):
                d_outputs[m, row, spare] = 0
        for target in range(count):
            seen = 0
            for row in range(rows):
                value = targets[m, row, target]
                there = value == value
                seen += there
                present[row] = one if there else zero
                error[row] = (value if there else zero) - gain * outputs[m, row, target]
                scales[0, row] = outputs[m, row, count + target]
                scales[1, row] = outputs[m, row, 2 * count + target]
                d_centre[row] = 0
            for side in range(2):
                for row in range(rows):
                    root = math.sqrt(one + scales[side, row] * scales[side, row])
                    scales[side, row] += root
                    slopes[side, row] = scales[side, row] / root
                    d_scales[side, row] = 0
            weight = np.float32(importance[target] / (max(seen, 1) * len(levels)))
            for k in range(len(levels)):
                offset, level, total, d_offset = shape[m, target, k], levels[k], zero, zero
                scale, d_scale = scales[int(offset >= 0)], d_scales[int(offset >= 0)]
                for row in range(rows):
                    miss = error[row] - offset * scale[row]
                    pull = present[row] * (level - (one if miss < 0 else zero))
                    total += pull * miss
                    d_offset += pull * scale[row]
                    d_centre[row] += pull
                    d_scale[row] += pull * offset
                losses[m] += weight * total
                d_shape[m, target, k] = -weight * d_offset
            for row in range(rows):
                d_outputs[m, row, target] = -weight * gain * d_centre[row]
                d_outputs[m, row, count + target] = -weight * d_scales[0, row] * slopes[0, row]
                d_outputs[m, row, 2 * count + target] = -weight * d_scales[1, row] * slopes[1, row]
