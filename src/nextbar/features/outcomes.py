"""What happened after each bar, for the targets other than the close. Each is dated when it became known."""

import math
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nextbar.features.asset import Asset
from nextbar.features.labels import Labels, known_at
from nextbar.features.volatility import VolatilityForecast
from nextbar.support.jit import kernel

_TOLERANCE = 0.65  # how far a close may stray from a segment, in usual moves over the default horizon
_LONGEST_SEGMENT = 3  # default horizons


def next_candle(asset: Asset) -> Labels:
    """The moves from each close to the next bar's open, high, low and close; none if one is missing."""
    history = asset.history
    before = np.append(np.nan, asset.level[:-1]) / asset.shares  # the last close, in this bar's units
    unit = np.append(np.nan, asset.unit[:-1]) / asset.shares
    prices = np.column_stack([history.open, history.high, history.low, history.close])
    with np.errstate(all="ignore"):
        logs = np.log(np.maximum(prices / before[:, None], 1e-3))
        moves = np.where(np.isnan(unit)[:, None], logs, (prices - before[:, None]) / unit[:, None])
    moves[np.isnan(moves).any(axis=1)] = np.nan
    return _dated(asset, np.roll(moves, -1, axis=0), np.ones(4, np.int64))


def later_moves(asset: Asset, steps: Sequence[int]) -> Labels:
    return _dated(asset, asset.outcomes(np.arange(len(asset)), np.array(steps)), np.array(steps))


def realised_volatility(asset: Asset, steps: Sequence[int]) -> Labels:
    """The root mean square of the next `step` moves from close to close."""
    squares = pd.Series(asset.change**2)
    means = np.column_stack([squares.rolling(step).mean().shift(-step) for step in steps])
    return _dated(asset, np.sqrt(np.maximum(means, 0)), np.array(steps))


def next_segment(scale: VolatilityForecast) -> Labels:
    """The move per bar and the length of the straight trend that starts at each close.

    A line is drawn to each later close in turn, until some close between strays too far from it. The trend
    ends at that stray close, the corner, which is known only on the later bar that showed it.
    """
    asset, horizon = scale.asset, scale.asset.timescale.steps[-1]
    path, bars = np.nancumsum(asset.change), np.arange(len(asset))
    tolerance = _TOLERANCE * math.sqrt(horizon) * scale.usual
    length, wait = _corners(path, tolerance.astype(float), _LONGEST_SEGMENT * horizon)
    values = np.column_stack([(path[bars + length] - path) / np.maximum(length, 1), length])
    values[length == 0] = np.nan
    return _dated(asset, values, np.column_stack([wait, wait]))


def _dated(asset: Asset, values: NDArray[Any], waits: NDArray[np.int64]) -> Labels:
    values[asset.halted | (np.arange(len(asset)) < asset.timescale.warm_up)] = np.nan
    return Labels(values.astype(np.float32), known_at(asset, np.arange(len(asset))[:, None] + waits))


@kernel(numba.float64[::1], numba.float64[::1], numba.int64)
def _corners(path: Any, tolerance: Any, longest: int) -> Any:
    """Bars from each origin to its corner, or zero if none has shown yet, and to the bar that showed it."""
    found = np.zeros((2, len(path)), np.int64)
    for origin in range(len(path)):
        found[1, origin] = len(path)
        least, most = -np.inf, np.inf  # the slopes that pass near enough to every close so far
        for wait in range(1, min(longest + 1, len(path) - origin)):
            slope = (path[origin + wait] - path[origin]) / wait
            broken = not least <= slope <= most
            if broken or wait == longest:
                corner, furthest = wait, 0.0
                for bar in range(1, wait if broken else 0):
                    stray = abs(path[origin + bar] - path[origin] - slope * bar)
                    if stray > furthest:
                        corner, furthest = bar, stray
                found[0, origin], found[1, origin] = corner, wait
                break
            least = max(least, slope - tolerance[origin] / wait)
            most = min(most, slope + tolerance[origin] / wait)
    return found
