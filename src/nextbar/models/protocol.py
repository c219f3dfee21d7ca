"""What the walk-forward asks of a model, whether networks or a baseline."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from nextbar.features.asset import Asset
from nextbar.features.panel import Panel
from nextbar.progress import track

State = dict[str, NDArray[Any]]  # plain arrays, so that it can be saved
Origins = Mapping[str, NDArray[np.int64]]  # consecutive bars of each series
Quantiles = NDArray[np.float32]  # [origin step level], in moves


@dataclass(frozen=True)
class Fold:
    cutoff: np.datetime64  # nothing later may be used in the fit
    series: tuple[str, ...]  # those with enough history by then
    steps: tuple[int, ...]  # to forecast


class Model(Protocol):
    name: str

    def fit(self, panel: Panel, folds: Sequence[Fold]) -> list[State]:
        """One state per fold. All come at once, so that networks can train as a population."""

    def forecast(self, state: State, panel: Panel, fold: Fold, origins: Origins) -> Quantiles:
        """For the origins of each series in turn, each from its own bar and earlier ones."""


class SeriesModel(ABC):
    """A model fitted to each series on its own. Row i of its state belongs to the fold's series i."""

    name: str
    label: str

    @abstractmethod
    def fit_series(self, asset: Asset, fold: Fold) -> State: ...

    @abstractmethod
    def forecast_series(
        self, state: State, asset: Asset, fold: Fold, origins: NDArray[np.int64]
    ) -> Quantiles: ...

    def fit(self, panel: Panel, folds: Sequence[Fold]) -> list[State]:
        advance = track(f"Fitting {self.label}", sum(len(fold.series) for fold in folds))
        states = []
        for fold in folds:
            fits = []
            for name in fold.series:
                fits.append(self.fit_series(panel.series[name], fold))
                advance(1)
            states.append({key: np.stack([fit[key] for fit in fits]) for key in fits[0]})
        return states

    def forecast(self, state: State, panel: Panel, fold: Fold, origins: Origins) -> Quantiles:
        row = {name: index for index, name in enumerate(fold.series)}
        parts = [
            self.forecast_series(
                {key: rows[row[name]] for key, rows in state.items()}, panel.series[name], fold, own
            )
            for name, own in origins.items()
        ]
        return np.concatenate(parts, dtype=np.float32)
