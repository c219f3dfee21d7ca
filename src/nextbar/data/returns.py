"""Series that hold returns in place of prices. They are compounded into an index."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nextbar.data.bars import Bars
from nextbar.data.findings import Findings, some
from nextbar.data.vocabulary import RETURNS, fold

_FEWEST, _FIRST = 12, 250  # values; only the first decide, so that later ones change nothing
_LEAST_SHARE = 0.15  # of each sign
_WILDEST = 2.0  # a year's volatility; returns that would exceed it as fractions are in per cent
_YEAR = np.timedelta64(31_557_600, "s")
_WORDS = {
    "fraction": "returns",
    "percent": "returns in per cent",
    "log": "log returns",
    "gross": "gross returns",
}


def compounded(series: list[Bars], given: str | None, findings: Findings, remarks: list[str]) -> list[Bars]:
    """`given` is --returns, which overrides what the values look like."""
    kinds = [given or _kind(bars) for bars in series]
    for kind, words in _WORDS.items():
        if names := [bars.name for bars, own in zip(series, kinds, strict=True) if own == kind]:
            remarks.insert(0, f"Read {some(names)} as {words}, compounded from 100. --returns changes that.")
    return [
        bars if kind == "no" else _index(bars, kind, findings)
        for bars, kind in zip(series, kinds, strict=True)
    ]


def _kind(bars: Bars) -> str:
    values = bars["close"][:_FIRST]
    if len(values) < _FEWEST or "high" in bars.values:
        return "no"
    heading = fold(bars.mapping.get("close", ""))
    named = bool(RETURNS.search(heading)) and values.any()
    if named and _are_returns(values - 1) and values.min() > 0.5:
        return "gross"
    # A total return index is named so too, but is far from zero.
    if not _are_returns(values) and not (named and values.min() < 0.5):
        return "no"
    bars_a_year = (len(values) - 1) * _YEAR / (bars.time[len(values) - 1] - bars.time[0])
    spread = 1.5 * np.median(np.abs(values[values != 0]))  # like a standard deviation, but robust
    if spread * np.sqrt(bars_a_year) > _WILDEST or "%" in bars.mapping.get("close", ""):
        return "percent"
    return "log" if "log" in heading else "fraction"


def _are_returns(values: NDArray[np.float64]) -> bool:
    """They straddle zero, and unlike a spread or a real rate, each is no nearer the last than the middle."""
    moving = values[values != 0]
    if len(moving) < _FEWEST or not _LEAST_SHARE <= np.mean(moving < 0) <= 1 - _LEAST_SHARE:
        return False
    return bool(np.abs(np.diff(moving)).mean() > np.abs(moving - np.median(moving)).mean())


def _index(bars: Bars, kind: str, findings: Findings) -> Bars:
    values = bars["close"]
    with np.errstate(over="ignore"):
        growth = {
            "fraction": 1 + values,
            "percent": 1 + values / 100,
            "gross": values,
            "log": np.exp(values),
        }[kind]
    codes = growth <= 0.01  # research files write -99 or -99.99 for no value
    findings.add(bars.name, "dropped", "a code in place of a return", bars.time[codes])
    kept = bars.without(codes)
    # An adjusted close or a split would count twice what the returns already hold.
    others = {name: column for name, column in kept.values.items() if name not in ("adj_close", "split")}
    return replace(kept, values=others | {"close": 100 * np.cumprod(growth[~codes])})
