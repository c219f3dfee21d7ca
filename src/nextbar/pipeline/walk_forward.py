"""Fit every model at every refit date, and forecast from each bar with the latest fit before it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nextbar.features.panel import Origins, Panel
from nextbar.models.protocol import Fold, Forecasts, Model, State
from nextbar.support.parallel import spread
from nextbar.support.progress import track

_FORECASTS_PER_BLOCK = 150_000


@dataclass(frozen=True)
class Block:
    """The forecasts from a few series' origins within one fold, so that memory does not grow with the panel."""

    fold: Fold
    origins: Origins
    forecasts: dict[str, Forecasts]  # by model, for the origins of each series in turn

    def by_series(self) -> Iterator[tuple[str, NDArray[np.int64], dict[str, Forecasts]]]:
        first = 0
        for name, bars in self.origins.items():
            yield (
                name,
                bars,
                {model: values[first : first + len(bars)] for model, values in self.forecasts.items()},
            )
            first += len(bars)


@dataclass(frozen=True)
class Fit:
    """One target's models at one cut-off."""

    models: Sequence[Model]
    fold: Fold
    states: dict[str, State]  # by model

    def forecast(self, panel: Panel, origins: Origins) -> Block:
        each = {
            model.name: model.forecast(self.states[model.name], panel, self.fold, origins)
            for model in self.models
        }
        return Block(self.fold, origins, each)


def fit_folds(models: Sequence[Model], panel: Panel, folds: Sequence[Fold]) -> list[Fit]:
    states = {model.name: model.fit(panel, folds) for model in models} if folds else {}
    return [
        Fit(models, fold, {name: each[i] for name, each in states.items()}) for i, fold in enumerate(folds)
    ]


def walk_forward(fits: Sequence[Fit], panel: Panel) -> Iterator[Block]:
    """Each fit forecasts from its cut-off until the next one's. Running it again gives the same forecasts."""
    tasks = [
        (fit, origins)
        for fit, served in origins_served(fits, panel)
        for origins in in_blocks(served.items(), len(fit.fold.steps))
    ]
    advance = track("Forecasting from every bar", len(tasks))
    for block in spread(_forecast, [panel], tasks):
        yield block
        advance(1)


def origins_served(fits: Sequence[Fit], panel: Panel) -> Iterator[tuple[Fit, Origins]]:
    """The last bar is left out, since nothing has followed it."""
    ends = [*(fit.fold.cutoff for fit in fits[1:]), panel.times[-1]]
    for fit, end in zip(fits, ends, strict=False):
        span = np.array([fit.fold.cutoff, end])
        yield (
            fit,
            {
                name: np.arange(*panel.series[name].history.time[:-1].searchsorted(span))
                for name in fit.fold.series
            },
        )


def in_blocks(each: Iterable[tuple[str, NDArray[np.int64]]], steps: int) -> Iterator[Origins]:
    origins, size = {}, 0
    for name, bars in each:
        if len(bars):
            origins[name], size = bars, size + len(bars) * steps
        if size >= _FORECASTS_PER_BLOCK:
            yield origins
            origins, size = {}, 0
    if origins:
        yield origins


def _forecast(panel: Panel, task: tuple[Fit, Origins]) -> Block:
    fit, origins = task
    return fit.forecast(panel, origins)
