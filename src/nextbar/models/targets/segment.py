"""The slope and length of the straight trend that starts now. The baseline is past segments, scaled."""

import numpy as np

from nextbar.engine.heads.quantiles import OutputSpec
from nextbar.features.asset import Asset
from nextbar.features.labels import Labels
from nextbar.features.outcomes import next_segment
from nextbar.features.panel import Panel
from nextbar.features.volatility import VolatilityForecast
from nextbar.models.protocol import Fold
from nextbar.models.shortcut import fit_shortcut
from nextbar.models.targets.base import Array, Columns
from nextbar.models.targets.ranged import NORMAL, RangedTarget, with_ranges
from nextbar.settings import Settings


class Segment(RangedTarget):
    name, baseline = "segment", "past_segments"
    parts = ("slope", "duration")

    def __init__(self, settings: Settings, panel: Panel) -> None:
        super().__init__(settings, panel)
        slope = OutputSpec(tuple(NORMAL), 0.3, centre_gain=0, scale_gain=0.2, shared_scale=1, shape_gain=0.1)
        # Large moves cut a trend short, except in slow series, where they are the trend.
        shortening = 0 if self.timescale.slow else -0.7
        self.responses = (slope, slope._replace(shape=tuple(np.exp(0.8 * NORMAL)), shared_scale=shortening))

    def label(self, scale: VolatilityForecast) -> Labels:
        return next_segment(scale)

    def units(self, scale: VolatilityForecast, origins: Array) -> Array:
        return np.column_stack([scale.usual[origins], np.full(len(origins), self.timescale.steps[-1] / 2)])

    def fit_centres(self, fold: Fold) -> Array:
        slopes = fit_shortcut(self.panel, self.scaled, fold, self.timescale.steps[1:2]).slopes
        slopes[-1] = 0  # the past quantiles already hold the mean
        return slopes

    def valid(self, forecasts: Array) -> Array:
        return np.maximum(forecasts, np.array([[-np.inf], [1.0]]))

    def columns(self, asset: Asset, origins: Array, forecasts: Array) -> Columns:
        return with_ranges({"slope": 100 * forecasts[:, 0], "duration": forecasts[:, 1]})

    def actuals(self, asset: Asset, origins: Array, outcomes: Array) -> Columns:
        return {"actual_slope": 100 * outcomes[:, 0], "actual_duration": outcomes[:, 1]}
