"""Exponential smoothing of the log level, with its trend and seasons chosen by AICc."""

import itertools
import math

import numpy as np

from nextbar.models.baselines import smoothing
from nextbar.models.baselines.smoothing import ALPHA, BETA, GAMMA, LEVEL, PHI, SEASON, TREND, Smoother
from nextbar.support.arrays import Floats, Integers

_TRENDS: tuple[list[int], ...] = ([], [BETA, TREND, PHI], [BETA, TREND])  # none, damped, undamped
_FIRST_BARS = 10  # whose line is the first guess at the level and trend
_PERFECT = 1e-12  # a mean squared error below this is rounding, and the simplest form wins


class Ets(Smoother):
    name, label = "ets", "ETS"

    def choose(self, values: Floats, seasons: Integers) -> tuple[Floats, int]:
        indices = smoothing.seasonal_indices(values, seasons, self.period)
        fits = []
        for season, trend in itertools.product([None] if indices is None else [None, indices], _TRENDS):
            # Only differences between indices matter beside the level, so the last stays as it is.
            seasonal = [] if season is None else [GAMMA, *range(SEASON, SEASON + self.period - 1)]
            free = [ALPHA, LEVEL, *trend, *seasonal]
            guesses = self._guesses(values, seasons, trend, season)
            model, variance = smoothing.estimate(guesses, free, values, seasons)
            fits.append((aicc(variance, len(values), len(free)), model, len(free)))
        return min(fits, key=lambda fit: fit[0])[1:]

    def _guesses(self, values: Floats, seasons: Integers, trend: list[int], indices: Floats | None) -> Floats:
        """[guess entry]: several weights, since the likelihood can have more than one peak."""
        weights = list(itertools.product((0.02, 0.2, 0.5, 0.9), (0.01, 0.1, 0.5) if trend else (0,)))
        guesses = np.zeros((len(weights), SEASON + self.period))
        guesses[:, :GAMMA], guesses[:, PHI] = weights, 0.95 if PHI in trend else 1
        first = values[:_FIRST_BARS]
        if indices is not None:
            guesses[:, GAMMA], guesses[:, SEASON:] = 0.01, indices
            first = first - indices[seasons[:_FIRST_BARS]]
        guesses[:, LEVEL:SEASON] = smoothing.straight_line(first) if trend else (first.mean(), 0)
        return guesses


def aicc(variance: float, bars: int, estimated: int) -> float:
    """Akaike's criterion corrected for short series, from the mean squared error at one step."""
    count = estimated + 1  # with the variance
    if bars <= count + 1:
        return math.inf
    deviance = bars * (math.log(2 * math.pi * max(variance, _PERFECT)) + 1)
    return deviance + 2 * count * bars / (bars - count - 1)
