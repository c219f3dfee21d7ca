"""Merge runs of rows into one bar each, every column in the way that its meaning asks."""

import re
from dataclasses import replace

import numpy as np

from nextbar.data.bars import Bars
from nextbar.data.vocabulary import GIVEN_SPLIT, PAYOUTS
from nextbar.support.arrays import Floats, Integers

# These match the tidy table's names. Any other column is a level, whose last value stands.
_FLOW = re.compile(r"vol|(\w+_)?(volume|turnover|trades|tradecount|transactions|quantity|qty|amount)(_\w+)?")
_AVERAGE = re.compile(r"(^|_)(pct|ratio|avg|average|weighted|[se]?ma)(_|\d|$)")
_CHANGE = re.compile(r"(\w+_)?(returns?|(dly|mth)?retx?|change|chg|var|prev|previous)(_\w+)?")


def aggregate(bars: Bars, starts: Integers) -> Bars:
    """One bar for the rows from each of `starts` to the next, at the time of the first."""
    values = {name: _merged(name, column, starts) for name, column in bars.values.items()}
    return replace(bars.take(starts), values=values)


def is_change(name: str) -> bool:
    """Whether a column compares each row with the one before, and so says nothing of a longer bar."""
    return bool(_CHANGE.fullmatch(name))


def _merged(name: str, column: Floats, starts: Integers) -> Floats:
    ends = np.append(starts[1:], len(column)) - 1
    if name == "open":
        return column[starts]
    if name in ("high", "low"):
        return (np.fmax if name == "high" else np.fmin).reduceat(column, starts)
    if name == "adj_close":  # it must be of the same row as the close
        return column[ends]
    if is_change(name):
        return np.where(starts == ends, column[ends], np.nan)
    latest = np.maximum.reduceat(np.where(np.isnan(column), -1, np.arange(len(column))), starts)
    last = np.where(latest >= 0, column[latest], np.nan)
    if name in ("split", GIVEN_SPLIT):  # vendors write 0, 1 or nothing for no split
        product = np.multiply.reduceat(np.where(column > 0, column, 1), starts)
        return np.where(product != 1, product, last)
    if PAYOUTS.fullmatch(name) or (_FLOW.fullmatch(name) and not _AVERAGE.search(name)):
        return np.where(latest >= 0, np.add.reduceat(np.nan_to_num(column), starts), np.nan)
    return last
