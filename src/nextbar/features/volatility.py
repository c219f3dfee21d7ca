"""The trailing guess at the size of the coming moves, which the networks correct.

It mixes the average size of bars over three spans with the long-run volatility, leaning to the long run
as the step grows. A bar's high and low measure its size far more exactly than its close alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nextbar.features import trailing
from nextbar.features.asset import Asset
from nextbar.features.trailing import Floats, average, lagged

_HALFLIVES = (2, 8, 40)
# The mix at 1, 5 and 21 steps, for daily and faster bars and then for slower ones.
_MIX_STEPS = (1, 5, 21)
_BRISK_MIX = np.array([[0.52, 0.26, 0.13, 0.09], [0.32, 0.29, 0.19, 0.20], [0.20, 0.20, 0.24, 0.36]])
_SLOW_MIX = np.array([[0.10, 0.35, 0.35, 0.20], [0.05, 0.25, 0.40, 0.30], [0.00, 0.20, 0.40, 0.40]])
# These turn a mean size into the root mean square of typical, fat-tailed moves.
_FROM_RANGE, _FROM_CLOSE = 1.12, 1.3
_MOST_LEANING = 0.65
_JUMP, _QUIETEST = 5.0, 0.17


@dataclass(frozen=True)
class VolatilityForecast:
    """Arrays are by bar, with the scheduled pattern divided out."""

    asset: Asset
    size: Floats  # of each bar alone
    ranged: NDArray[np.bool_]  # whether its high and low measured that
    spans: NDArray[np.float32]  # [bar span]: the three averages, then the long run

    @classmethod
    def of(cls, asset: Asset, use_ranges: bool) -> "VolatilityForecast":
        change = np.where(asset.halted, np.nan, asset.change / asset.pattern.factor)
        recent, long_run = trailing.volatility(change, asset.timescale.halflife)
        # A lone jump must not blow up the ranges for months.
        largest = np.where(
            np.cumsum(np.abs(change) > 0) > 8, _JUMP * lagged(np.maximum(recent, long_run)), np.inf
        )
        square = np.minimum(change**2, largest**2)
        from_range = np.minimum(range_variance(asset), largest**2) if use_ranges else square * np.nan
        # A range misses some of a bar's variance, so it is brought to the level of the closes on the same bars.
        same_bars = np.where(np.isnan(from_range), np.nan, square)
        with np.errstate(all="ignore"):
            from_range *= average(same_bars, 120) / average(from_range, 120)
        ranged = np.isfinite(from_range)
        size = np.sqrt(np.where(ranged, 0.85 * from_range + 0.15 * square, square))
        from_close = _FROM_CLOSE * np.sqrt(square)
        steadied = np.where(ranged, _FROM_RANGE * size, 0.35 * from_close + 0.65 * average(from_close, 6))
        spans = [np.fmax(average(steadied, halflife), _QUIETEST * long_run) for halflife in _HALFLIVES]
        return cls(asset, size, ranged, np.stack([*spans, long_run], axis=1, dtype=np.float32))

    def mixed_with(self, rival: Floats) -> "VolatilityForecast":
        """Lean to another guess at the next bar's size, as far as it has been the better one so far."""
        guesses = np.array([lagged(self._mixed(self.spans, (1,))[:, 0]), lagged(rival)])
        size = np.abs(self.asset.change) / self.asset.pattern.factor
        ours, theirs = np.minimum(size / guesses, 4) ** 2 / 2 + np.log(guesses)  # negative log likelihoods
        evidence = average(ours - theirs, 500) * np.minimum(np.cumsum(np.isfinite(theirs)), 700)
        share = np.nan_to_num(_MOST_LEANING * (1 + np.tanh(evidence / 4)) / 2)[:, None] * [1, 1, 1, 0]
        spans = self.spans + share * np.nan_to_num(rival[:, None] - self.spans)
        return replace(self, spans=spans.astype(np.float32))

    @property
    def usual(self) -> Floats:
        """[bar]: the size of an ordinary bar, as known at its close."""
        return self._mixed(self.spans, (5,))[:, 0]

    def ahead(self, origins: NDArray[np.int64], steps: Sequence[int]) -> Floats:
        """[origin step]: the size of the whole move."""
        return self._mixed(self.spans[origins], steps) * np.sqrt(
            self.asset.pattern.bars_ahead(origins, steps)
        )

    def _mixed(self, spans: NDArray[np.float32], steps: Sequence[int]) -> Floats:
        mix = _BRISK_MIX if self.asset.timescale.daily_or_faster else _SLOW_MIX
        weights = [np.interp(np.log(steps), np.log(_MIX_STEPS), column) for column in mix.T]
        # Not a matrix product, whose rounding would depend on how many origins there are.
        return np.sum([span[:, None] * weight for span, weight in zip(spans.T, weights, strict=True)], axis=0)


def range_variance(asset: Asset) -> Floats:
    """Garman and Klass's estimate from each bar's range and body, plus the gap since the last close."""
    history = asset.history
    body, spread = asset.gap(history.open, history.close), asset.gap(history.low, history.high)
    within = np.maximum(0.5 * spread**2 - (2 * np.log(2) - 1) * np.nan_to_num(body) ** 2, 0.1 * spread**2)
    variance = (np.nan_to_num(asset.change - body) ** 2 + within) / asset.pattern.factor**2
    return np.where(np.isnan(asset.change), np.nan, variance)
