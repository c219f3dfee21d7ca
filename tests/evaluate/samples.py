"""Generated prices, and forecasts of them whose quality is known."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from nextbar.data.history import History
from nextbar.features.asset import Asset
from nextbar.features.timescales import TIMESCALES
from nextbar.settings import LEVELS
from nextbar.targets.losses import quantile_losses

NORMAL = ndtri(LEVELS)
DAYS = pd.bdate_range("2001-01-01", periods=12_000).to_numpy("datetime64[us]")


def price_frame(changes, name="A"):
    close = 100 * np.exp(np.cumsum(changes))
    return pd.DataFrame({"series": name, "time": DAYS[: len(close)], "close": close})


def asset_of(changes, name="A"):
    size = len(changes)
    blank = dict.fromkeys(("open", "high", "low", "volume"), np.full(size, np.nan))
    close = 100 * np.exp(np.cumsum(changes))
    history = History(name=name, time=DAYS[:size], close=close, adjustment=np.ones(size), **blank)
    return Asset.of(history, TIMESCALES["daily"])


def normal(centre, spread, size, steps=(1,)):
    """[bar step level], from each bar's mean and deviation of the next one-bar move."""
    centre, spread = (np.broadcast_to(own, size)[:, None, None] for own in (centre, spread))
    return centre + spread * np.sqrt(steps)[:, None] * NORMAL


def learned_walk(changes, known, steps=(1,)):
    """The random walk as it would be estimated from the first bars."""
    level = np.cumsum(changes[:known])
    quantiles = [np.quantile(level[step:] - level[:-step], LEVELS) for step in steps]
    return np.broadcast_to(quantiles, (len(changes), len(steps), len(LEVELS)))


def move_losses(asset, origins, steps, forecasts):
    outcomes = asset.outcomes(origins, steps)
    return quantile_losses(asset, origins, steps, outcomes, np.array(steps), forecasts, LEVELS)


def losses_of(changes, forecast, steps=(1,), known=500, name="A", **others):
    origins = np.arange(known, len(changes) - 1)
    models = {"nextbar": forecast, "random_walk": learned_walk(changes, known, steps), **others}
    return move_losses(asset_of(changes, name), origins, steps, {k: v[origins] for k, v in models.items()})


def clustered(rng, size, alpha=0.15, beta=0.83):
    """GARCH returns, and at each bar the true deviation of the next."""
    changes, spread, variance = rng.standard_normal(size), np.empty(size), 1e-4
    for bar in range(size):
        changes[bar] *= variance**0.5
        variance = 1e-4 * (1 - alpha - beta) + alpha * changes[bar] ** 2 + beta * variance
        spread[bar] = variance**0.5
    return changes, spread


def trending(rng, size, carry=0.25):
    changes = 0.01 * rng.standard_normal(size)
    for bar in range(1, size):
        changes[bar] += carry * changes[bar - 1]
    return changes
