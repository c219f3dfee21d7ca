"""What a group of inputs is, and what it is shown."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from nextbar.features.trailing import lagged
from nextbar.features.volatility import VolatilityForecast
from nextbar.support.arrays import Floats

Columns = dict[str, Floats]


class View:
    """One series, as a group of inputs sees it. Arrays are by bar."""

    def __init__(self, volatility: VolatilityForecast, market: Floats | None = None) -> None:
        self.volatility, self.asset = volatility, volatility.asset
        self.history, self.timescale = self.asset.history, self.asset.timescale
        self.per_bar = volatility.per_bar
        self.expected = lagged(self.per_bar) * self.asset.seasonality.factor  # as forecast the bar before
        self.surprise = self.asset.change / self.expected  # the standardised move
        self.market = np.empty((0, 3)) if market is None else market  # the panel's means of `contribution`

    @property
    def contribution(self) -> Floats:
        """[bar value]: the standardised move, the log variance against its forecast, and the move."""
        ratio = np.nan_to_num(self.volatility.realised / lagged(self.per_bar), nan=1).clip(0, 5)
        clipped = self.surprise.clip(-5, 5)
        return np.stack([clipped, np.log(ratio**2 + 0.05), clipped * self.expected], axis=1)


class Group(NamedTuple):
    """Named columns that are causal, free of units and near unit size.

    Saved models ask for columns by name, so a column whose formula changes needs a new name.
    """

    columns: Callable[[View], Columns]
    directional: bool = True  # whether it may also shift the centre of the forecast
    reads: tuple[str, ...] = ()  # columns of the file, beside the close
    needs_market: bool = False
    ranges_in_volatility: bool = False  # whether it lets highs and lows into the volatility forecast
    phases_in_volatility: bool = False  # or the market phases
    vouched: bool = False  # whether the user has said when its values were known


class InputKind(StrEnum):
    """In the order of the networks' inputs."""

    GROUP = "group"
    COLUMN = "column"
    FUNCTION = "function"
    COVARIATE = "covariate"
    TARGET = "target"  # seen only by the networks of the target that it is named after


class InputName(NamedTuple):
    kind: InputKind
    name: str

    def __str__(self) -> str:
        return self.name if self.kind == InputKind.GROUP else f"{self.kind} {self.name}"
