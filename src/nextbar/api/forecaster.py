"""Fit on a history, then forecast past its end."""

from pathlib import Path
from typing import Any, Self

import numpy as np

from nextbar.api.backtesting import Backtest
from nextbar.api.forecast import Forecast
from nextbar.api.job import Job
from nextbar.api.reading import load_prices
from nextbar.errors import InputError
from nextbar.features.panel import Panel
from nextbar.pipeline.lineup import lineup
from nextbar.pipeline.tables import forecast_table
from nextbar.pipeline.walk_forward import Fitted, fit_folds
from nextbar.settings import make_settings


class Forecaster:
    """Takes the settings of `nextbar forecast` as keywords, over those of a TOML file `config`."""

    def __init__(
        self, horizon: int | None = None, *, config: str | Path | None = None, **settings: Any
    ) -> None:
        self.settings = make_settings(
            settings if horizon is None else {"horizon": horizon, **settings}, config
        )
        self._fit: tuple[Fitted, Backtest] | None = None

    def fit(self, prices: Any, **reading: Any) -> Self:
        """Walk forward through `prices`, which is anything that `nextbar.read` takes, up to the last bar."""
        job = Job.of(load_prices(prices, reading), self.settings)
        models = lineup(self.settings, job.panel.timescale, job.plan.steps[-1])
        *past, live = fit_folds(models, job.panel, [*job.plan.folds, job.plan.live])
        self._fit = live, Backtest(job, past)
        return self

    def predict(self, prices: Any = None, **reading: Any) -> Forecast:
        """Forecast from the last bar of the fitted prices, or of newer ones, without training again."""
        if self._fit is None:
            raise InputError("this forecaster has not been fitted.\nCall fit(prices) first.")
        live, evidence = self._fit
        job = evidence.job
        latest = job.prices if prices is None else load_prices(prices, reading)
        panel = job.panel if prices is None else Panel.of(latest.histories, job.panel.timescale)
        origins = {
            name: np.array([len(panel.series[name]) - 1]) for name in live.fold.series if name in panel.series
        }
        return Forecast(
            forecast_table(live.forecast(panel, origins), latest, job.plan.horizon), latest, evidence
        )
