"""Splits that the user gives, that the file lists, or that the bars themselves show."""

import numpy as np

from nextbar.data.clean.moves import RECENT, Factors, Moves, median
from nextbar.data.findings import Findings
from nextbar.data.history import History
from nextbar.support.arrays import Floats, Integers

SIZEABLE = np.log(1.25)  # a smaller ratio cannot be told from an ordinary move

_FORWARD = np.array([1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 20, 25, 30, 35, 40, 50, 100])
_RATIOS = np.concatenate([_FORWARD, 1 / _FORWARD])  # of the usual splits and reverse splits
_GAP_TOLERANCE = 0.055  # between the logs of a ratio and of the opening gap
_CLOSE_TOLERANCE = 0.15  # likewise for the move from close to close
_ORDINARY = 3  # times the recent range or turnover, at most
_FEWEST = 5  # days to compare with
_FEWEST_TICKS, _FEWEST_MOVES = 2.5, 5  # that a split must span: smallest price steps, and usual moves
_LONGEST_HALT = np.timedelta64(10, "D")  # after a longer one, any gap may be real


def _gaps(history: History, rows: Integers) -> Floats:
    """The log of the last close over the open, or over the close where there is no open."""
    first_price = np.where(history.open[rows] > 0, history.open[rows], history.close[rows])
    return np.log(history.close[rows - 1] / first_price)


def given_splits(ratios: Floats, history: History, findings: Findings) -> Factors:
    rows = np.flatnonzero(ratios[1:] > 0) + 1
    size, gap = np.log(ratios[rows]), _gaps(history, rows)
    unseen = (np.abs(size) > SIZEABLE) & (np.abs(gap) < np.abs(gap - size))
    advice = "They may be adjusted already, or the date may be wrong."
    times = history.time[rows[unseen]]
    findings.add(history.name, "kept", "a --split that the prices do not show", times, advice=advice)
    return rows[~unseen], ratios[rows[~unseen]]


def listed_splits(ratios: Floats, history: History) -> Factors:
    """Some vendors list splits beside prices that they have adjusted, and some invert the ratio."""
    rows = np.flatnonzero(np.isfinite(ratios[1:])) + 1
    factors = np.ones(len(rows))
    for at in np.flatnonzero((ratios[rows] > 0) & (ratios[rows] != 1)):
        ratio = ratios[rows[at]]
        choices = np.array([1, ratio, 1 / ratio] if abs(np.log(ratio)) > SIZEABLE else [1, ratio])
        factors[at] = choices[np.abs(np.log(choices) - _gaps(history, rows[[at]])).argmin()]
    return rows, factors


def detected_splits(history: History, moves: Moves) -> Factors:
    """Gaps of a simple ratio on an otherwise ordinary day. A crash is wide and heavily traded."""
    rows = moves.gaps[history.volume[moves.gaps] > 0]
    gaps = _gaps(history, rows)
    ratios = _RATIOS[np.abs(np.log(_RATIOS) - gaps[:, None]).argmin(axis=1)]
    sizes = np.log(ratios)
    found = np.abs(gaps - sizes) <= _GAP_TOLERANCE
    found &= np.abs(moves.falls(rows) - sizes) <= np.minimum(_CLOSE_TOLERANCE, np.abs(sizes) / 4)
    if found.any():
        days = history.time.astype("datetime64[D]")
        opening = np.flatnonzero(days[1:] != days[:-1]) + 1  # each day's first bar
        found &= np.isin(rows, opening) & (days[rows] - days[rows - 1] <= _LONGEST_HALT)
        for at in np.flatnonzero(found):
            recent = opening[: opening.searchsorted(rows[at], "right")][-RECENT - 1 :]
            found[at] = _is_ordinary(history, recent, sizes[at]) and _stands_out(moves, rows[at])
    return rows[found], ratios[found]


def _stands_out(moves: Moves, row: int) -> bool:
    """A penny stock halves or doubles with a single tick."""
    earlier, close = moves.earlier(row), moves.close
    tick = np.abs(close[earlier] - close[earlier - 1]).min(initial=np.inf)
    beyond_ticks = abs(close[row] - close[row - 1]) > _FEWEST_TICKS * tick
    return bool(beyond_ticks and abs(np.log(moves.growth[row])) > _FEWEST_MOVES * moves.usual(row))


def _is_ordinary(history: History, rows: Integers, size: float) -> bool:
    """Whether the last of these bars has about the turnover and range of the others."""
    turnover = history.volume[rows] * history.close[rows]
    ranges = np.log(history.high[rows] / history.low[rows])
    if not 1 / _ORDINARY <= turnover[-1] / _median(turnover[:-1]) <= _ORDINARY:
        return False
    if np.isfinite(ranges[-1]):
        return bool(ranges[-1] <= _ORDINARY * _median(ranges[:-1]))
    # With no range to go by, the gap must be far beyond the usual move.
    return abs(size) > max(0.5, 15 * _median(np.abs(_gaps(history, rows[:-1]))))


def _median(values: Floats) -> float:
    return median(values) if np.isfinite(values).sum() >= _FEWEST else np.nan
