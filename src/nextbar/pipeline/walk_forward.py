"""Fit every model at every refit date, and forecast from each bar with the latest fit before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nextbar.features.panel import Panel
from nextbar.models.protocol import Fold, Model, Origins, Quantiles, State
from nextbar.pipeline.blending import Blender
from nextbar.pipeline.blocks import Block, origins_in_blocks
from nextbar.support.parallel import on_cluster, spread
from nextbar.support.progress import track


@dataclass(frozen=True)
class Fitted:
    """Every model at one cut-off."""

    models: Sequence[Model]
    fold: Fold
    states: dict[str, State]

    def forecast(self, panel: Panel, origins: Origins) -> Block:
        own = {
            model.name: model.forecast(self.states[model.name], panel, self.fold, origins)
            for model in self.models
        }
        return Block(panel, self.fold, origins, own)


def fit_folds(models: Sequence[Model], panel: Panel, folds: Sequence[Fold]) -> list[Fitted]:
    states = {model.name: model.fit(panel, folds) for model in models}
    return [
        Fitted(models, fold, {name: own[i] for name, own in states.items()}) for i, fold in enumerate(folds)
    ]


def in_force(fits: Sequence[Fitted], panel: Panel) -> Iterator[tuple[Fitted, np.datetime64]]:
    """Each fit, and the time when the next one takes over or the data ends."""
    return zip(fits, [*(fitted.fold.cutoff for fitted in fits[1:]), panel.times[-1]], strict=False)


def walk(fits: Sequence[Fitted], panel: Panel) -> Iterator[Block]:
    """Each model's forecasts, oldest fold first. Running it again gives the same ones."""
    tasks = [
        (fitted, origins)
        for fitted, until in in_force(fits, panel)
        for origins in origins_in_blocks(panel, fitted.fold, until)
    ]
    advance = track("Forecasting from every bar", len(tasks))
    results = spread(_forecast_task, [panel.portable if on_cluster() else panel], tasks)
    for (fitted, origins), quantiles in zip(tasks, results, strict=True):
        yield Block(panel, fitted.fold, origins, quantiles)
        advance(1)


def _forecast_task(panel: Panel, task: tuple[Fitted, Origins]) -> dict[str, Quantiles]:
    fitted, origins = task
    return fitted.forecast(panel, origins).quantiles


def blended(block: Block, blender: Blender) -> Block:
    """The block with `nextbar` in front of its models. Blocks must come in the order of `walk`."""
    each = [
        blender.advance(asset, origins, {model: moves[rows] for model, moves in block.quantiles.items()})
        for asset, origins, rows in block.by_series()
    ]
    return replace(block, quantiles={"nextbar": np.concatenate(each), **block.quantiles})
