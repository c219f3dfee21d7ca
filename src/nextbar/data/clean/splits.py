"""Splits and dividends, as an adjustment to each bar's return. Earlier levels are never rewritten."""

from fractions import Fraction

import numpy as np

from nextbar.data.bars import Bars
from nextbar.data.findings import Findings
from nextbar.data.history import History
from nextbar.data.vocabulary import GIVEN_SPLIT
from nextbar.support.arrays import Floats, Integers

Factors = tuple[Integers, Floats]  # the bars that a source covers, and their adjustments

_FORWARD = np.array([1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 20, 25, 30, 35, 40, 50, 100])
_RATIOS = np.concatenate([_FORWARD, 1 / _FORWARD])  # of the usual splits and reverse splits
_GAP_TOLERANCE = 0.055  # between the logs of a ratio and of the opening gap
_CLOSE_TOLERANCE = 0.15  # likewise for the move from close to close
_ORDINARY = 3  # times the recent range or turnover, at most
_RECENT, _FEWEST = 20, 5  # days to compare with
_LONGEST_HALT = np.timedelta64(10, "D")  # after a longer one, any gap may be real
_SIZEABLE = np.log(1.25)  # a smaller ratio cannot be told from an ordinary move


def adjustment(bars: Bars, history: History, findings: Findings) -> Floats:
    """At each bar trust --split, else the adjusted close, else a split column, else the prices."""
    factors, settled = np.ones(len(bars)), np.zeros(len(bars), bool)

    def accept(source: Factors, reason: str, smallest: float = 0, advice: str = "") -> None:
        rows, ratios = source
        unsettled = ~settled[rows]
        rows, ratios = rows[unsettled], ratios[unsettled]
        factors[rows], settled[rows] = ratios, True
        for at in rows[np.abs(np.log(ratios)) > smallest]:
            detail = _as_ratio(factors[at])
            findings.add(bars.name, "adjusted", reason, bars.time[[at]], detail=detail, advice=advice)

    with np.errstate(all="ignore"):
        if GIVEN_SPLIT in bars.values:
            accept(_given(bars[GIVEN_SPLIT], history, findings), "a split given by --split")
        if "adj_close" in bars.values:
            accept(_implied(bars), "a split or payout that the adjusted close shows", _SIZEABLE)
        if "split" in bars.values:
            accept(_listed(bars["split"], history), "a split that the file lists")
        advice = "If it was a real move, pass --split DATE:1."
        accept(_detected(history), "what looks like a split", advice=advice)
    return factors


def _gaps(history: History, rows: Integers) -> Floats:
    """The log of the last close over the open, or over the close where there is no open."""
    first_price = np.where(history.open[rows] > 0, history.open[rows], history.close[rows])
    return np.log(history.close[rows - 1] / first_price)


def _given(ratios: Floats, history: History, findings: Findings) -> Factors:
    rows = np.flatnonzero(ratios[1:] > 0) + 1
    size, gap = np.log(ratios[rows]), _gaps(history, rows)
    unseen = (np.abs(size) > _SIZEABLE) & (np.abs(gap) < np.abs(gap - size))
    advice = "They may be adjusted already, or the date may be wrong."
    times = history.time[rows[unseen]]
    findings.add(history.name, "kept", "a --split that the prices do not show", times, advice=advice)
    return rows[~unseen], ratios[rows[~unseen]]


def _implied(bars: Bars) -> Factors:
    """Only the change between bars counts, since vendors rescale the whole column at each payout."""
    scale = bars["adj_close"] / bars["close"]
    change = scale[1:] / scale[:-1]
    known = np.flatnonzero((scale[1:] > 0) & (change > 0) & np.isfinite(change))
    return known + 1, change[known]


def _listed(ratios: Floats, history: History) -> Factors:
    """Some vendors list splits beside prices that they have adjusted, and some invert the ratio."""
    rows = np.flatnonzero(np.isfinite(ratios[1:])) + 1
    factors = np.ones(len(rows))
    for at in np.flatnonzero((ratios[rows] > 0) & (ratios[rows] != 1)):
        ratio = ratios[rows[at]]
        choices = np.array([1, ratio, 1 / ratio] if abs(np.log(ratio)) > _SIZEABLE else [1, ratio])
        factors[at] = choices[np.abs(np.log(choices) - _gaps(history, rows[[at]])).argmin()]
    return rows, factors


def _detected(history: History) -> Factors:
    """Gaps of a simple ratio on an otherwise ordinary day. A crash is wide and heavily traded."""
    fall = history.close[:-1] / history.close[1:]
    rows = np.flatnonzero(((fall > 1.3) | (fall < 1 / 1.3)) & (history.volume[1:] > 0)) + 1
    gaps = _gaps(history, rows)
    ratios = _RATIOS[np.abs(np.log(_RATIOS) - gaps[:, None]).argmin(axis=1)]
    sizes = np.log(ratios)
    found = np.abs(gaps - sizes) <= _GAP_TOLERANCE
    found &= np.abs(np.log(fall[rows - 1]) - sizes) <= np.minimum(_CLOSE_TOLERANCE, np.abs(sizes) / 4)
    if found.any():
        days = history.time.astype("datetime64[D]")
        opening = np.flatnonzero(days[1:] != days[:-1]) + 1  # each day's first bar
        found &= np.isin(rows, opening) & (days[rows] - days[rows - 1] <= _LONGEST_HALT)
        for at in np.flatnonzero(found):
            recent = opening[: opening.searchsorted(rows[at], "right")][-_RECENT - 1 :]
            found[at] = _is_ordinary(history, recent, sizes[at])
    return rows[found], ratios[found]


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
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) >= _FEWEST else np.nan


def _as_ratio(ratio: float) -> str:
    simple = Fraction(ratio).limit_denominator(10 if ratio > 1 else 100)
    exact = abs(float(simple) / ratio - 1) < 1e-3
    return f"{simple.numerator}:{simple.denominator}" if exact else f"{ratio:.3g}:1"
