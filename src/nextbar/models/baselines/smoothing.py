"""Additive exponential smoothing in error-correction form, and its least-squares fit.

One vector holds a whole model: four weights, the first level and trend, then each season's first index.
As in Holt and Winters's equations, the trend takes BETA of the level's correction and the season
takes GAMMA of the error that the level leaves, so that each weight has fixed bounds.
It is written out because statsmodels takes up to 1.5 s a fit.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from nextbar.features.trailing import Floats
from nextbar.support.jit import kernel

Integers = NDArray[np.int64]

ALPHA, BETA, GAMMA, PHI, LEVEL, TREND, SEASON = range(7)

_LOWEST = (1e-4, 1e-4, 1e-4, 0.8)  # the usual bounds of the four weights
_HIGHEST = (0.9999, 0.9999, 0.9999, 0.98)
_NUDGE = 1e-6  # for derivatives by finite differences
_MOST_TRIES = 60
_SETTLED = 0.01  # a gain in twice the log likelihood too small to go on for

_FLOATS, _TABLE, _INTEGERS = numba.float64[::1], numba.float64[:, ::1], numba.int64[::1]


def smooth(model: Floats, values: Floats, seasons: Integers, steps: tuple[int, ...]) -> Floats:
    """[bar step]: the forecasts made once each bar has been seen."""
    states = _states(np.array(model), values, seasons)
    ahead = np.array(steps)
    carried = np.cumsum(model[PHI] ** np.arange(1, ahead.max() + 1))[ahead - 1]
    indices = np.take_along_axis(states[:, SEASON:], (seasons[:, None] + ahead) % len(model[SEASON:]), axis=1)
    return states[:, [LEVEL]] + states[:, [TREND]] * carried + indices


def estimate(guesses: Floats, free: list[int], values: Floats, seasons: Integers) -> tuple[Floats, float]:
    """The best of the guesses [guess entry] with its `free` entries fitted, and its mean squared error.

    Errors are Gaussian with one variance, so least squares is maximum likelihood.
    """
    model, squares = _least_squares(guesses, np.array(free, np.int64), values, seasons)
    return model, squares / len(values)


def error_growth(model: Floats, steps: tuple[int, ...]) -> Floats:
    """[step]: the variance of a forecast's error, as a multiple of that at one step."""
    alpha, beta, gamma, phi = model[:LEVEL]
    lags = np.arange(1, max(steps))
    echoes = alpha * (1 + beta * np.cumsum(phi**lags)) + (1 - alpha) * gamma * (
        lags % len(model[SEASON:]) == 0
    )
    return np.cumsum(np.append(1, echoes**2))[np.array(steps) - 1]


@register_jitable
def _observe(model: Any, value: float, season: int) -> float:
    """Move the model's states on by a bar, and give the error of its forecast for that bar."""
    alpha, trend = model[ALPHA], model[PHI] * model[TREND]
    error = value - model[SEASON + season] - trend - model[LEVEL]
    model[LEVEL] += trend + alpha * error
    model[TREND] = trend + alpha * model[BETA] * error
    model[SEASON + season] += (1 - alpha) * model[GAMMA] * error
    return error


@kernel(_FLOATS, _FLOATS, _INTEGERS)
def _states(model: Any, values: Any, seasons: Any) -> Any:
    states = np.empty((len(values), len(model)))
    for bar in range(len(values)):
        _observe(model, values[bar], seasons[bar])
        for entry in range(len(model)):
            states[bar, entry] = model[entry]
    return states


@register_jitable
def _errors(model: Any, values: Any, seasons: Any, errors: Any) -> float:
    moving, squares = model.copy(), 0.0
    for bar in range(len(values)):
        errors[bar] = _observe(moving, values[bar], seasons[bar])
        squares += errors[bar] ** 2
    return squares


@kernel(_TABLE, _INTEGERS, _FLOATS, _INTEGERS, fastmath={"reassoc", "contract"})
def _least_squares(guesses: Any, free: Any, values: Any, seasons: Any) -> Any:
    """Levenberg-Marquardt, with the weights kept in bounds."""
    count, bars = len(free), len(values)
    slopes, products = np.empty((count + 1, bars)), np.empty((count, count + 1))
    errors = slopes[count]  # as the last row, one loop gives both sides of the normal equations
    model, least = guesses[0], np.inf
    for guess in range(len(guesses)):
        squares = _errors(guesses[guess], values, seasons, errors)
        if squares < least:
            model, least = guesses[guess], squares
    damping, moved = 1e-3, True
    for _ in range(_MOST_TRIES):
        if moved:
            _errors(model, values, seasons, errors)
            for i in range(count):
                nudged = model.copy()
                nudged[free[i]] += _NUDGE
                _errors(nudged, values, seasons, slopes[i])
                for bar in range(bars):
                    slopes[i, bar] = (errors[bar] - slopes[i, bar]) / _NUDGE
            for i in range(count):
                for j in range(i, count + 1):
                    total = 0.0
                    for bar in range(bars):
                        total += slopes[i, bar] * slopes[j, bar]
                    products[i, j] = total
        trial = _step(model, free, products, damping)
        gain = least - _errors(trial, values, seasons, errors)
        moved = gain > 0
        if moved:
            model, least = trial, least - gain
        if abs(gain) * bars <= _SETTLED * least:
            break
        damping *= 0.2 if moved else 10.0
    return model, least


@register_jitable
def _step(model: Any, free: Any, products: Any, damping: float) -> Any:
    """Solve the damped normal equations, given as an upper triangle with the right side beside it."""
    count, system, trial = len(free), products.copy(), model.copy()
    for i in range(count):
        entry, rising = free[i], products[i, count] > 0
        system[i, i] += damping * (products[i, i] + _NUDGE**2)
        if entry < LEVEL and (model[entry] >= _HIGHEST[entry] if rising else model[entry] <= _LOWEST[entry]):
            system[i, i] = np.inf  # holds a weight that presses against its bound
    for i in range(count):
        for j in range(i + 1, count):
            share = system[i, j] / system[i, i]
            for k in range(j, count + 1):
                system[j, k] -= share * system[i, k]
    for i in range(count - 1, -1, -1):
        entry, change = free[i], system[i, count] / system[i, i]
        for j in range(i):
            system[j, count] -= system[j, i] * change
        trial[entry] += change
        if entry < LEVEL:
            trial[entry] = min(max(trial[entry], _LOWEST[entry]), _HIGHEST[entry])
    return trial
