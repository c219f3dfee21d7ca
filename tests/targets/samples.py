import numpy as np
import pandas as pd

from nextbar.api.reading import load_prices
from nextbar.pipeline.run import prepare
from nextbar.settings import make_settings
from nextbar.targets.registry import TARGETS

QUICK = {"members": 2, "iterations": 6, "hidden": 8, "window": 32}
EVERY = ",".join(TARGETS)
OTHERS = list(TARGETS)[1:]


def candles(bars=400, seed=0, name="A", freq="B", carry=0.0, clusters=0.0):
    """Each bar is a short random walk, so that its high and low are real ones."""
    rng = np.random.default_rng(seed)
    steps, log_size, last = rng.standard_normal((bars, 8)) * 0.004, 0.0, 0.0
    for bar in range(bars):
        log_size = 0.95 * log_size + clusters * rng.standard_normal()
        steps[bar] = steps[bar] * np.exp(log_size) + carry * last / 8
        last = steps[bar].sum()
    path = 100 * np.exp(steps.cumsum()).reshape(bars, 8)
    prices = {"open": path[:, 0], "high": path.max(axis=1), "low": path.min(axis=1), "close": path[:, -1]}
    return pd.DataFrame(
        {"symbol": name, "date": pd.date_range("2001-01-01", periods=bars, freq=freq), **prices}
    )


def job_of(prices, **settings):
    return prepare(load_prices(prices, {}), make_settings(settings), live=False)
