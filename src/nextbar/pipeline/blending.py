"""What the user is given: the models blended by their record so far, with the ranges calibrated.

Each series and step keeps its own record. A forecast enters it only on the bar when its outcome arrives.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from nextbar.engine.cpu.jit import dense_floats, kernel
from nextbar.features.asset import Asset
from nextbar.models.networks import between_steps
from nextbar.models.protocol import Quantiles
from nextbar.settings import LEVELS

_LEVELS = np.array(LEVELS)
_MEDIAN = LEVELS.index(0.5)
# The calibrated ranges by their lower level's position, and how fast each one's misses fall as it widens.
_RANGES = np.array([LEVELS.index(level) for level in (0.3, 0.1, 0.025)])
_SENSITIVITY = np.array([0.37, 0.41, 0.17])
# [level range]: the other levels follow the nearest calibrated ones.
_FOLLOWING = np.stack(
    [np.interp(np.abs(_LEVELS - 0.5), 0.5 - _LEVELS[_RANGES], row) for row in np.eye(len(_RANGES))], axis=1
)
_LEAST_WEIGHT = 7.0  # log, below the leader's: a model that is out of favour can soon return
_WIDEST = 1.5  # log of the largest stretch


class Pace(NamedTuple):
    """How quickly the record counts, in outcomes of one bar."""

    learning: float  # log weight lost for each average loss
    memory: float  # of the losses
    doubt: float  # the calibration's starting evidence that all is well
    patience: float  # the calibration's memory


class Record(NamedTuple):
    """One series' state, updated in place."""

    issued: NDArray[np.int64]  # [1]: forecasts so far
    regret: NDArray[np.float64]  # [step model]: discounted losses, in average losses
    usual_loss: NDArray[np.float64]  # [step]
    stretch: NDArray[np.float64]  # [step range]: logs
    pending: NDArray[np.float32]  # [bar step model+1 level]: a ring of the latest forecasts, the blend's last

    @classmethod
    def empty(cls, steps: Sequence[int], models: int) -> "Record":
        count = len(steps)
        pending = np.zeros((max(steps), count, models + 1, len(LEVELS)), np.float32)
        return cls(
            np.zeros(1, np.int64),
            np.zeros((count, models)),
            np.zeros(count),
            np.zeros((count, len(_RANGES))),
            pending,
        )


class Blender:
    """Feed it each series' origins in order and without gaps."""

    def __init__(self, priors: Mapping[str, float], steps: Sequence[int], pace: Pace) -> None:
        self.priors, self.steps, self.pace = priors, tuple(steps), pace
        self.records: dict[str, Record] = {}

    def record(self, name: str) -> Record:
        if name not in self.records:
            self.records[name] = Record.empty(self.steps, len(self.priors))
        return self.records[name]

    def advance(
        self, asset: Asset, origins: NDArray[np.int64], quantiles: Mapping[str, Quantiles]
    ) -> Quantiles:
        """Take in the outcomes that arrive at each origin, then blend that origin's forecasts."""
        arrived = [asset.outcomes(np.maximum(origins - step, 0), np.array([step])) for step in self.steps]
        outcomes = np.where(asset.halted[origins, None], np.nan, np.hstack(arrived))
        return self._blend(self.record(asset.history.name), self.steps, outcomes, quantiles)

    def extend(self, name: str, steps: Sequence[int], quantiles: Mapping[str, Quantiles]) -> Quantiles:
        """Blend the latest origin's forecasts at other steps, by interpolating its record."""
        record, blank = self.records[name], Record.empty((1,) * len(steps), len(self.priors))
        regret, stretch = (
            between_steps(part[None], self.steps, steps)[0] for part in (record.regret, record.stretch)
        )
        filled = blank._replace(regret=np.ascontiguousarray(regret), stretch=np.ascontiguousarray(stretch))
        return self._blend(filled, steps, np.zeros((1, len(steps))), quantiles)

    def weights(self, name: str) -> NDArray[np.float64]:
        """[step model], as they now stand."""
        regret = self.record(name).regret
        weights = np.array(list(self.priors.values())) * np.exp(regret.min(axis=1, keepdims=True) - regret)
        return weights / weights.sum(axis=1, keepdims=True)

    def _blend(
        self, record: Record, steps: Sequence[int], arrived: NDArray[Any], quantiles: Mapping[str, Quantiles]
    ) -> Quantiles:
        stacked = np.stack([quantiles[model] for model in self.priors], axis=2, dtype=np.float32)
        blended = np.empty((*stacked.shape[:2], len(LEVELS)), np.float32)
        priors, pace = np.log(list(self.priors.values())), np.array(self.pace)
        _advance(
            *record,
            np.array(steps),
            np.ascontiguousarray(arrived),
            np.ascontiguousarray(stacked),
            priors,
            pace,
            blended,
        )
        return blended


_VECTOR, _MATRIX, _COUNTS = numba.float64[::1], numba.float64[:, ::1], numba.int64[::1]


@kernel(
    _COUNTS,
    _MATRIX,
    _VECTOR,
    _MATRIX,
    dense_floats(4),
    _COUNTS,
    _MATRIX,
    dense_floats(4),
    _VECTOR,
    _VECTOR,
    dense_floats(3),
)
def _advance(
    issued: Any, regret: Any, usual_loss: Any, stretch: Any, pending: Any,
    steps: Any, arrived: Any, quantiles: Any, log_priors: Any, pace: Any, blended: Any,
) -> None:  # fmt: skip
    learning, memory, doubt, patience = pace
    models, levels = quantiles.shape[2:]
    losses, weights = np.empty(models + 1), np.empty(models)
    widen, mixed = np.empty(len(_RANGES)), np.empty(levels)
    for origin in range(len(quantiles)):
        for s in range(len(steps)):
            # First score the forecast whose outcome arrives now, and update the record.
            settled, outcome = issued[0] - steps[s] + 1, arrived[origin, s]
            if settled > 0 and not math.isnan(outcome):
                old = pending[(settled - 1) % len(pending), s]
                for m in range(models + 1):
                    losses[m] = 0
                    for k in range(levels):
                        losses[m] += (outcome - old[m, k]) * (_LEVELS[k] - (outcome < old[m, k]))
                usual_loss[s] += (losses[models] - usual_loss[s]) / min(settled, memory / 4)
                # Outcomes of a long step overlap, so each one is less evidence.
                overlap = steps[s] ** 0.75
                for m in range(models):
                    excess = (losses[m] - losses[models]) / (usual_loss[s] + 1e-12)
                    regret[s, m] += learning * min(max(excess, -3.0), 3.0) / overlap - regret[s, m] / memory
                evidence = min(settled + doubt * overlap, patience * math.sqrt(overlap))
                for r in range(len(_RANGES)):
                    low = _RANGES[r]
                    missed = outcome < old[models, low] or outcome > old[models, levels - 1 - low]
                    moved = stretch[s, r] + (missed - 2 * _LEVELS[low]) / (_SENSITIVITY[r] * evidence)
                    stretch[s, r] = min(max(moved, -_WIDEST), _WIDEST)

            # Then weigh the models by that record, and mix their new forecasts.
            leader, total = -np.inf, 0.0
            for m in range(models):
                leader = max(leader, log_priors[m] - regret[s, m])
            for m in range(models):
                regret[s, m] = min(regret[s, m], log_priors[m] - leader + _LEAST_WEIGHT)
                weights[m] = math.exp(log_priors[m] - regret[s, m] - leader)
                total += weights[m]
            for r in range(len(_RANGES)):
                widen[r] = math.exp(stretch[s, r])
            new = pending[issued[0] % len(pending), s]
            for k in range(levels):
                mixed[k] = 0
                for m in range(models):
                    new[m, k] = quantiles[origin, s, m, k]
                    mixed[k] += weights[m] / total * new[m, k]
            # Each gap between levels is stretched outwards from the median, so that they stay in order.
            new[models, _MEDIAN] = mixed[_MEDIAN]
            for distance in range(1, _MEDIAN + 1):
                factor = 0.0
                for r in range(len(_RANGES)):
                    factor += _FOLLOWING[_MEDIAN + distance, r] * widen[r]
                for side in (-1, 1):
                    k = _MEDIAN + side * distance
                    reach = max(
                        side * (mixed[k] - mixed[_MEDIAN]) * factor,
                        side * (new[models, k - side] - mixed[_MEDIAN]),
                    )
                    new[models, k] = mixed[_MEDIAN] + side * reach
            for k in range(levels):
                blended[origin, s, k] = new[models, k]
        issued[0] += 1
