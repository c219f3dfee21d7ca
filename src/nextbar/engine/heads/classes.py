"""An ordered logit head, for classes such as down, flat and up, and its log loss.

A class is an interval of a hidden logistic variable, whose centre and scale the network gives. A target is
the two edges of the interval that the outcome fell in, so the classes' borders may differ from row to row.
The scale's output is shared by all the targets, so that those with little noise can teach those with much.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from nextbar.engine.cpu.vectors import CACHE_LINE
from nextbar.engine.heads.fused_loss import FusedLoss
from nextbar.support.jit import dense_floats, floats, kernel

OPEN_END = 1e6  # the outer edge of the first class and of the last
_LEAST_PROBABILITY = 1e-7  # keeps the logarithm finite


class Gains(NamedTuple):
    """How one target follows the outputs. A small gain makes that part slow to learn, and to overfit."""

    importance: float = 1.0  # in the loss
    centre: float = 1.0
    scale: float = 1.0
    constants: float = 1.0


@dataclass(frozen=True)
class ClassHead:
    targets: tuple[Gains, ...]

    @property
    def outputs(self) -> int:
        """A centre for each target, then the scale, then spare columns up to a whole cache line."""
        return math.ceil((len(self.targets) + 1) / CACHE_LINE) * CACHE_LINE

    @property
    def constants(self) -> int:
        """What each target adds to its centre, then what each adds to its scale."""
        return 2 * len(self.targets)

    def starting_at(self, centres: Any, scales: Any) -> Any:
        """The constants that give these centres and scales [target] while the outputs are zero."""
        gains = np.array([target.constants for target in self.targets])
        return np.concatenate([centres / gains, (scales - 1 / scales) / 2 / gains])

    def predict(self, outputs: torch.Tensor, constants: torch.Tensor) -> torch.Tensor:
        """[member step sequence target 2]: the points one scale below and above the centre."""
        centre, scale = self._logistic(outputs, constants)
        return torch.stack([centre - scale, centre + scale], dim=4)

    def loss(
        self, outputs: torch.Tensor, targets: torch.Tensor, constants: torch.Tensor | None
    ) -> torch.Tensor:
        """Each member's mean log loss, weighted by importance. `targets` has each lower edge, then each upper."""
        if constants is None or targets.shape != (*outputs.shape[:3], self.constants):
            raise ValueError("the architecture needs this head's `constants`, and each target two edges.")
        if outputs.device.type == "cpu" and outputs.dtype == torch.float32:
            return FusedLoss.apply(partial(self._cpu_loss, targets), outputs, constants)
        centre, scale = self._logistic(outputs, constants)
        present = ~targets[..., : len(self.targets)].isnan()
        lower, upper = (((edge - centre) / scale).sigmoid() for edge in targets.nan_to_num().chunk(2, dim=3))
        losses = -(upper - lower + _LEAST_PROBABILITY).log() * present
        means = losses.sum(dim=(1, 2)) / present.sum(dim=(1, 2)).clamp(min=1)
        return (means * outputs.new_tensor(self.targets)[:, 0]).sum(dim=1)

    def _logistic(self, outputs: torch.Tensor, constants: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        count, gains = len(self.targets), outputs.new_tensor(self.targets)
        centres, scales = (gains[:, 3] * constants.reshape(-1, 1, 1, 2, count)).unbind(3)
        raw = scales + gains[:, 2] * outputs[..., count : count + 1]
        return centres + gains[:, 1] * outputs[..., :count], raw + (1 + raw * raw).sqrt()

    def _cpu_loss(self, targets: torch.Tensor, outputs: torch.Tensor, constants: torch.Tensor) -> Any:
        """The losses and their gradients, rounded the same however many members there are."""
        gradients = np.zeros(outputs.shape, np.float32), np.zeros(constants.shape, np.float32)
        arrays = outputs.numpy(), constants.numpy(), targets.numpy(), *gradients
        rows = (array.reshape(len(outputs), -1, array.shape[-1]) for array in arrays)
        return _log_loss(*rows, np.array(self.targets, np.float32)), *gradients


@kernel(*[floats(3)] * 5, dense_floats(2))
def _log_loss(outputs: Any, constants: Any, edges: Any, d_outputs: Any, d_constants: Any, gains: Any) -> Any:
    (members, rows, _), count = edges.shape, len(gains)
    losses = np.zeros(members, np.float32)
    for m in range(members):
        for target in range(count):
            importance, centre_gain, scale_gain, bias_gain = gains[target]
            present = 0
            for row in range(rows):
                present += not math.isnan(edges[m, row, target])
            weight, total, d_centres, d_raws = importance / max(present, 1), 0.0, 0.0, 0.0
            for row in range(rows):
                if math.isnan(edges[m, row, target]):
                    continue
                centre = bias_gain * constants[m, 0, target] + centre_gain * outputs[m, row, target]
                raw = bias_gain * constants[m, 0, count + target] + scale_gain * outputs[m, row, count]
                root = math.sqrt(1.0 + raw * raw)
                scale = max(raw + root, 1e-12)
                low = (edges[m, row, target] - centre) / scale
                high = (edges[m, row, count + target] - centre) / scale
                cdf_low = 0.0 if low < -40 else 1 / (1 + math.exp(-low))
                cdf_high = 1.0 if high > 40 else 1 / (1 + math.exp(-high))
                probability = cdf_high - cdf_low + _LEAST_PROBABILITY
                pdf_low, pdf_high = cdf_low * (1 - cdf_low), cdf_high * (1 - cdf_high)
                d_centre = weight * (pdf_high - pdf_low) / (probability * scale)
                d_raw = weight * (pdf_high * high - pdf_low * low) / (probability * root)
                total -= math.log(probability)
                d_centres, d_raws = d_centres + d_centre, d_raws + d_raw
                d_outputs[m, row, target] = centre_gain * d_centre
                d_outputs[m, row, count] += scale_gain * d_raw
            losses[m] += weight * total
            d_constants[m, 0, target] = bias_gain * d_centres
            d_constants[m, 0, count + target] = bias_gain * d_raws
    return losses
