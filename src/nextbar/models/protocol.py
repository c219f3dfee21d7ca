"""What the walk-forward asks of a model, whether networks or a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from nextbar.features.panel import Panel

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
