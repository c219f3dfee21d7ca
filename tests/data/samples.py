"""Generated prices for the reader's tests."""

import numpy as np
import pandas as pd

FIELDS = ("time", "close", "open", "high", "low", "volume", "adjustment")
PRICES = ["Open", "High", "Low", "Close"]


def candles(dates=120, seed=0, level=100.0):
    """A random walk with valid bars, on the given dates or on so many weekdays."""
    dates = pd.bdate_range("2021-01-04", periods=dates) if isinstance(dates, int) else dates
    random = np.random.default_rng(seed)
    close = level * np.exp(random.normal(0, 0.01, len(dates)).cumsum())
    open_ = np.r_[level, close[:-1]] * np.exp(random.normal(0, 0.002, len(dates)))
    high = np.maximum(open_, close) * random.uniform(1.002, 1.01, len(dates))
    low = np.minimum(open_, close) / random.uniform(1.002, 1.01, len(dates))
    frame = pd.DataFrame(np.round([open_, high, low, close], 2).T, columns=PRICES)
    frame.insert(0, "Date", dates)
    return frame.assign(Volume=random.integers(800_000, 1_200_000, len(dates)))


def with_split(frame, row, ratio):
    """The same bars as they would be quoted if the shares split at `row`."""
    frame = frame.astype({"Volume": float})
    frame.loc[row:, PRICES] /= ratio
    frame.loc[row:, "Volume"] *= ratio
    return frame


def days(times):
    return np.datetime_as_string(times, unit="D").tolist()


def minutes(times):
    return np.datetime_as_string(times, unit="m").tolist()


def assert_same_bars(actual, expected, count=None):
    for field in FIELDS:
        np.testing.assert_array_equal(getattr(actual, field)[:count], getattr(expected, field)[:count], field)
