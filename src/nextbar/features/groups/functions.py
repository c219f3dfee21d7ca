"""Features that a user writes in Python, and the test that they do not look ahead.

The test calls the function on the first bars alone, and compares its values with those from all the bars.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, takewhile, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from nextbar.features.asset import Asset
from nextbar.features.groups.drivers import column_as_known, driver_columns
from nextbar.features.groups.view import Columns, View
from nextbar.features.trailing import average
from nextbar.settings import describe
from nextbar.support.arrays import Floats
from nextbar.support.errors import InputError, LookAheadError

_PANEL_CUTS, _MOST_CUTS, _FEWEST_CUTS = 240, 48, 8  # in all, and for each series and column
_GOLDEN_RATIO = 0.618034  # its multiples spread any number of first cuts evenly


@dataclass(frozen=True)
class FeatureFunction:
    """From one series' table, indexed by time, to one or more values for each row."""

    source: Any = field(hash=False)  # as the user gave it, which tells it from others
    function: Callable[[pd.DataFrame], Any] = field(compare=False)
    series: int  # the more that it is called on, the fewer cuts each one needs
    lags: tuple[tuple[str, float], ...]  # of the table's columns, in days

    @property
    def name(self) -> str:
        return describe(self.function)

    def __call__(self, view: View) -> Columns:
        table = self._table(view.asset)
        values = self._call(table)
        count = min(max(_PANEL_CUTS // self.series, _FEWEST_CUTS), _MOST_CUTS * min(values.shape[1], 4))
        self._check(view.asset, table, values, islice(_cuts(view.asset, table, values), count))
        each = enumerate(driver_columns(column, view.timescale) for column in values.T)
        return {f"{index}_{part}": column for index, named in each for part, column in named.items()}

    def audit(self, asset: Asset, seconds: float) -> None:
        """Cut after every bar, or after as many as there is time for."""
        table, deadline = self._table(asset), time.monotonic() + seconds
        values = self._call(table)
        cuts = takewhile(lambda _: time.monotonic() < deadline, _cuts(asset, table, values))
        self._check(asset, table, values, cuts)

    def _check(self, asset: Asset, table: pd.DataFrame, values: Floats, cuts: Iterable[int]) -> None:
        rounding = 1e-6 * np.abs(np.nan_to_num(values, posinf=0, neginf=0)).mean(axis=0)
        for bars in cuts:
            try:
                earlier, start = self._call(table.iloc[:bars]), values[:bars]
            except InputError:
                if bars >= len(table) // 2:
                    raise
                continue  # it may need a long history
            if earlier.shape != start.shape and bars < len(table) // 2:
                continue  # or not have met every category yet
            same = earlier.shape == start.shape and np.allclose(
                earlier, start, 1e-6, rounding, equal_nan=True
            )
            if not same:
                raise LookAheadError(
                    f"the feature {self.name} looks ahead: its past values for {asset.name} change when "
                    "later bars are removed.\nUse only trailing windows, and no statistic of the whole series."
                )

    def _call(self, table: pd.DataFrame) -> Floats:
        try:
            result = self.function(table.copy())
            if isinstance(result, pd.Series | pd.DataFrame) and isinstance(result.index, pd.DatetimeIndex):
                result = result.reindex(table.index)
            values = np.asarray(result, float)
        except Exception as error:
            raise InputError(f"the feature {self.name} failed: {type(error).__name__}: {error}") from error
        if values.ndim not in (1, 2) or len(values) != len(table):
            raise InputError(
                f"the feature {self.name} gave shape {values.shape} for {len(table)} bars.\nReturn a row per bar."
            )
        return values.reshape(len(table), -1)

    def _table(self, asset: Asset) -> pd.DataFrame:
        history, lags = asset.history, dict(self.lags)
        known = {name: column_as_known(asset, name, lags.get(name)) for name in history.others}
        return pd.DataFrame(known | {"close": history.close}, pd.DatetimeIndex(history.time, name="time"))


def _cuts(asset: Asset, table: pd.DataFrame, values: Floats) -> Iterator[int]:
    """How many bars to keep, the most telling first. A sparse leak shows only just after a bar that it marks.

    So cuts go before the largest moves, after the feature's most unusual values and after gaps in the table,
    in turn with evenly spread ones.
    """
    lasts = np.arange(asset.timescale.bars_needed(1) // 2, len(table) - 1)
    known, following = np.nan_to_num(values, posinf=0, neginf=0).T, np.append(asset.change[1:], 0)
    jumps = [signal / (average(signal, 60) + 1e-300) for signal in np.abs(np.diff(known, prepend=0))]
    gaps = (table.isna() & table.shift(-1).notna()).any(axis=1).to_numpy(float)
    signals = (signal[lasts] for signal in (following, -following, gaps, *known, *-known, *jumps))
    varying = (signal for signal in signals if len(signal) and np.ptp(signal))
    rankings = [np.argsort(-signal, kind="stable")[:_PANEL_CUTS] for signal in varying]
    even = np.argsort(np.arange(1, len(lasts) + 1) * _GOLDEN_RATIO % 1).argsort()
    seen = {None}
    for place in chain.from_iterable(zip_longest(even, *rankings)):
        if place not in seen:
            seen.add(place)
            yield int(lasts[place]) + 1
