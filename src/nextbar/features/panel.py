"""The series that are modelled together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nextbar.data.history import History
from nextbar.features.asset import Asset
from nextbar.features.inputs import input_matrix
from nextbar.features.timescales import Timescale


@dataclass(frozen=True)
class Panel:
    """Series in order of first bar, then name: neither the files' order nor a later listing moves one."""

    series: dict[str, Asset]
    timescale: Timescale

    @classmethod
    def of(cls, histories: Sequence[History], timescale: Timescale) -> "Panel":
        ordered = sorted(histories, key=lambda history: (history.time[0], history.name))
        return cls({history.name: Asset.of(history, timescale) for history in ordered}, timescale)

    def __iter__(self) -> Iterator[Asset]:
        return iter(self.series.values())

    @cached_property
    def times(self) -> NDArray[np.datetime64]:
        """Every time at which any series has a bar."""
        return np.unique(np.concatenate([asset.history.time for asset in self]))

    @cached_property
    def starts(self) -> dict[str, int]:
        """Each series' first row when they are laid end to end."""
        firsts = np.cumsum([0, *(len(asset) for asset in self)])
        return dict(zip(self.series, firsts.tolist(), strict=False))

    @cached_property
    def inputs(self) -> NDArray[np.float32]:
        """[row input]"""
        return np.concatenate([input_matrix(asset) for asset in self])
