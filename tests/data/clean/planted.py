"""Vendors' faults in values, each planted at a random place and size. Each gives a sound and a faulty file."""

import numpy as np
from samples import bars

from data.samples import PRICES, with_split

QUOTES = [*PRICES, "Adj Close"]


def _sound(random, days):
    frame = bars(int(random.integers(1000)), days)
    return frame.assign(**{"Adj Close": frame["Close"]})


def _row(random, frame):
    return int(random.integers(len(frame) // 3, len(frame)))


def _rescaled(random, frame, rows, columns=QUOTES):
    faulty = frame.copy()
    faulty.loc[rows, columns] *= random.choice([100, 0.01, 1000, 0.001])
    return frame, faulty


def units_for_good(random, frame):
    return _rescaled(random, frame, frame.index >= _row(random, frame))


def units_for_a_few_bars(random, frame):
    first = _row(random, frame)
    return _rescaled(random, frame, frame.index[first : first + random.integers(1, 6)])


def units_back_and_forth(random, frame):
    rows = (random.random(len(frame)) < 0.2).cumsum() % 2 == 1
    return _rescaled(random, frame[["Date", "Close"]], rows, ["Close"])


def units_of_some_columns(random, frame):
    columns = list(random.choice(QUOTES, random.integers(1, 5), replace=False))
    return _rescaled(random, frame, random.random(len(frame)) < 0.05, columns)


def _split(random, frame):
    row, ratio = _row(random, frame), random.choice([1.5, 2, 3, 4, 10, 20, 1 / 2, 1 / 10])
    return with_split(frame, row, ratio), np.where(frame.index == row, ratio, 0)


def split_missed_by_the_adjusted_close(random, frame):
    faulty, listed = _split(random, frame)
    return frame, faulty.assign(**{"Adj Close": faulty["Close"], "Stock Splits": listed})


def split_counted_twice(random, frame):
    faulty, listed = _split(random, frame)
    twice = frame["Close"] ** 2 / faulty["Close"]
    return frame, faulty.assign(**{"Adj Close": twice, "Stock Splits": listed})


def split_only_in_the_returns(random, frame):
    faulty, _ = _split(random, frame)
    returns = frame["Close"].pct_change() * random.choice([1, 100])
    return frame[["Date", "Close"]], faulty[["Date", "Close"]].assign(Return=returns)


def _payout(random, frame):
    """The bars as quoted around a large payout, with the right adjusted close."""
    row, share = _row(random, frame), random.uniform(0.15, 0.6)
    paid = frame.assign(Dividends=np.where(frame.index == row, share * frame["Close"][row - 1], 0))
    paid.loc[row:, PRICES] *= 1 - share
    return paid


def payout_missed_by_the_adjusted_close(random, frame):
    paid = _payout(random, frame)
    return paid, paid.assign(**{"Adj Close": paid["Close"]})


def payout_with_no_adjusted_close(random, frame):
    paid = _payout(random, frame)
    return paid, paid.drop(columns="Adj Close")


def payout_counted_twice(random, frame):
    paid = _payout(random, frame)
    return paid, paid.assign(**{"Adj Close": paid["Adj Close"] ** 2 / paid["Close"]})


def payout_taken_from_adjusted_prices(random, frame):
    paid = _payout(random, frame)
    again = frame["Close"] ** 2 / paid["Close"]
    return frame, frame.assign(**{"Adj Close": again, "Dividends": paid["Dividends"]})


def adjusted_close_through_zero(random, frame):
    paid = _payout(random, frame).drop(columns="Dividends")
    subtracted = paid["Adj Close"] - paid["Adj Close"].quantile(random.uniform(0.05, 0.6))
    return paid, paid.assign(**{"Adj Close": subtracted})


FAULTS = [
    units_for_good,
    units_for_a_few_bars,
    units_back_and_forth,
    units_of_some_columns,
    split_missed_by_the_adjusted_close,
    split_counted_twice,
    split_only_in_the_returns,
    payout_missed_by_the_adjusted_close,
    payout_with_no_adjusted_close,
    payout_counted_twice,
    payout_taken_from_adjusted_prices,
    adjusted_close_through_zero,
]


def plant(fault, seed, days=300):
    random = np.random.default_rng(seed)
    return fault(random, _sound(random, days))
