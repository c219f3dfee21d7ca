"""How far apart a series' bars are."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

_DAY = np.timedelta64(86_400_000_000, "us")
# The shortest and longest gap in days that each unit allows, and its nominal one.
_UNITS = {
    "daily": (1, 4, 1),
    "weekly": (5, 9, 7),
    "monthly": (26, 35, 30),
    "quarterly": (85, 97, 91),
    "yearly": (355, 375, 365),
}
_RECENT = 1000


@dataclass(frozen=True)
class Frequency:
    unit: str  # intraday, daily, weekly, monthly, quarterly, yearly or irregular
    label: str  # for people: "daily", "5-minute"
    step: np.timedelta64 = field(default=_DAY, compare=False)  # the usual gap


def infer_frequency(time: NDArray[np.datetime64]) -> Frequency:
    """Go by the recent bars, since the next ones will follow those."""
    gaps = np.diff(time[-_RECENT:])
    if not len(gaps):
        return Frequency("irregular", "irregular")
    median = np.sort(gaps)[(len(gaps) - 1) // 2]
    if median < _DAY:
        distinct, counts = np.unique(np.round(gaps / np.timedelta64(1, "s")), return_counts=True)
        seconds = int(distinct[counts.argmax()])
        if seconds and counts.max() >= 0.4 * len(gaps):
            size, name = next(
                u for u in ((3600, "hour"), (60, "minute"), (1, "second")) if seconds % u[0] == 0
            )
            label = "hourly" if seconds == 3600 else f"{seconds // size}-{name}"
            return Frequency("intraday", label, np.timedelta64(seconds * 10**6, "us"))
    for unit, (shortest, longest, nominal) in _UNITS.items():
        if ((gaps >= shortest * _DAY) & (gaps <= longest * _DAY)).mean() >= 0.7:
            return Frequency(unit, unit, nominal * _DAY)
    return Frequency("irregular", "irregular", median)
