"""Series that hold returns in place of prices. They are compounded into an index."""

from dataclasses import replace

import numpy as np

from nextbar.data.bars import Bars
from nextbar.data.findings import Findings
from nextbar.data.vocabulary import RETURNS, fold
from nextbar.support.arrays import Floats
from nextbar.support.errors import InputError
from nextbar.support.phrases import some

_FEWEST, _FIRST = 12, 250  # values; only the first decide, so that later ones change nothing
_LEAST_SHARE = 0.15  # of each sign
_MAX_VOLATILITY = 2.0  # a year's; returns that would exceed it as fractions are in per cent
_MIN_VOLATILITY = 0.05  # a year's; calmer values around 1 are a pegged price
_WHITE_NOISE = 1.3  # its changes are 1.41 times as large as its distances from the middle
_YEAR = np.timedelta64(31_557_600, "s")
_WORDS = {
    "fraction": "returns",
    "percent": "returns in per cent",
    "log": "log returns",
    "gross": "gross returns",
}


def compounded(series: list[Bars], given: str | None, findings: Findings, remarks: list[str]) -> list[Bars]:
    """`given` is --returns, which overrides what the values look like."""
    kinds = {bars.name: given or _kind(bars) for bars in series}
    for kind, words in _WORDS.items():
        if names := [name for name in kinds if kinds[name] == kind]:
            remarks.insert(0, f"Read {some(names)} as {words}, compounded from 100. --returns changes that.")
    return [bars if kinds[bars.name] == "no" else _index(bars, kinds[bars.name], findings) for bars in series]


def _kind(bars: Bars) -> str:
    values = bars["close"][:_FIRST]
    if len(values) < _FEWEST or "high" in bars.values:
        return "no"
    heading = bars.mapping.get("close", "")
    bars_a_year = (len(values) - 1) * _YEAR / (bars.time[len(values) - 1] - bars.time[0])

    def volatility(returns: Floats) -> float:
        return 1.5 * np.median(np.abs(returns[returns != 0])) * np.sqrt(bars_a_year)

    if values.min() > 0.5:
        # A pegged price also stays near one, but more closely, and its ups and downs last.
        named = RETURNS.search(fold(heading))
        gross = _are_returns(values - 1, 1 if named else _WHITE_NOISE)
        return "gross" if gross and (named or volatility(values - 1) > _MIN_VOLATILITY) else "no"
    if not _are_returns(values, 1) or np.mean(values <= -99) > 0.1:  # such as a profit in money
        return "no"
    if volatility(values) > _MAX_VOLATILITY or "%" in heading:
        return "percent"
    return "log" if "log" in fold(heading) else "fraction"


def _are_returns(values: Floats, ratio: float) -> bool:
    """They straddle zero, and unlike a spread or a real rate, each is no nearer the last than the middle."""
    moving = values[values != 0]
    if len(moving) < _FEWEST or not _LEAST_SHARE <= np.mean(moving < 0) <= 1 - _LEAST_SHARE:
        return False
    return bool(np.abs(np.diff(moving)).mean() > ratio * np.abs(moving - np.median(moving)).mean())


def _index(bars: Bars, kind: str, findings: Findings) -> Bars:
    values = bars["close"]
    with np.errstate(over="ignore"):
        ratios = {"fraction": 1 + values, "percent": 1 + values / 100, "gross": values, "log": np.exp(values)}
        growth = ratios[kind]
        codes = growth <= 0.01  # research files write -99 or -99.99 for no value
        index = 100 * np.cumprod(growth[~codes])
    if codes.mean() > 0.1 or not 0 < index[-1] < np.inf:
        raise InputError(
            f"{bars.name} cannot be compounded as {_WORDS[kind]}.\n"
            "Pass another --returns, or --returns no to forecast the values as they are."
        )
    findings.add(bars.name, "dropped", "a code in place of a return", bars.time[codes])
    kept = bars.without(codes)
    # An adjusted close or a split would count twice what the returns already hold.
    others = {name: column for name, column in kept.values.items() if name not in ("adj_close", "split")}
    return replace(kept, values=others | {"close": index})
