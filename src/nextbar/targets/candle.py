"""The next bar's open, high, low and close."""

from typing import Self

import numpy as np

from nextbar.engine.heads.quantiles import OutputSpec
from nextbar.features.asset import Asset
from nextbar.features.labels import Labels
from nextbar.features.panel import Panel
from nextbar.features.timescales import Timescale
from nextbar.features.trailing import lagged
from nextbar.features.volatility import VolatilityForecast
from nextbar.support.arrays import Array
from nextbar.support.errors import InputError
from nextbar.support.phrases import some
from nextbar.targets.ranged import HALF_NORMAL, LEVELS, NORMAL, RangedTarget
from nextbar.targets.target import Columns, per_cent


class Candle(RangedTarget):
    name, parts, keys = "candle", ("open", "high", "low", "close"), ("time",)

    @classmethod
    def of(cls, panel: Panel, steps: tuple[int, ...]) -> Self:
        cls.check(panel)
        return cls((1,) * len(cls.parts), LEVELS)

    @classmethod
    def check(cls, panel: Panel) -> None:
        histories = (asset.history for asset in panel)
        if lacking := [bars.name for bars in histories if np.isnan(bars.open + bars.high + bars.low).all()]:
            raise InputError(
                f"--target candle needs open, high and low prices, and none are usable for {some(lacking)}.\n"
                "Use prices that have all three, or leave out candle."
            )

    def labels(self, volatility: VolatilityForecast) -> Labels:
        """The moves from each close to the next bar's four prices; none if one is missing."""
        asset, history = volatility.asset, volatility.asset.history
        # The last close, and its unit, in this bar's shares.
        before, unit = ((lagged(by_bar) / asset.shares)[:, None] for by_bar in (asset.level, asset.unit))
        prices = np.column_stack([history.open, history.high, history.low, history.close])
        with np.errstate(all="ignore"):
            logs = np.log(np.maximum(prices / before, 1e-3))
            moves = np.where(np.isnan(unit), logs, (prices - before) / unit)
        moves[np.isnan(moves).any(axis=1)] = np.nan
        return Labels.dated(asset, np.roll(moves, -1, axis=0), self.steps)

    def outputs(self, timescale: Timescale) -> tuple[OutputSpec, ...]:
        extreme = OutputSpec(
            tuple(HALF_NORMAL), centre_gain=0.05, scale_gain=0.2, shared_scale=1, shape_gain=0.2
        )
        return (
            extreme._replace(shape=tuple(0.5 * NORMAL), centre_gain=0.1, scale_gain=0.5),
            extreme,
            extreme._replace(shape=tuple(-HALF_NORMAL[::-1])),
            extreme._replace(shape=tuple(NORMAL), centre_gain=0, scale_gain=0.1),
        )

    def units(self, volatility: VolatilityForecast, origins: Array) -> Array:
        return volatility.ahead(origins, (1,))

    def feasible(self, forecasts: Array) -> Array:
        """At every level, the high is the highest of the four and the low the lowest."""
        opens, _, _, closes = forecasts.swapaxes(0, 1)
        return np.stack([opens, forecasts.max(axis=1), forecasts.min(axis=1), closes], axis=1)

    def columns(self, volatility: VolatilityForecast, origins: Array, forecasts: Array) -> Columns:
        changes = per_cent(volatility.asset, origins, forecasts)
        return self.with_ranges({name: changes[:, part] for part, name in enumerate(self.parts)})

    def actuals(self, asset: Asset, origins: Array, outcomes: Array) -> Columns:
        changes = per_cent(asset, origins, outcomes)
        return {f"actual_{name}": changes[:, part] for part, name in enumerate(self.parts)}
