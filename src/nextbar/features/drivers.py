"""Inputs that the user brings: outside series, columns of the price file, and Python functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nextbar.errors import InputError, LookAheadError
from nextbar.features import trailing
from nextbar.features.asset import Asset
from nextbar.features.groups import Columns, Group, View, standardised
from nextbar.features.market import calendar_marks
from nextbar.features.timescales import Timescale
from nextbar.features.trailing import Floats, average, lagged

_HOUR = np.timedelta64(3600, "s")
_DAY = 24 * _HOUR
_MONTHS = {"monthly": 1, "quarterly": 3, "yearly": 12}
_USUAL_LAGS = {"weekly": 7, "monthly": 60, "quarterly": 90, "yearly": 180}  # days from a period's end


@dataclass(frozen=True)
class Covariate:
    """An outside series, joined to each bar as of when its values were published."""

    asset: Asset
    bar: np.timedelta64  # the usual gap between its values
    zoned: bool  # whether its times, and the prices', are both true instants
    file: str = ""  # its name without endings, by which users may call it
    lag: float | None = None  # days, in place of the cautious default

    def as_known(self, time: NDArray[np.datetime64], timescale: Timescale) -> Floats:
        """The latest published value at each of these bars; NaN before the first."""
        own = self.asset.history.time
        latest = self._published(timescale).searchsorted(time, side="right") - 1
        if self.lag is None and timescale.brisk and timescale == self.asset.timescale:
            # Only a calendar shared for a long while suggests the same closing time.
            same = own.searchsorted(time).clip(max=len(own) - 1)
            together = calendar_marks(time, timescale, 0) == calendar_marks(own, timescale, 1)[same]
            latest = np.where(together, same, latest)
        return np.append(self.asset.level, np.nan)[latest]

    def group(self, shift: float = 0.0) -> Group:
        """`shift` is a what-if: added to the value that is known at the last bar."""

        def columns(view: View) -> Columns:
            values = self.as_known(view.history.time, view.timescale)
            values[-1] += shift * self.asset.shares[-1]
            return driver_columns(values, view.timescale)

        return Group(columns)

    def _published(self, target: Timescale) -> NDArray[np.datetime64]:
        time, unit = self.asset.history.time, self.asset.timescale.unit
        if unit in _MONTHS:
            months = time.astype("datetime64[M]").astype(np.int64)
            period_ends = months - months % _MONTHS[unit] + _MONTHS[unit]
            time = period_ends.astype("datetime64[M]").astype(time.dtype)
        elif unit == "weekly":
            time = time + 7 * _DAY  # a week may be dated by its start
        elif unit == "intraday":
            time = time + self.bar  # and so may a bar
        if self.lag is not None or unit in _USUAL_LAGS:
            days = _USUAL_LAGS[unit] if self.lag is None else self.lag
            return time + np.timedelta64(round(86_400 * days), "s")
        if unit == "intraday":
            return time if self.zoned or target.unit != "intraday" else time + _DAY
        # A day's close anywhere on Earth is past by nine the next morning on any market's clock.
        return time + _DAY + (9 * _HOUR if target.unit == "intraday" else 0 * _HOUR)


def driver_columns(values: Floats, timescale: Timescale) -> Columns:
    """Any series, whatever its units: where it stands, and how it has moved just now and lately."""
    held = pd.Series(np.where(np.isfinite(values), values, np.nan)).ffill().to_numpy()
    change = (held - lagged(held)) / (lagged(average(np.abs(held), 8 * timescale.halflife)) + 1e-300)
    recent, long_run = trailing.volatility(change.clip(-100, 100), timescale.halflife)
    surprise = (change / lagged(np.sqrt(recent * long_run))).clip(-6, 6)
    return {
        "level": standardised(held, 4 * timescale.halflife),
        "change": surprise,
        "trend": 3 * average(surprise, 6),
    }


def column_group(name: str) -> Group:
    """A column of the price file. Its value counts as known at its own bar's close."""
    return Group(
        lambda view: driver_columns(
            view.history.others.get(name, view.history.close * np.nan), view.timescale
        )
    )


def function_group(function: Callable[[pd.DataFrame], Any], name: str) -> Group:
    """A function from one series' table, indexed by time, to one or more values for each row."""

    def call(table: pd.DataFrame) -> Floats:
        try:
            result = function(table.copy())
            if isinstance(result, pd.Series | pd.DataFrame) and isinstance(result.index, pd.DatetimeIndex):
                result = result.reindex(table.index)
            values = np.asarray(result, float)
        except Exception as error:
            raise InputError(f"the feature {name} failed: {type(error).__name__}: {error}") from error
        if values.ndim not in (1, 2) or len(values) != len(table):
            raise InputError(
                f"the feature {name} gave shape {values.shape} for {len(table)} bars.\nReturn a row per bar."
            )
        return values.reshape(len(table), -1)

    def columns(view: View) -> Columns:
        history = view.history
        table = pd.DataFrame(
            {**history.others, "close": history.close}, pd.DatetimeIndex(history.time, name="time")
        )
        values = call(table)
        cuts = {len(table) // 2, len(table) * 5 // 6} if len(table) >= view.timescale.bars_needed(1) else ()
        for bars in cuts:
            if not _starts_with(values, call(table.iloc[:bars]), bars):
                raise LookAheadError(
                    f"the feature {name} looks ahead: its past values for {history.name} change when later bars "
                    "are removed.\nUse only trailing windows, and no statistic of the whole series."
                )
        each = (driver_columns(column, view.timescale) for column in values.T)
        return {f"{index}_{part}": column for index, own in enumerate(each) for part, column in own.items()}

    return Group(columns)


def _starts_with(values: Floats, earlier: Floats, bars: int) -> bool:
    size, start = np.abs(np.nan_to_num(values, posinf=0, neginf=0)).mean(), values[:bars]
    return earlier.shape == start.shape and np.allclose(earlier, start, 1e-6, 1e-6 * size, equal_nan=True)
