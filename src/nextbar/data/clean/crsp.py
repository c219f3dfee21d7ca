"""CRSP's sign convention: on a day with no trade, PRC is the bid-ask average with a minus sign as a flag."""

from dataclasses import replace

import numpy as np

from nextbar.data.bars import Bars
from nextbar.data.findings import Findings
from nextbar.data.vocabulary import CRSP_PRICES, fold


def without_sign_flags(bars: Bars, findings: Findings) -> Bars:
    if fold(bars.mapping.get("close", "")) not in CRSP_PRICES:
        return bars
    reason = "a minus sign that marks a bid-ask average (it is removed)"
    findings.add(bars.name, "adjusted", reason, bars.time[bars["close"] < 0])
    return replace(bars, values=bars.values | {"close": np.abs(bars["close"])})
