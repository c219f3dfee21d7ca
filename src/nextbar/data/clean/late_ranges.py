"""Bars whose high and low cover the period after their close, as Yahoo's daily exchange rates do.

Such a bar's close is really its first price, so its range gives the next close away. Each bar is judged
from itself and earlier ones, since a vendor may change its ways in mid-file.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextbar.data.bars import Bars
from nextbar.data.findings import Findings
from nextbar.data.history import History

_SMALL_BODY = 0.15  # of the range; one ordinary bar in six has less
_RECENT, _MOSTLY = 10, 8  # bars
_LONG_RUN, _CLEARLY = 250, 3.0  # bars, and standard errors


def with_ranges_on_time(history: History, findings: Findings) -> History:
    """Give each late range to the next bar, which is the one that it describes."""
    rows = np.flatnonzero(_is_late(history))
    if not len(rows):
        return history
    before, close = history.close[rows - 1] / history.adjustment[rows], history.close[rows]
    values = {
        "open": before,
        "high": np.maximum(history.high[rows - 1] / history.adjustment[rows], np.maximum(before, close)),
        "low": np.minimum(history.low[rows - 1] / history.adjustment[rows], np.minimum(before, close)),
        "volume": history.volume[rows - 1],
    }
    moved = {name: getattr(history, name).copy() for name in values}
    for name, column in moved.items():
        column[rows] = values[name]
    reason = "a high and low that cover the time after the close (they are used for the next bar)"
    findings.add(
        history.name, "adjusted", reason, history.time[rows], routine=len(rows) < 0.02 * len(history)
    )
    others = {name: moved.get(name, column) for name, column in history.others.items()}
    return replace(history, others=others, **moved)


def opens_on_time(bars: Bars, findings: Findings) -> NDArray[np.float64]:
    """The opens, each moved to the next bar while they clearly lie in its range more often than in their own."""
    opens, high, low = bars["open"], bars["high"], bars["low"]
    misses_own = (opens[:-1] > high[:-1]) | (opens[:-1] < low[:-1])
    if misses_own.sum() <= _CLEARLY**2:
        return opens.copy()
    misses_next = (opens[:-1] > high[1:]) | (opens[:-1] < low[1:])
    late = np.append(False, _clearly_positive(misses_own.view(np.int8) - misses_next.view(np.int8)))
    findings.add(bars.name, "adjusted", "the next bar's open (it is used for that bar)", bars.time[late])
    return np.where(late, np.roll(opens, 1), opens)


def _is_late(history: History) -> NDArray[np.bool_]:
    close, high, low = history.close, history.high, history.low
    # An ordinary range holds the close before it more often than the close after it.
    holds_next = (low[:-1] <= close[1:]) & (close[1:] <= high[:-1])
    holds_last = (low[1:] <= close[:-1]) & (close[:-1] <= high[1:])
    ranged = ~np.isnan(high)
    votes = (holds_next.view(np.int8) - holds_last.view(np.int8)) * (ranged[1:] & ranged[:-1])
    # A close that keeps repeating the open shows it far sooner, where the file has opens.
    repeats = np.abs(close - history.open) < _SMALL_BODY * (high - low)
    quickly = _trailing_sum(repeats[1:], _RECENT) >= _MOSTLY
    if not quickly.any() and _trailing_sum(votes, _LONG_RUN).max(initial=0) <= _CLEARLY**2:
        return np.zeros(len(history), bool)
    # A thinly traded stock also opens and closes at one price, but then that price seldom changes.
    moves = np.abs(np.diff(close)) > 2 * np.abs(close - history.open)[1:]
    return np.append(False, _clearly_positive(votes) | (quickly & (_trailing_sum(moves, _RECENT) >= _MOSTLY)))


def _clearly_positive(votes: NDArray[Any]) -> NDArray[np.bool_]:
    return _trailing_sum(votes, _LONG_RUN) > _CLEARLY * np.sqrt(_trailing_sum(np.abs(votes), _LONG_RUN))


def _trailing_sum(values: NDArray[Any], bars: int) -> NDArray[np.int32]:
    totals = np.cumsum(values, dtype=np.int32)
    totals[bars:] -= totals[:-bars].copy()
    return totals
