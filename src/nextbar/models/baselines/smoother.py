"""What ETS and Theta share: a series as log levels with seasons, and a smoother's forecasts as quantiles."""

from abc import abstractmethod
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from nextbar.features.asset import Asset
from nextbar.features.panel import Panel
from nextbar.features.trailing import Floats
from nextbar.models.baselines.per_series import SeriesModel
from nextbar.models.baselines.smoothing import Integers, error_growth, smooth
from nextbar.models.protocol import Fold, Forecasts, State
from nextbar.settings import LEVELS, Settings

_YEAR = np.timedelta64(31_556_952, "s")
_SIDES = np.sign(np.array(LEVELS) - 0.5)
_COVERAGES = np.abs(2 * np.array(LEVELS) - 1)
_NORMAL_WIDTHS = np.abs([NormalDist().inv_cdf(level) for level in LEVELS])
_PRIOR_COUNT = 4  # separate past errors that the Gaussian ranges count for
_TINY = 1e-6


@dataclass(frozen=True)
class Smoother(SeriesModel):
    period: int = 1  # bars in a year, or 1 for no seasons

    @classmethod
    def of(cls, target: Any, settings: Settings, panel: Panel) -> Self:
        return cls(panel.timescale.season)

    @abstractmethod
    def choose(self, values: Floats, seasons: Integers) -> tuple[Floats, int]:
        """The fitted model, and how many numbers were estimated for it."""

    def fit_series(self, asset: Asset, fold: Fold) -> State:
        values, seasons = self._observations(asset, asset.known_by(fold.cutoff))
        model, estimated = self.choose(values, seasons)
        offsets = _offsets(model, estimated, values, seasons, fold.steps)
        return {"model": model, "offsets": offsets, "first": np.asarray(asset.history.time[0])}

    def forecast_series(self, state: State, asset: Asset, fold: Fold, origins: Integers) -> Forecasts:
        # The fitted level and seasons belong to one first bar.
        if state["first"] != asset.history.time[0]:
            state = self.fit_series(asset, fold)
        values, seasons = self._observations(asset, origins[-1] + 1)
        moves = smooth(state["model"], values, seasons, fold.steps)[origins] - values[origins, None]
        return (moves[:, :, None] + state["offsets"]).astype(np.float32)

    def _observations(self, asset: Asset, bars: int) -> tuple[Floats, Integers]:
        """Log levels, and seasons by the calendar, so that a missing bar or a 53rd week shifts none."""
        time = asset.history.time[:bars]
        seasons = np.rint((time - time[0]) / _YEAR * self.period).astype(np.int64) % self.period
        return np.nancumsum(asset.change[:bars]), seasons


def seasonal_indices(values: Floats, seasons: Integers, period: int) -> Floats | None:
    """Each season's mean distance from a centred yearly average. None until all have been seen twice."""
    if period == 1 or np.bincount(seasons, minlength=period).min() < 2:
        return None
    window = np.convolve(np.ones(period) / period, [1.0] if period % 2 else [0.5, 0.5])
    inner = slice(period // 2, -(period // 2))
    distances = values[inner] - np.convolve(values, window, "valid")
    counts = np.bincount(seasons[inner], minlength=period)
    indices = np.bincount(seasons[inner], distances, period) / np.maximum(counts, 1)
    return indices - indices.mean()


def straight_line(values: Floats) -> tuple[float, float]:
    """The least-squares line: its value one bar before the first, and its slope."""
    middle = (len(values) + 1) / 2
    bars = np.arange(1, len(values) + 1) - middle
    slope = float(bars @ values / (bars @ bars))
    return float(values.mean()) - slope * middle, slope


def _offsets(
    model: Floats, estimated: int, values: Floats, seasons: Integers, steps: tuple[int, ...]
) -> Floats:
    """[step level]: each quantile's distance from the point forecast.

    The model's own Gaussian ranges miss fat tails and any momentum that it leaves out, so they give way
    to the sizes of its past errors at that step as those add up.
    """
    bars, ahead = len(values), np.array((1, *steps))
    later = np.arange(bars)[:, None] + ahead
    misses = np.abs(values[np.minimum(later, bars - 1)] - smooth(model, values, seasons, (1, *steps)))
    variance = max(float(np.mean(misses[:-1, 0] ** 2)), _TINY**2)
    theory = np.sqrt(variance * error_growth(model, steps))[:, None] * _NORMAL_WIDTHS
    ordered = np.sort(np.where(later < bars, misses, np.inf)[:, 1:].T)
    settled = np.maximum(bars - ahead[1:, None], 0)
    ranks = np.minimum(_COVERAGES * (settled + 1), np.maximum(settled - 1, 0)).astype(np.int64)
    past = np.where(settled > 0, np.take_along_axis(ordered, ranks, axis=1), 0)
    weight = settled / (settled + _PRIOR_COUNT * ahead[1:, None])
    # Errors on the bars that a model was fitted to flatter it: this is Akaike's final prediction error.
    optimism = np.sqrt((bars + estimated) / max(bars - estimated, 1))
    return _SIDES * optimism * (weight * past + (1 - weight) * theory)
