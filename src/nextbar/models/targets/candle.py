"""The next bar's open, high, low and close. The baseline is past candles, scaled to today's volatility."""

import numpy as np

from nextbar.engine.heads.quantiles import OutputSpec
from nextbar.features.asset import Asset
from nextbar.features.labels import Labels
from nextbar.features.outcomes import next_candle
from nextbar.features.panel import Panel
from nextbar.features.volatility import VolatilityForecast
from nextbar.models.targets.base import Array, Columns, per_cent
from nextbar.models.targets.ranged import HALF_NORMAL, NORMAL, RangedTarget, with_ranges
from nextbar.settings import Settings
from nextbar.support.errors import InputError
from nextbar.support.phrases import some


class Candle(RangedTarget):
    name, baseline = "candle", "past_candles"
    parts, steps = ("open", "high", "low", "close"), (1,)
    responses = (
        OutputSpec(tuple(0.5 * NORMAL), centre_gain=0.1, scale_gain=0.5, shared_scale=1, shape_gain=0.2),
        OutputSpec(tuple(HALF_NORMAL), centre_gain=0.05, scale_gain=0.2, shared_scale=1, shape_gain=0.2),
        OutputSpec(
            tuple(-HALF_NORMAL[::-1]), centre_gain=0.05, scale_gain=0.2, shared_scale=1, shape_gain=0.2
        ),
        OutputSpec(tuple(NORMAL), centre_gain=0, scale_gain=0.1, shared_scale=1, shape_gain=0.2),
    )

    def __init__(self, settings: Settings, panel: Panel) -> None:
        super().__init__(settings, panel)
        bars = (asset.history for asset in panel)
        if lacking := [own.name for own in bars if np.isnan(own.open + own.high + own.low).all()]:
            raise InputError(
                f"--target candle needs open, high and low prices, and none are usable for {some(lacking)}.\n"
                "Use prices that have all three, or leave out candle."
            )

    def label(self, scale: VolatilityForecast) -> Labels:
        return next_candle(scale.asset)

    def units(self, scale: VolatilityForecast, origins: Array) -> Array:
        return scale.ahead(origins, (1,))

    def valid(self, forecasts: Array) -> Array:
        """At every level, the high is the highest of the four and the low the lowest."""
        opens, _, _, closes = forecasts.swapaxes(0, 1)
        return np.stack([opens, forecasts.max(axis=1), forecasts.min(axis=1), closes], axis=1)

    def columns(self, asset: Asset, origins: Array, forecasts: Array) -> Columns:
        changes = per_cent(asset, origins, forecasts)
        return with_ranges({name: changes[:, part] for part, name in enumerate(self.parts)})

    def actuals(self, asset: Asset, origins: Array, outcomes: Array) -> Columns:
        changes = per_cent(asset, origins, outcomes)
        return {f"actual_{name}": changes[:, part] for part, name in enumerate(self.parts)}
