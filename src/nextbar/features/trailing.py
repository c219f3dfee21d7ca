"""Averages over the past. Each value depends on its own bar and earlier ones."""

import math
from typing import Any

import numba
import numpy as np

from nextbar.support.arrays import Floats
from nextbar.support.jit import VECTOR, kernel

_LONG_RUN = 16  # the long-run volatility's halflife, in multiples of the usual one
_JUMP = 5.0  # a move counts for at most this many standard deviations
FEWEST_MOVES = 8  # before which there is nothing to call a jump against
_QUIETEST = 0.25  # of the long-run volatility, so that weeks of identical closes do not collapse a range
_TINY = 1e-6


def average(values: Floats, halflife: float) -> Floats:
    """The exponentially weighted mean, skipping NaN; NaN until the first value."""
    return _average(np.array(values, np.float64), 0.5 ** (1 / halflife))


def lagged(values: Floats, bars: int = 1, fill: float = np.nan) -> Floats:
    shifted = np.full(len(values), fill, np.float64)
    shifted[bars:] = values[: max(0, len(values) - bars)]
    return shifted


def compact(values: Floats) -> Floats:
    """The same values, in no memory if they are all alike, as several of a series' arrays usually are."""
    alike = (values == values[0]).all() or np.isnan(values).all()
    return np.broadcast_to(values[0], values.shape) if alike else values


def volatility(changes: Floats, halflife: float) -> tuple[Floats, Floats]:
    """The recent and the long-run root mean square change. A lone jump barely moves either."""
    fast, slow = 0.5 ** (1 / halflife), 0.5 ** (1 / (_LONG_RUN * halflife))
    recent, long_run = _volatility(np.array(changes), fast, slow)
    long_run = np.maximum(long_run, _TINY)
    return np.maximum(recent, _QUIETEST * long_run), long_run


@kernel(VECTOR, numba.float64)
def _average(values: Any, decay: float) -> Any:
    means = np.empty(len(values))
    mean, weight = math.nan, 0.0
    for bar in range(len(values)):
        if math.isfinite(values[bar]):
            mean = mean + (values[bar] - mean) / (decay * weight + 1) if weight else values[bar]
            weight = decay * weight + 1
        means[bar] = mean
    return means


@kernel(VECTOR, numba.float64, numba.float64)
def _volatility(changes: Any, fast: float, slow: float) -> Any:
    deviations = np.empty((2, len(changes)))
    recent = long_run = recent_weight = long_weight = moves = 0.0
    for bar in range(len(changes)):
        if math.isfinite(changes[bar]):
            square = changes[bar] ** 2
            # Sparse series, such as a policy rate, move seldom: judge a move against the other moves.
            if moves >= FEWEST_MOVES:
                square = min(square, _JUMP**2 * max(recent, long_run * bar / moves))
            moves += square > 0
            recent_weight, long_weight = fast * recent_weight + 1, slow * long_weight + 1
            recent += (square - recent) / recent_weight
            long_run += (square - long_run) / long_weight
        deviations[0, bar], deviations[1, bar] = math.sqrt(recent), math.sqrt(long_run)
    return deviations
