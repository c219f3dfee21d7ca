"""Realised volatility over the next bars. The baseline is HAR, with quantiles from its own past errors."""

from functools import cached_property

import numpy as np

from nextbar.engine.heads.quantiles import OutputSpec
from nextbar.features.asset import Asset
from nextbar.features.labels import Labels
from nextbar.features.outcomes import realised_volatility
from nextbar.features.panel import Panel
from nextbar.features.volatility import VolatilityForecast
from nextbar.models.baselines.har import fit_har, har_terms
from nextbar.models.protocol import Fold, Origins, State
from nextbar.models.targets.base import Array, Columns
from nextbar.models.targets.ranged import HALF_NORMAL, NORMAL, RangedTarget, quantiles, with_ranges
from nextbar.settings import Settings

_EXTREME = 6.0  # times the expected volatility; one crash must not decide HAR's weights
_SLOW_TRUST = 0.3  # slow series have too few bars for the networks to improve on HAR


class Volatility(RangedTarget):
    name, baseline = "volatility", "har"

    def __init__(self, settings: Settings, panel: Panel) -> None:
        super().__init__(settings, panel)
        self.steps = self.timescale.steps
        self.trust = _SLOW_TRUST if self.timescale.slow else self.trust
        self.parts = tuple(map(str, self.steps))
        self.responses = tuple(
            OutputSpec(
                tuple(HALF_NORMAL if step == 1 else 0.85 * np.exp(0.4 * NORMAL)),
                importance=step**-0.25,
                centre_gain=0,
                scale_gain=0.3,
                shared_scale=step**-0.2,
                shape_gain=0.2,
            )
            for step in self.steps
        )

    def label(self, scale: VolatilityForecast) -> Labels:
        return realised_volatility(scale.asset, self.steps)

    def units(self, scale: VolatilityForecast, origins: Array) -> Array:
        return scale.ahead(origins, self.steps) / np.sqrt(self.steps)

    def fit_baseline(self, fold: Fold) -> State:
        weights, errors = [], []
        for part, response in enumerate(self.responses):
            rows = self.settled(fold, part)
            terms, outcomes = self._terms[rows, part], self.scaled.values[rows, part]
            weights.append(fit_har(terms, np.minimum(outcomes, _EXTREME)))
            errors.append(quantiles(outcomes / (terms @ weights[-1]), response))
        return {"har": np.array(weights), "errors": np.array(errors)}

    def predict_baseline(self, state: State, origins: Origins) -> Array:
        scaled = (self._terms[self.rows(origins)] * state[f"{self.name}/har"]).sum(axis=2)
        return (scaled * self.units_at(origins))[..., None] * state[f"{self.name}/errors"]

    def valid(self, forecasts: Array) -> Array:
        return np.maximum(forecasts, 0)

    def columns(self, asset: Asset, origins: Array, forecasts: Array) -> Columns:
        return with_ranges({"volatility": 100 * forecasts})

    def actuals(self, asset: Asset, origins: Array, outcomes: Array) -> Columns:
        return {"actual": 100 * outcomes}

    @cached_property
    def _terms(self) -> Array:
        """[row part term] in the labels' units, which gives HAR the time of day and events too."""

        def scaled(scale: VolatilityForecast) -> Array:
            bars = np.arange(len(scale.asset))
            ordinary = scale.ahead(bars, self.steps) / np.sqrt(
                scale.asset.pattern.bars_ahead(bars, self.steps)
            )
            return (har_terms(scale)[:, None] / ordinary[..., None]).astype(np.float32)

        return np.concatenate([scaled(scale) for scale in self.panel.scales.values()])
