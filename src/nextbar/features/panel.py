"""The series that are modelled together, and the networks' view of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextbar.data.history import History
from nextbar.features.asset import Asset
from nextbar.features.groups import DEFAULT_GROUPS, Group, View
from nextbar.features.market import Market, market_means
from nextbar.features.seasonality import Schedule
from nextbar.features.timescales import Timescale
from nextbar.features.volatility import VolatilityForecast
from nextbar.support.errors import InputError

_LIMIT = 6.0


class Inputs(NamedTuple):
    values: NDArray[np.float32]  # [row column], the series end to end
    groups: tuple[str, ...]  # of each column
    directional: NDArray[np.bool_]  # [column]
    first_time: NDArray[np.datetime64]  # [series column]: when it first had a value; NaT if never


@dataclass(frozen=True)
class Panel:
    """Series in order of first bar, so that neither the files' order nor a later listing moves one."""

    series: dict[str, Asset]
    timescale: Timescale
    groups: Mapping[str, Group]

    @classmethod
    def of(
        cls,
        histories: Sequence[History],
        timescale: Timescale,
        groups: Mapping[str, Group] = DEFAULT_GROUPS,
        schedule: Schedule | None = None,
    ) -> "Panel":
        ordered = sorted(histories, key=lambda history: (history.time[0], history.close[0], history.name))
        return cls(
            {history.name: Asset.of(history, timescale, schedule) for history in ordered}, timescale, groups
        )

    def __iter__(self) -> Iterator[Asset]:
        return iter(self.series.values())

    def only(self, names: set[str]) -> "Panel":
        """Some of the series, without inputs."""
        return Panel({name: self.series[name] for name in names}, self.timescale, {})

    @cached_property
    def portable(self) -> "Panel":
        """For another machine: the inputs as worked out here, without the functions that made them."""
        return _FinishedPanel(self.series, self.timescale, {}, self.scales, self.inputs, self.times)

    @cached_property
    def times(self) -> NDArray[np.datetime64]:
        """Every time at which any series has a bar."""
        return all_times([asset.history.time for asset in self])

    @cached_property
    def starts(self) -> dict[str, int]:
        """Each series' first row when they are laid end to end."""
        firsts = np.cumsum([0, *(len(asset) for asset in self)])
        return dict(zip(self.series, firsts.tolist(), strict=False))

    @cached_property
    def scales(self) -> dict[str, VolatilityForecast]:
        ranges = "ranges" in self.groups
        scales = {name: VolatilityForecast.of(asset, ranges) for name, asset in self.series.items()}
        for rival in filter(None, (group.volatility for group in self.groups.values())):
            scales = {name: scale.mixed_with(rival(scale.asset)) for name, scale in scales.items()}
        return scales

    @cached_property
    def markets(self) -> dict[str, Market]:
        own = [View(scale, lambda: np.empty(0)).contribution for scale in self.scales.values()]
        unknown_clock = self.timescale.unit == "intraday" and not next(iter(self)).pattern.schedule.zoned
        markets = market_means([asset.history.time for asset in self], own, self.timescale, unknown_clock)
        return dict(zip(self.series, markets, strict=True))

    @cached_property
    def inputs(self) -> Inputs:
        """What a file lacks is zero, so the columns never depend on what it has later."""

        def view(name: str) -> View:
            return View(self.scales[name], lambda: self.markets[name].means)

        values, labels, firsts = None, [], []
        for name, start in self.starts.items():
            with np.errstate(all="ignore"):
                seen = view(name)
                named = [
                    (label, column)
                    for label, group in self.groups.items()
                    for column in group.columns(seen).values()
                ]
            if not named:
                raise InputError("these --features give no inputs at this frequency.\nAdd returns.")
            labels, matrix = [label for label, _ in named], np.stack([column for _, column in named], axis=1)
            if values is None:
                values = np.empty((sum(map(len, self)), len(named)), np.float32)
            rows = values[start : start + len(matrix)]
            rows[:] = np.where(np.isfinite(matrix), matrix.clip(-_LIMIT, _LIMIT), 0)
            given, time = rows != 0, self.series[name].history.time
            firsts.append(np.where(given.any(axis=0), time[given.argmax(axis=0)], np.datetime64("NaT", "us")))
        directional = np.array([self.groups[label].directional for label in labels])
        return Inputs(np.asarray(values), tuple(labels), directional, np.array(firsts))


@dataclass(frozen=True)
class ScaledPanel(Panel):
    """A panel that is given its scales, which another has already worked out."""

    scales: dict[str, VolatilityForecast] = field()


@dataclass(frozen=True)
class _FinishedPanel(ScaledPanel):
    inputs: Inputs = field()
    times: NDArray[np.datetime64] = field()


def all_times(each: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """The sorted union of sorted times. Merging is many times faster than `np.unique`, which hashes."""
    merged = np.sort(np.concatenate(each), kind="stable")
    return merged[np.append(True, merged[1:] != merged[:-1])[: len(merged)]]
