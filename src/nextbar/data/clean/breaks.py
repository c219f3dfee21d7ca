"""Lone jumps that no split, payout or change of units explains. Each is judged from its own bar and earlier ones.

A real crash is heavily traded, or happens within its bar. A jump between two bars that traded as usual is a break
in the data. Any other may be either, so it is scored as it stands, but the models must not learn much from it.
"""

from dataclasses import replace
from enum import Enum, auto

import numpy as np

from nextbar.data.bars import Bars
from nextbar.data.clean.moves import IF_REAL, PAST, RECENT, UNDONE, times_usual
from nextbar.data.findings import Findings
from nextbar.data.history import History
from nextbar.data.vocabulary import GIVEN_SPLIT
from nextbar.support.arrays import Floats

_SMALLEST, _SMALLEST_BREAK = 0.25, 0.35  # in logs; in a panic, real gaps nearly that wide trade as usual
_TIMES_MEDIAN, _TIMES_LARGE = 20, 3  # of the past moves: their median, and their third largest
_BUSY, _FRANTIC = 2.5, 5  # times the usual volume or range
_LONGEST_PAUSE = 5  # times the recent gap between bars, after which any move may be real

_LEFT_OUT = "a jump between two bars that traded as usual (it is left out of the returns)"
_CAPPED = "a jump that may be a fault (it is scored in full, but models learn from it as from a small one)"


class _Jump(Enum):
    REAL = auto()
    BREAK = auto()
    UNCONFIRMED = auto()


def with_breaks(bars: Bars, history: History, findings: Findings) -> History:
    """Take the breaks out of the returns, and mark the jumps that may be breaks."""
    with np.errstate(all="ignore"):
        growth = np.append(1, history.close[1:] * history.adjustment[1:] / history.close[:-1])
        if not (jumps := _lone_jumps(bars, history, growth)):
            return history
    factors = np.ones(len(history))
    for row in (row for row, kind in jumps.items() if kind is _Jump.BREAK):
        factors[row] = 1 / _gap(history, growth, row)  # so the bar keeps its own move from the open
        detail = f"{growth[row] - 1:+.0%}"
        findings.add(bars.name, "adjusted", _LEFT_OUT, bars.time[[row]], detail=detail, advice=IF_REAL)
    unconfirmed = np.array([row for row, kind in jumps.items() if kind is _Jump.UNCONFIRMED], int)
    findings.add(bars.name, "kept", _CAPPED, bars.time[unconfirmed], routine=True)
    return replace(history.requoted(factors), unconfirmed_jumps=unconfirmed)


def _lone_jumps(bars: Bars, history: History, growth: Floats) -> dict[int, _Jump]:
    """By row: the moves that are far beyond all but two of those before them."""
    large = np.flatnonzero((growth > np.exp(_SMALLEST)) | (growth < np.exp(-_SMALLEST)))
    jumps: dict[int, _Jump] = {}
    for row in large[(large > RECENT) & (growth[large] > 0) & np.isfinite(growth[large])].tolist():
        move, earlier = np.log(growth[row]), range(max(1, row - PAST), row)
        last = next(reversed(jumps), 0)
        sound = [bar for bar in earlier if jumps.get(bar, _Jump.REAL) is _Jump.REAL]
        past = np.sort(np.abs(np.log(growth[sound])))
        # A price that mostly stands still, such as a policy rate, moves only by jumps, and has a median of zero.
        median = past[len(past) // 2]
        if GIVEN_SPLIT in bars.values and bars[GIVEN_SPLIT][row] > 0:
            jumps[row] = _Jump.REAL
        elif last in earlier and abs(move + np.log(growth[last])) < UNDONE * abs(move):
            jumps[row] = jumps[last]  # mending only one side of a bad tick would invent a lasting move
        elif abs(move) > _TIMES_MEDIAN * median > 0 and abs(move) > _TIMES_LARGE * past[-3:][0]:
            jumps[row] = _judge(history, growth, row)
    return jumps


def _judge(history: History, growth: Floats, row: int) -> _Jump:
    recent = slice(row - RECENT, row + 1)
    shares, high_low = history.volume[recent], np.log(history.high[recent] / history.low[recent])
    volume, ranges = times_usual(shares, RECENT), times_usual(high_low, RECENT)
    turnover = times_usual(shares * history.close[recent], RECENT)  # which a split leaves as it was
    within_bar = high_low[-1] > abs(np.log(growth[row])) / 2
    if (volume > _FRANTIC and turnover > _BUSY) or (within_bar and not volume < 1):
        return _Jump.REAL
    pause = times_usual(np.diff(history.time[recent]).astype(float), RECENT - 1)
    as_usual = volume <= _BUSY and ranges <= _BUSY and pause <= _LONGEST_PAUSE
    wide = abs(np.log(_gap(history, growth, row))) > _SMALLEST_BREAK
    return _Jump.BREAK if as_usual and wide else _Jump.UNCONFIRMED


def _gap(history: History, growth: Floats, row: int) -> float:
    """The open over the last close, or the whole growth if there is no open."""
    return growth[row] * (history.open[row] / history.close[row] if history.open[row] > 0 else 1)
