"""Inputs that the user brings: outside series, and columns of the price file."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nextbar.data.vocabulary import ROLES
from nextbar.features import trailing
from nextbar.features.asset import Asset
from nextbar.features.groups import Columns, Group, View, standardised
from nextbar.features.timescales import Timescale
from nextbar.features.timing import (
    SHARED_BARS,
    Flags,
    LeadLag,
    calendar_hash,
    innovations,
    is_random_walk,
    out_of_step,
)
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

    def as_known(self, prices: Asset) -> Floats:
        """The latest published value at each of these bars; NaN before the first."""
        time = prices.history.time
        latest = self._published(prices).searchsorted(time, side="right") - 1
        latest = np.where(self.simultaneous(prices), self._same_time(time), latest)
        return np.append(self.asset.level, np.nan)[latest]

    def simultaneous(self, prices: Asset) -> Flags:
        """[bar]: whether its value with the same timestamp is shown to be known by then."""
        time, own, timescale = prices.history.time, self.asset.history.time, prices.timescale
        if self.lag is not None or not timescale.daily_or_faster or timescale != self.asset.timescale:
            return np.zeros(len(time), bool)
        same = self._same_time(time)
        shared = calendar_hash(time, SHARED_BARS, 0) == calendar_hash(own, SHARED_BARS, 1)[same]
        moves = np.where(own[same] == time, innovations(self.asset.level)[same], np.nan)
        unknown_clock = timescale.unit == "intraday" and not self.zoned
        return shared & ~out_of_step(innovations(prices.level), moves, time, unknown_clock)

    @property
    def usual_delay(self) -> str:
        """In words."""
        unit = self.asset.timescale.unit
        if unit in _USUAL_LAGS:
            return f"{_USUAL_LAGS[unit]} days after each period ends"
        return "from the end of each bar" if unit == "intraday" and self.zoned else "a day late"

    def group(self, shift: float = 0.0) -> Group:
        """`shift` is a what-if: added to the value that is known at the last bar."""

        def columns(view: View) -> Columns:
            values = self.as_known(view.asset)
            values[-1] += shift * self.asset.shares[-1]
            return driver_columns(values, view.timescale)

        return Group(columns)

    def _same_time(self, time: NDArray[np.datetime64]) -> NDArray[np.intp]:
        return self.asset.history.time.searchsorted(time).clip(max=len(self.asset) - 1)

    def _published(self, prices: Asset) -> NDArray[np.datetime64]:
        time, unit, target = self.asset.history.time, self.asset.timescale.unit, prices.timescale
        if unit in _MONTHS:
            months = time.astype("datetime64[M]").astype(np.int64)
            period_ends = months - months % _MONTHS[unit] + _MONTHS[unit]
            time = period_ends.astype("datetime64[M]").astype(time.dtype)
        elif unit == "weekly":
            time = time + 7 * _DAY  # a week may be dated by its start
        elif unit == "intraday" and (self.lag is None or self.bar != prices.pattern.schedule.bar):
            time = (
                time + self.bar
            )  # and so may a bar; with a lag, bars of one length are taken to end together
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


def column_group(name: str, lag: float | None = None) -> Group:
    return Group(lambda view: driver_columns(column_as_known(view.asset, name, lag), view.timescale))


def column_as_known(asset: Asset, name: str, lag: float | None) -> Floats:
    """A column of the price file. `lag` is in days, and otherwise `column_is_late` decides."""
    time, values = asset.history.time, asset.history.others.get(name, asset.history.close * np.nan)
    delay = np.timedelta64(round(86_400 * (1 if lag is None else lag)), "s")
    delayed = np.append(values, np.nan)[(time + delay).searchsorted(time, side="right") - 1]
    return np.where(column_is_late(asset, name), delayed, values) if lag is None else delayed


def column_is_late(asset: Asset, name: str) -> Flags:
    """[bar]: a column is known at its own bar's close, unless it moves like a later market or another clock's."""
    if not asset.timescale.daily_or_faster or name in ROLES or name not in asset.history.others:
        return np.zeros(len(asset), bool)
    values = asset.history.others[name]
    evidence = LeadLag.of(innovations(asset.level), innovations(values))
    if asset.timescale.unit != "intraday":
        return evidence.overlaps
    return evidence.overlaps | (is_random_walk(values) & ~evidence.same_clock)
