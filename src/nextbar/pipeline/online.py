"""The blend's arithmetic, origin by origin: settle the forecast that is due, weigh the models, mix them.

The arrays are those of `blending.Record`. In a table of forecasts, the blend's row follows the models'.
"""

import math
from typing import Any

import numba
import numpy as np

from nextbar.settings import LEVELS
from nextbar.support.jit import dense_floats, kernel

_LEVELS = np.array(LEVELS)
_MEDIAN = LEVELS.index(0.5)
# The calibrated ranges by their lower level's position, and how fast each one's misses fall as it widens.
RANGES = np.array([LEVELS.index(level) for level in (0.3, 0.1, 0.025)])
_SENSITIVITY = np.array([0.37, 0.41, 0.17])
# [level range]: the other levels follow the nearest calibrated ones.
_FOLLOWING = np.stack(
    [np.interp(np.abs(_LEVELS - 0.5), 0.5 - _LEVELS[RANGES], row) for row in np.eye(len(RANGES))], axis=1
)
_LEAST_WEIGHT = 7.0  # log, below the leader's: a model that is out of favour can soon return
_WILDEST = 2.5  # times the reach of the networks' quantiles, or of most models', before a model loses weight
_WIDEST = 1.5  # log of the largest stretch


_VECTOR, _MATRIX, _COUNTS = numba.float64[::1], numba.float64[:, ::1], numba.int64[::1]
_RECORD = (_COUNTS, _MATRIX, _VECTOR, _MATRIX, dense_floats(4))
_part = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")


@kernel(*_RECORD, _COUNTS, _MATRIX, dense_floats(4), _VECTOR, _VECTOR, dense_floats(3))
def advance(
    issued: Any, regret: Any, usual_loss: Any, stretch: Any, pending: Any,
    steps: Any, arrived: Any, quantiles: Any, log_priors: Any, pace: Any, blended: Any,
) -> None:  # fmt: skip
    learning, memory, doubt, patience = pace
    models, levels = quantiles.shape[2:]
    losses, weights, reach = np.empty(models + 1), np.empty(models), np.empty(models)
    for origin in range(len(quantiles)):
        for s in range(len(steps)):
            settled, outcome = issued[0] - steps[s] + 1, arrived[origin, s]
            if settled > 0 and not math.isnan(outcome):
                due = pending[(settled - 1) % len(pending), s]
                overlap = steps[s] ** 0.75  # outcomes of a long step overlap, so each is less evidence
                _score(due, outcome, losses)
                usual_loss[s] += (losses[models] - usual_loss[s]) / min(settled, memory / 4)
                for m in range(models):
                    excess = (losses[m] - losses[models]) / (usual_loss[s] + 1e-12)
                    regret[s, m] += learning * min(max(excess, -3.0), 3.0) / overlap - regret[s, m] / memory
                evidence = min(settled + doubt * overlap, patience * math.sqrt(overlap))
                _calibrate(due[models], outcome, evidence, stretch[s])

            new = pending[issued[0] % len(pending), s]
            for m in range(models):
                for k in range(levels):
                    new[m, k] = quantiles[origin, s, m, k]
            _weigh(log_priors, regret[s], weights)
            _distrust_the_wild(new, reach, weights)
            _mix(new, weights, stretch[s])
            for k in range(levels):
                blended[origin, s, k] = new[models, k]
        issued[0] += 1


@_part
def _score(forecasts: Any, outcome: float, losses: Any) -> None:
    for m in range(len(forecasts)):
        losses[m] = 0
        for k in range(len(_LEVELS)):
            losses[m] += (outcome - forecasts[m, k]) * (_LEVELS[k] - (outcome < forecasts[m, k]))


@_part
def _calibrate(blend: Any, outcome: float, evidence: float, stretch: Any) -> None:
    """A miss widens a range and a hit narrows it, in the proportion that balances at the promised rate."""
    for r in range(len(RANGES)):
        low = RANGES[r]
        missed = outcome < blend[low] or outcome > blend[len(blend) - 1 - low]
        moved = stretch[r] + (missed - 2 * _LEVELS[low]) / (_SENSITIVITY[r] * evidence)
        stretch[r] = min(max(moved, -_WIDEST), _WIDEST)


@_part
def _weigh(log_priors: Any, regret: Any, weights: Any) -> None:
    leader = -np.inf
    for m in range(len(weights)):
        leader = max(leader, log_priors[m] - regret[m])
    for m in range(len(weights)):
        regret[m] = min(regret[m], log_priors[m] - leader + _LEAST_WEIGHT)
        weights[m] = math.exp(log_priors[m] - regret[m] - leader)


@_part
def _distrust_the_wild(forecasts: Any, reach: Any, weights: Any) -> None:
    """A bad tick can blow one model up long before its losses show it, and an average would follow."""
    models = len(weights)
    for m in range(models):
        reach[m] = max(abs(forecasts[m, 0]), abs(forecasts[m, -1])) + 1e-12
    sound = reach[0]
    for m in range(models):
        as_wide = 0
        for other in range(models):
            as_wide += reach[other] >= reach[m]
        if 2 * as_wide > models:
            sound = max(sound, reach[m])
    for m in range(models):
        weights[m] *= min(1.0, _WILDEST * sound / reach[m]) ** 3


@_part
def _mix(forecasts: Any, weights: Any, stretch: Any) -> None:
    """Average the quantiles into the last row, then stretch them outwards from the median, in order."""
    blend, total = forecasts[-1], 0.0
    for weight in weights:
        total += weight
    for k in range(len(blend)):
        mixed = 0.0
        for m in range(len(weights)):
            mixed += weights[m] * forecasts[m, k]
        blend[k] = mixed / total
    widen, median = (math.exp(stretch[0]), math.exp(stretch[1]), math.exp(stretch[2])), blend[_MEDIAN]
    for distance in range(1, _MEDIAN + 1):
        factor = 0.0
        for r in range(len(RANGES)):
            factor += _FOLLOWING[_MEDIAN + distance, r] * widen[r]
        above, below = _MEDIAN + distance, _MEDIAN - distance
        blend[above] = max(median + (blend[above] - median) * factor, blend[above - 1])
        blend[below] = min(median + (blend[below] - median) * factor, blend[below + 1])
