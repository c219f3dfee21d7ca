"""Market phases: Hamilton's (1989) two-state Markov-switching model of each series' changes.

It walks forward like any other model. Each fit sees only the bars before it and serves until the next,
and a bar's probability is the filtered one, from that bar and earlier ones. Smoothed probabilities, which
use later bars, never leave the fit. It is written out because statsmodels takes up to 1.5 s a fit.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from nextbar.support.arrays import Floats, Floats32
from nextbar.support.jit import MATRIX, VECTOR, kernel

NAMES = ("calm", "turbulent")

_REFIT_GROWTH = 1.15  # refit whenever the history has grown by this factor
_MOST_BARS = 3000
_ROUNDS = 15  # of expectation-maximisation
# Rows: the mean, the variance and the chance of staying. Columns: the phases. In units of the overall spread.
_GUESSES = np.array([[[0, 0], [0.5, 2], [0.97, 0.95]], [[0.4, -0.4], [0.9, 0.9], [0.97, 0.97]]])


class Phases(NamedTuple):
    """By bar; NaN before the first fit."""

    turbulent: Floats32  # the probability
    expected: Floats32  # the next change that the phases imply, beyond the average one
    spread: Floats32  # and its size

    @classmethod
    def of(cls, changes: Floats, first_fit: int) -> "Phases":
        """`first_fit` is the number of bars that it needs."""
        turbulent, expected, spread = np.full((3, len(changes)), np.nan, np.float32)
        known = first_fit
        while known <= len(changes):
            first, until = max(1, known - _MOST_BARS), math.ceil(known * _REFIT_GROWTH)
            past = changes[first:known]
            mean, size = past.mean(), max(past.std(), 1e-9)
            model = estimate((past - mean) / size)
            chance = filtered(model, (changes[first : until - 1] - mean) / size)[known - 1 - first :]
            following = chance * model[2, 1] + (1 - chance) * (1 - model[2, 0])
            turbulent[known - 1 : until - 1] = chance
            expected[known - 1 : until - 1] = size * (model[0, 0] + following * (model[0, 1] - model[0, 0]))
            spread[known - 1 : until - 1] = size * np.interp(following, (0, 1), np.sqrt(model[1]))
            known = until
        return cls(turbulent, expected, spread)

    @property
    def names(self) -> Any:
        """The likelier phase at each bar, or None."""
        likelier = np.array(NAMES, object)[(self.turbulent > 0.5).astype(int)]
        return np.where(np.isnan(self.turbulent), None, likelier)


def estimate(changes: Floats, rounds: int = _ROUNDS) -> Floats:
    """The likelier of two fits by expectation-maximisation, for changes with mean zero and variance one."""
    fits = _GUESSES.copy()
    likelihoods = [_improve(model, np.array(changes), np.empty(len(changes)), rounds) for model in fits]
    model = fits[np.argmax(likelihoods)]
    # Names follow character, so that they survive a refit: turbulent is the wilder, or else the falling, phase.
    wildness = np.log(model[1]) - model[0]
    return np.ascontiguousarray(model[:, np.argsort(wildness)])


def filtered(model: Floats, changes: Floats) -> Floats:
    """The chance of the second phase at each bar, given that bar and earlier ones."""
    chance = np.empty(len(changes))
    _improve(model, np.array(changes), chance, 0)
    return chance


@kernel(MATRIX, VECTOR, VECTOR, numba.int64)
def _improve(model: Any, changes: Any, chance: Any, rounds: int) -> float:
    """Update the model in place `rounds` times, leaving its filtered chances and returning its log likelihood."""
    mean, variance, stay = model[0], model[1], model[2]
    sums = np.empty((4, 2))
    for round_ in range(rounds + 1):
        prior, likelihood = (1 - stay[0]) / (2 - stay[0] - stay[1]), 0.0
        heights = 1 / math.sqrt(2 * math.pi * variance[0]), 1 / math.sqrt(2 * math.pi * variance[1])
        for bar in range(len(changes)):
            first = (1 - prior) * heights[0] * math.exp(-((changes[bar] - mean[0]) ** 2) / (2 * variance[0]))
            second = prior * heights[1] * math.exp(-((changes[bar] - mean[1]) ** 2) / (2 * variance[1]))
            second += 1e-300
            chance[bar] = second / (first + second)
            prior = chance[bar] * stay[1] + (1 - chance[bar]) * (1 - stay[0])
            if round_ == rounds:
                likelihood += math.log(first + second)
        if round_ == rounds:
            break
        # Each phase starts with one ordinary bar, so that none collapses onto a few identical closes.
        for phase in range(2):
            sums[0, phase], sums[1, phase], sums[2, phase], sums[3, phase] = 1, 0, 1, 0.9
        later = chance[-1]
        for bar in range(len(changes) - 2, -1, -1):
            prior = chance[bar] * stay[1] + (1 - chance[bar]) * (1 - stay[0])
            ratios = (1 - later) / (1 - prior), later / prior
            stayed = (1 - chance[bar]) * stay[0] * ratios[0], chance[bar] * stay[1] * ratios[1]
            later = min(stayed[1] + chance[bar] * (1 - stay[1]) * ratios[0], 1.0)
            for phase in range(2):
                weight = later if phase else 1 - later
                sums[0, phase] += weight
                sums[1, phase] += weight * changes[bar]
                sums[2, phase] += weight * changes[bar] ** 2
                sums[3, phase] += stayed[phase]
        for phase in range(2):
            mean[phase] = sums[1, phase] / sums[0, phase]
            variance[phase] = max(sums[2, phase] / sums[0, phase] - mean[phase] ** 2, 0.01)
            stay[phase] = min(max(sums[3, phase] / sums[0, phase], 0.8), 0.999)  # a phase lasts a while
    return likelihood
