"""Splits and dividends, as an adjustment to each bar's return. Earlier levels are never rewritten."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from nextbar.data.bars import Bars
from nextbar.data.findings import Findings
from nextbar.data.history import History
from nextbar.data.vocabulary import GIVEN_SPLIT
from nextbar.errors import InputError

Floats = NDArray[np.float64]
_FORWARD = np.array([1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 20, 25, 30, 35, 40, 50, 100])
_RATIOS = np.concatenate([_FORWARD, 1 / _FORWARD])
_GAP_TOLERANCE = 0.055
_CLOSE_TOLERANCE = 0.15
_ORDINARY = 3  # times the recent range or turnover, at most
_RECENT, _FEWEST = 20, 5  # days to compare with
_LONGEST_HALT = np.timedelta64(10, "D")
_SIZEABLE = np.log(1.25)
_GIVEN = re.compile(
    r"(?:(?P<series>.+):)?(?P<date>\d{4}-\d\d-\d\d):(?P<new>\d*\.?\d+)(?:(?:[:/]|-for-)(?P<old>\d*\.?\d+))?"
)


@dataclass(frozen=True)
class Split:
    series: str | None
    day: np.datetime64
    ratio: float  # new shares for each old one


def parse_split(text: str) -> Split:
    try:
        match = _GIVEN.fullmatch(text.strip())
        if match and (ratio := float(match["new"]) / float(match["old"] or 1)) > 0:
            return Split(match["series"], np.datetime64(match["date"], "us"), ratio)
    except (ValueError, ZeroDivisionError):
        pass
    raise InputError(f"--split cannot be {text!r}.\nWrite 2020-08-31:4 for four new shares for each old one.")


def with_given_split(bars: Bars, split: Split) -> Bars:
    """Record a split at the first bar on or after its date."""
    given = bars[GIVEN_SPLIT].copy()
    given[bars.time.searchsorted(split.day)] = split.ratio
    return replace(bars, values=bars.values | {GIVEN_SPLIT: given})


def adjustment(bars: Bars, history: History, findings: Findings) -> Floats:
    """At each bar trust --split, else the adjusted close, else a split column, else the bars' own look."""
    with np.errstate(all="ignore"):
        # In logs, and above zero for a fall.
        fall = np.append(np.nan, np.log(history.close[:-1] / history.close[1:]))
        gap = np.append(np.nan, np.log(history.close[:-1] / history.open[1:]))
        gap = np.where(np.isfinite(gap), gap, fall)
        factors = np.full(len(bars), np.nan)

        def fill(opinion: Floats, reason: str, smallest: float = 0, advice: str = "") -> None:
            """Take an opinion wherever it has one and the better sources had none."""
            fresh = np.flatnonzero(np.isnan(factors) & np.isfinite(opinion))
            factors[fresh] = opinion[fresh]
            for at in fresh[np.abs(np.log(factors[fresh])) > smallest]:
                detail = _written(factors[at])
                findings.add(bars.name, "adjusted", reason, bars.time[[at]], detail=detail, advice=advice)

        if GIVEN_SPLIT in bars.values:
            fill(_given(bars, gap, findings), "a split given by --split")
        if "adj_close" in bars.values:
            fill(_implied(bars), "a split or payout that the adjusted close shows", _SIZEABLE)
        if "split" in bars.values:
            fill(_listed(bars["split"], gap), "a split that the file lists")
        advice = "If it was a real move, pass --split DATE:1."
        fill(_recognised(history, gap, fall), "what looks like a split", advice=advice)
    return np.where(np.isnan(factors), 1.0, factors)


def _given(bars: Bars, gap: Floats, findings: Findings) -> Floats:
    size = np.log(bars[GIVEN_SPLIT])
    unseen = (np.abs(size) > _SIZEABLE) & (np.abs(gap) < np.abs(gap - size))
    advice = "They may be adjusted already, or the date may be wrong."
    findings.add(bars.name, "kept", "a --split that the prices do not show", bars.time[unseen], advice=advice)
    return np.where(unseen | ~np.isfinite(size), np.nan, bars[GIVEN_SPLIT])


def _implied(bars: Bars) -> Floats:
    """Only the change between bars counts, since vendors rescale the whole column at each payout."""
    scale = bars["adj_close"] / bars["close"]
    scale = np.where(np.isfinite(scale) & (scale > 0), scale, np.nan)
    return np.append(np.nan, scale[1:] / scale[:-1])


def _listed(ratios: Floats, gap: Floats) -> Floats:
    """Some vendors list splits beside prices that they have adjusted, and some invert the ratio."""
    factors = np.where(np.isnan(ratios), np.nan, 1.0)
    for at in np.flatnonzero((ratios > 0) & (ratios != 1) & np.isfinite(gap)):
        choices = np.array([1, ratios[at], 1 / ratios[at]][: 3 if abs(np.log(ratios[at])) > _SIZEABLE else 2])
        factors[at] = choices[np.abs(np.log(choices) - gap[at]).argmin()]
    return factors


def _recognised(history: History, gap: Floats, fall: Floats) -> Floats:
    """Gaps of a simple ratio on an otherwise ordinary day. A crash is wide and heavily traded."""
    factors = np.full(len(history), np.nan)
    candidates = np.flatnonzero((np.abs(gap) > np.log(_FORWARD[0]) - _GAP_TOLERANCE) & (history.volume > 0))
    if not len(candidates):
        return factors
    days = history.time.astype("datetime64[D]")
    opening = np.flatnonzero(np.append(True, days[1:] != days[:-1]))  # each day's first bar
    turnover, ranges = history.volume * history.close, np.log(history.high / history.low)
    for at in np.intersect1d(candidates, opening):
        ratio = _RATIOS[np.abs(np.log(_RATIOS) - gap[at]).argmin()]
        size, recent = np.log(ratio), opening[: opening.searchsorted(at)][-_RECENT:]
        simple = abs(gap[at] - size) <= _GAP_TOLERANCE and days[at] - days[at - 1] <= _LONGEST_HALT
        confirmed = abs(fall[at] - size) <= min(_CLOSE_TOLERANCE, abs(size) / 4)
        traded_as_usual = 1 / _ORDINARY <= turnover[at] / _usual(turnover[recent]) <= _ORDINARY
        if np.isfinite(ranges[at]):
            calm = ranges[at] <= _ORDINARY * _usual(ranges[recent])
        else:  # with no range to go by, the gap must be far beyond the usual move
            calm = abs(size) > max(0.5, 15 * _usual(np.abs(fall[recent])))
        if simple and confirmed and traded_as_usual and calm:
            factors[at] = ratio
    return factors


def _usual(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) >= _FEWEST else np.nan


def _written(ratio: float) -> str:
    simple = Fraction(ratio).limit_denominator(10 if ratio > 1 else 100)
    exact = abs(float(simple) / ratio - 1) < 1e-3
    return f"{simple.numerator}:{simple.denominator}" if exact else f"{ratio:.3g}:1"
