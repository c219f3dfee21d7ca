"""Any values that the user brings as inputs, and the columns of the price file as they were known."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nextbar.data.vocabulary import ROLES
from nextbar.features import trailing
from nextbar.features.asset import Asset
from nextbar.features.groups.builtin import standardised
from nextbar.features.groups.view import Columns, Group, View
from nextbar.features.timescales import Timescale
from nextbar.features.timing import LeadLag, innovations, is_random_walk
from nextbar.features.trailing import average, lagged
from nextbar.support.arrays import Flags, Floats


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


@dataclass(frozen=True)
class FileColumn:
    """A column of the price file, as a group."""

    name: str
    lag: float | None

    def __call__(self, view: View) -> Columns:
        return driver_columns(column_as_known(view.asset, self.name, self.lag), view.timescale)


def column_group(name: str, lags: Mapping[str, float]) -> Group:
    return Group(FileColumn(name, lags.get(name)), vouched=name in lags)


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
