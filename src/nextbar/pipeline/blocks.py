"""Forecasts as they leave the walk-forward: some series' origins within one fold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nextbar.features.asset import Asset
from nextbar.features.panel import Panel
from nextbar.models.protocol import Fold, Origins, Quantiles

_FORECASTS_PER_BLOCK = 150_000


@dataclass(frozen=True)
class Block:
    panel: Panel
    fold: Fold
    origins: Origins
    quantiles: dict[str, Quantiles]  # by model, for the origins of each series in turn

    def by_series(self) -> Iterator[tuple[Asset, NDArray[np.int64], slice]]:
        """Each series, its origins, and its rows of the quantiles."""
        first = 0
        for name, own in self.origins.items():
            yield self.panel.series[name], own, slice(first, first + len(own))
            first += len(own)


def origins_in_blocks(panel: Panel, fold: Fold, until: np.datetime64) -> Iterator[Origins]:
    """The bars from the fold's cut-off to just before `until` that have a later bar."""
    span = np.array([fold.cutoff, until])
    each = (
        (name, np.arange(*panel.series[name].history.time[:-1].searchsorted(span))) for name in fold.series
    )
    return in_blocks(each, len(fold.steps))


def in_blocks(each: Iterable[tuple[str, NDArray[np.int64]]], steps: int) -> Iterator[Origins]:
    """A few series at a time, so that memory does not grow with the panel."""
    origins: dict[str, NDArray[np.int64]] = {}
    size = 0
    for name, own in each:
        if len(own):
            origins[name], size = own, size + len(own) * steps
        if size >= _FORECASTS_PER_BLOCK:
            yield origins
            origins, size = {}, 0
    if origins:
        yield origins
