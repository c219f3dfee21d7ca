"""The moves between quoted closes, against which each claim of a split, a payout or new units is checked."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nextbar.support.arrays import Array, Floats, Integers

Factors = tuple[Integers, Floats]  # some bars, and their adjustments

RECENT = 20  # bars to compare with
PAST = 100  # bars within which an earlier jump matters
UNDONE = 0.2  # of a jump, at most, that is left after one that undoes it
IF_REAL = "If it was a real move, pass --split DATE:1."
_LARGE, _GAP = 1.05, 1.3  # times the last close, either way


class Moves:
    def __init__(self, close: Floats) -> None:
        self.close = close
        self.growth = np.empty(len(close))  # each close over the last
        self.growth[:1] = np.nan
        np.divide(close[1:], close[:-1], out=self.growth[1:])

    @cached_property
    def large(self) -> Integers:
        """The bars at which another column may explain the move."""
        return self._beyond(_LARGE)

    @cached_property
    def gaps(self) -> Integers:
        """The few at which the move alone may show a split or a change of units."""
        return self._beyond(_GAP)

    def falls(self, rows: Integers) -> Floats:
        """The log of the adjustment that would leave each of these bars with no return."""
        return -np.log(self.growth[rows])

    def earlier(self, row: int) -> Integers:
        """The last bars before this one at which the price moved. A thinly traded one seldom does."""
        return self._moving[: self._moving.searchsorted(row)][-RECENT:]

    def usual(self, row: int) -> float:
        """The median size of those moves, in logs."""
        return median(np.abs(self.falls(self.earlier(row))))

    def _beyond(self, ratio: float) -> Integers:
        rows = np.flatnonzero((self.growth > ratio) | (self.growth < 1 / ratio))
        return rows[(self.close[rows] > 0) & (self.close[rows - 1] > 0)]

    @cached_property
    def _moving(self) -> Integers:
        return np.flatnonzero((self.growth != 1) & (self.growth > 0))


def times_usual(values: Floats, row: int) -> float:
    """A bar's value over the median of those before it. NaN if either is unknown."""
    earlier = values[max(row - RECENT, 0) : row]
    usual = median(earlier[earlier > 0])
    return float(values[row] / usual) if usual and values[row] > 0 else np.nan


def trailing_sum(values: Array, bars: int) -> NDArray[np.int32]:
    totals = np.cumsum(values, dtype=np.int32)
    totals[bars:] -= totals[:-bars].copy()
    return totals


def median(values: Floats) -> float:
    """Of the known values, or zero if there is none."""
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else 0.0
