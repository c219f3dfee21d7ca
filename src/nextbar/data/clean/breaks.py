"""Lone jumps that no split, payout or change of units explains. Each is judged from its own bar and earlier ones.

A real crash is heavily traded, or happens within its bar. A jump between two bars that traded as usual is a break
in the data. Any other may be either, so it is scored as it stands, but the models must not learn much from it.
"""

from dataclasses import replace

import numpy as np

from nextbar.data.bars import Bars
from nextbar.data.findings import Findings
from nextbar.data.history import History
from nextbar.data.vocabulary import GIVEN_SPLIT
from nextbar.support.arrays import Floats, Integers

_SMALLEST, _SMALLEST_BREAK = 0.25, 0.35  # in logs; in a panic, real gaps nearly that wide trade as usual
_PAST, _FEWEST = 100, 20  # moves to compare with
_TIMES_MEDIAN, _TIMES_LARGE = 20, 3  # of those moves: their median, and their third largest
_RECENT = 20  # bars whose volume and range are the usual ones
_BUSY, _FRANTIC = 2.5, 5  # times the usual volume or range
_LONGEST_PAUSE = 5  # times the recent gap between bars, after which any move may be real


def with_breaks(bars: Bars, history: History, findings: Findings) -> History:
    """Take the breaks out of the returns, and mark the jumps that may be breaks."""
    rows, growth = _lone_jumps(history)
    if not len(rows):
        return history
    with np.errstate(all="ignore"):
        volume = _against_usual(history.volume, rows)
        turnover = _against_usual(history.volume * history.close, rows)  # which a split leaves as it was
        high_low = np.log(history.high / history.low)
        ranges, within_bar = _against_usual(high_low, rows), high_low[rows] > np.abs(np.log(growth)) / 2
        pause = _against_usual(np.diff(history.time.astype(float), prepend=np.nan), rows)
        gap = growth * history.open[rows] / history.close[rows]
        wide_gap = np.abs(np.log(gap)) > _SMALLEST_BREAK
    traded = ((volume > _FRANTIC) & (turnover > _BUSY)) | (within_bar & ~(volume < 1))
    real = traded | (bars[GIVEN_SPLIT][rows] > 0)
    broken = ~real & wide_gap & (np.maximum(volume, ranges) <= _BUSY) & (pause <= _LONGEST_PAUSE)

    factors, at = np.ones(len(history)), rows[broken]
    factors[at] = 1 / gap[broken]  # so the bar keeps its own move from the open
    reason = "a jump between two bars that traded as usual (it is left out of the returns)"
    advice = "If it was a real move, pass --split DATE:1."
    for row, size in zip(at, growth[broken], strict=True):
        findings.add(
            bars.name, "adjusted", reason, bars.time[[row]], detail=f"{size - 1:+.0%}", advice=advice
        )
    unconfirmed = rows[~real & ~broken]
    reason = (
        "a jump that may be a fault (it is scored in full, but the models learn from it as from a small one)"
    )
    findings.add(bars.name, "kept", reason, bars.time[unconfirmed], routine=True)
    return replace(history.requoted(factors), unconfirmed_jumps=unconfirmed)


def _lone_jumps(history: History) -> tuple[Integers, Floats]:
    """The bars whose move is far beyond all but two of those before it, and their gross returns."""
    with np.errstate(all="ignore"):
        growth = history.close[1:] * history.adjustment[1:] / history.close[:-1]
        large = np.flatnonzero((growth > np.exp(_SMALLEST)) | (growth < np.exp(-_SMALLEST)))
        lone = []
        for at in large[(large >= _FEWEST) & (growth[large] > 0) & np.isfinite(growth[large])]:
            past = np.sort(np.abs(np.log(growth[max(0, at - _PAST) : at])))
            size, median = abs(np.log(growth[at])), past[len(past) // 2]
            # A price that mostly stands still, such as a policy rate, moves only by jumps.
            if median > 0 and size > _TIMES_MEDIAN * median and size > _TIMES_LARGE * past[-3]:
                lone.append(at)
    return np.array(lone, int) + 1, growth[lone]


def _against_usual(values: Floats, rows: Integers) -> Floats:
    """Each row's value over the median of those just before it. NaN if either is unknown."""
    before = np.ma.masked_invalid(values[rows[:, None] - np.arange(1, _RECENT + 1)])
    return values[rows] / np.ma.median(before, axis=1).filled(np.nan)
