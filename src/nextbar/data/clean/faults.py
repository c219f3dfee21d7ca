"""Faults within a series: values that cannot be trusted, and oddities that a user should know of."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nextbar.data.bars import Bars
from nextbar.data.calendars.frequency import Frequency
from nextbar.data.clean.late_ranges import opens_on_time, with_ranges_on_time
from nextbar.data.clean.splits import adjustment
from nextbar.data.findings import Findings
from nextbar.data.history import History

_ROUNDING = 1e-6
_STALE_RUN = 10  # bars
_SMALLEST_JUMP, _NOTABLE_JUMP = 0.08, 0.15
_JUMP_TIMES_USUAL = 12
_AROUND = 20  # bars to compare with


def trusted_history(bars: Bars, findings: Findings) -> History:
    """Blank what each bar, taken by itself, shows to be wrong."""
    close, high, low, volume = (bars[name].copy() for name in ("close", "high", "low", "volume"))
    open_ = opens_on_time(bars, findings)
    for price in (open_, high, low):
        price[(price == 0) & (close > 0)] = np.nan  # vendors write 0 for a price that they lack
    outside = (open_ > high) | (close > high) | (open_ < low) | (close < low)
    at = np.flatnonzero(outside)
    excess = np.fmax(np.fmax(open_[at], close[at]) - high[at], low[at] - np.fmin(open_[at], close[at]))
    outside[at] = excess > _ROUNDING * np.abs(close[at])
    flat = (high == low) & ~outside
    no_volume = volume <= 0
    for wrong, reason in (
        (flat, "no range (open, high and low are not used)"),
        (outside, "an open or close outside its range (open, high and low are not used)"),
        (no_volume, "zero volume (it is not used)"),
    ):
        findings.add(bars.name, "ignored", reason, bars.time[wrong], routine=True)
    for price in (open_, high, low):
        price[flat | outside] = np.nan
    volume[no_volume] = np.nan
    history = History(bars.name, bars.time, close, open_, high, low, volume, np.ones(0), bars.values)
    return with_ranges_on_time(replace(history, adjustment=adjustment(bars, history, findings)), findings)


def report_oddities(bars: Bars, history: History, frequency: Frequency, findings: Findings) -> None:
    """These change nothing, so they may look at the bars on both sides."""
    name, time, close = bars.name, bars.time, history.close
    findings.add(name, "kept", "a zero or negative price", time[close <= 0])
    for at, move in _lone_jumps(history):
        advice = "For a split, pass --split DATE:RATIO." if abs(move) > 0.3 else ""
        detail, routine = f"{move:+.0%}", abs(move) < _NOTABLE_JUMP
        findings.add(name, "kept", "a lone jump", time[[at]], detail=detail, advice=advice, routine=routine)
    same = np.concatenate([[False], close[1:] == close[:-1], [False]])
    runs = np.flatnonzero(same[1:] != same[:-1]).reshape(-1, 2)
    for first, last in runs[runs[:, 1] - runs[:, 0] + 1 >= _STALE_RUN]:
        reason, detail = "the start of a run of identical closes", f"{last - first + 1} bars"
        findings.add(name, "kept", reason, time[[first]], detail=detail, routine=True)
    if frequency.unit != "irregular":
        long_gap = np.diff(time) > max(np.timedelta64(12, "D"), 1.8 * frequency.step)
        findings.add(name, "kept", "a long gap just before", time[1:][long_gap])
    for field, values in bars.values.items():
        if np.isnan(values[0]) and "split" not in field and (first := np.isfinite(values).argmax()):
            findings.add(name, "kept", f"the first value of {field}", time[[first]], routine=True)
    if _ends_unfinished(history, frequency):
        advice = "To forecast from the bar before, pass --until."
        findings.add(name, "kept", "signs of being unfinished", time[-1:], advice=advice)


def _lone_jumps(history: History) -> list[tuple[int, float]]:
    """Moves far beyond those around them. A bad tick's way back does not count as company."""
    if len(history) <= _AROUND:
        return []
    with np.errstate(all="ignore"):
        growth = history.close[1:] * history.adjustment[1:] / history.close[:-1]
        if growth.max() < 1 + _SMALLEST_JUMP and growth.min() > 1 - _SMALLEST_JUMP:
            return []
        size: NDArray[np.float64] = np.nan_to_num(np.abs(np.log(growth)), posinf=0, copy=False)
    large = np.flatnonzero(size > max(_SMALLEST_JUMP, 5 * np.median(size[:: len(size) // 5000 + 1])))
    offsets = np.r_[-_AROUND:-1, 2 : _AROUND + 1]
    around = size[(large[:, None] + offsets) % len(size)]
    usual = np.median(around, axis=1)
    lone = (size[large] > _JUMP_TIMES_USUAL * usual) & (size[large] > 2.5 * np.sort(around, axis=1)[:, -3])
    # A policy rate moves only in steps.
    lone &= (usual > 0) | (size[large] > 1.5)
    return [(int(at) + 1, float(growth[at] - 1)) for at in large[lone]]


def _ends_unfinished(history: History, frequency: Frequency) -> bool:
    if len(history) < _AROUND or frequency.unit == "irregular":
        return False
    last, volume = history.time[-1], history.volume[-_AROUND:]
    still_open = last <= np.datetime64("now") < last + frequency.step
    too_soon = frequency.unit != "intraday" and last - history.time[-2] < 0.7 * frequency.step
    return bool(still_open or too_soon or volume[-1] < 0.5 * volume[:-1].min())
