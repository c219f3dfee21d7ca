"""What the walk-forward asks of a target."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextbar.features.asset import Asset
from nextbar.features.labels import Labels
from nextbar.features.panel import Panel
from nextbar.features.volatility import VolatilityForecast
from nextbar.models.lessons import Course
from nextbar.models.protocol import Fold, Origins, State
from nextbar.settings import Settings

Array = NDArray[Any]
Columns = dict[str, Array]  # each [origin], or [origin step] where there is a row for each step

_CLOSE_MEMBERS_EACH = 4  # a target's ensemble is this many times smaller than the close's
_MEMORY = 3000  # bars of each series that a baseline is fitted to


class Target(ABC):
    """One target on one panel. It has a few `parts`, each with a label, a forecast and a score.

    Its keys in a state start with its name, since all the networks of a fold share one.
    """

    name: str
    baseline: str  # its name among the models
    score: str
    trust = 0.75  # the networks' share of what the user is given; the baseline has the rest
    parts: tuple[str, ...]
    steps: tuple[int, ...] = ()  # of the rows that one origin has in a table; none if it has one, undated

    def __init__(self, settings: Settings, panel: Panel) -> None:
        self.settings = replace(settings, members=math.ceil(settings.members / _CLOSE_MEMBERS_EACH))
        self.panel, self.timescale = panel, panel.timescale

    @abstractmethod
    def label(self, scale: VolatilityForecast) -> Labels:
        """[bar part]: what followed each bar of one series."""

    @abstractmethod
    def units(self, scale: VolatilityForecast, origins: Array) -> Array:
        """[origin part]: the size to expect of each label, as known at the origin."""

    @abstractmethod
    def prepare(self, folds: Sequence[Fold]) -> tuple[list[Course], list[State]]:
        """What its networks are to learn, and all else that is fitted on each fold."""

    @abstractmethod
    def predict(self, state: State, origins: Origins) -> tuple[Array, Array]:
        """The networks' and the baseline's forecasts [origin part value]."""

    @abstractmethod
    def measures(self, forecasts: Array, outcomes: Array) -> Columns:
        """[... origin part]: the `loss` of each forecast, and any other figures to average."""

    @abstractmethod
    def columns(self, asset: Asset, origins: Array, forecasts: Array) -> Columns: ...

    @abstractmethod
    def actuals(self, asset: Asset, origins: Array, outcomes: Array) -> Columns:
        """Their names start with `actual`."""

    def forecast(self, state: State, origins: Origins) -> dict[str, Array]:
        """By model, for the origins of each series in turn."""
        network, baseline = (own.astype(np.float32) for own in self.predict(state, origins))
        blend = self.trust * network + (1 - self.trust) * baseline
        return {"nextbar": blend, "network": network, self.baseline: baseline}

    @cached_property
    def labels(self) -> Labels:
        return Labels.joined(self.label(scale) for scale in self.panel.scales.values())

    @cached_property
    def scaled(self) -> Labels:
        """The labels in their units, which makes all series and all times alike."""
        units = self.units_at({name: np.arange(len(asset)) for name, asset in self.panel.series.items()})
        return Labels((self.labels.values / units).astype(np.float32), self.labels.known)

    def units_at(self, origins: Origins) -> Array:
        return np.concatenate([self.units(self.panel.scales[name], own) for name, own in origins.items()])

    def rows(self, origins: Origins) -> Array:
        return np.concatenate([self.panel.starts[name] + own for name, own in origins.items()])

    def settled(self, fold: Fold, part: int, labels: Labels | None = None) -> Array:
        """The latest rows whose label was known at the cut-off."""
        values, known = labels or self.labels
        bars = {name: np.arange(self.panel.series[name].known_by(fold.cutoff)) for name in fold.series}
        rows = self.rows({name: own[-_MEMORY:] for name, own in bars.items()})
        return rows[np.isfinite(values[rows, part]) & (known[rows, part] <= fold.cutoff.astype(np.int64))]


def per_cent(asset: Asset, origins: Array, moves: Array) -> Array:
    """Moves [origin ...] in % of the size of the origin's close, or of the typical level if that is zero."""
    level, unit = (own[origins].reshape(-1, *[1] * (moves.ndim - 1)) for own in (asset.level, asset.unit))
    linear = moves * unit / np.where(level == 0, unit, np.abs(level))
    return 100 * np.where(np.isnan(unit), np.expm1(np.minimum(moves, 30, dtype=float)), linear)
