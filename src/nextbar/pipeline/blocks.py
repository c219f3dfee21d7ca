"""Forecasts as they leave the walk-forward: some series' origins within one fold."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nextbar.features.asset import Asset
from nextbar.features.panel import Panel
from nextbar.models.protocol import Fold, Origins, Quantiles

_ORIGINS_PER_BLOCK = 50_000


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
    """The bars from the fold's cut-off to just before `until` that have a later bar, a few series at a time."""
    origins: dict[str, NDArray[np.int64]] = {}
    size = 0
    for name in fold.series:
        time = panel.series[name].history.time
        own = np.arange(*time[:-1].searchsorted(np.array([fold.cutoff, until])))
        if len(own):
            origins[name], size = own, size + len(own)
        if size >= _ORIGINS_PER_BLOCK:
            yield origins
            origins, size = {}, 0
    if origins:
        yield origins
