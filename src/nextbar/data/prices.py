"""What reading gives: the tidy table, and each series as arrays."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nextbar.data.history import History


@dataclass(frozen=True)
class Frequency:
    unit: str
    label: str


@dataclass
class Prices:
    table: pd.DataFrame
    histories: list[History]
    notes: list[str]
    timezone: str | None = None

    @property
    def frequency(self) -> Frequency:
        monthly = np.median(np.diff(self.histories[0].time)) > np.timedelta64(20, "D")
        return Frequency("monthly", "monthly") if monthly else Frequency("daily", "daily")

    def future_times(self, name: str, count: int) -> NDArray[np.datetime64]:
        last = next(history.time[-1] for history in self.histories if history.name == name)
        step = "MS" if self.frequency.unit == "monthly" else "B"
        return pd.date_range(last, periods=count + 1, freq=step)[1:].to_numpy("datetime64[us]")
