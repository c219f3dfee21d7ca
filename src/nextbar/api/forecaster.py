"""Fit on a history, then forecast past its end."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from nextbar.api.backtesting import Backtest
from nextbar.api.compatibility import check_inputs, facts_of, live_for, settings_for
from nextbar.api.forecast import Forecast
from nextbar.api.inputs import load_covariates, make_panel
from nextbar.api.job import Job
from nextbar.api.reading import load_prices
from nextbar.data.read_options import ReadOptions
from nextbar.models.targets import chosen_targets
from nextbar.pipeline.live import Live, Mark
from nextbar.pipeline.saving import FittedModel
from nextbar.pipeline.targets import fit_with_targets
from nextbar.settings import make_settings
from nextbar.support.errors import InputError
from nextbar.support.options import take
from nextbar.support.ownership import MODEL
from nextbar.support.parallel import using
from nextbar.support.writing import write_file


class Forecaster:
    """Takes the settings of `nextbar forecast` as keywords, over those of a TOML file `config`."""

    def __init__(
        self, horizon: int | None = None, *, config: str | Path | None = None, **settings: Any
    ) -> None:
        self.settings = make_settings(
            settings if horizon is None else {"horizon": horizon, **settings}, config
        )
        self.evidence: Backtest | None = None
        """The backtest that fitting ran. A loaded model keeps only its verdict and overall scores."""
        self._model: FittedModel | None = None

    def fit(self, prices: Any, **reading: Any) -> Self:
        """Walk forward through `prices`, which is anything that `nextbar.read` takes, up to the last bar."""
        job = Job.of(load_prices(prices, reading), self.settings)
        targets = chosen_targets(self.settings, job.panel)
        with using(self.settings.ray):
            *past, last = fit_with_targets(job.lineup, targets, job.panel, [*job.plan.folds, job.plan.live])
            evidence = Backtest(job, past, targets)
        marks = {name: Mark.of(job.panel.series[name]) for name in last.fold.series}
        facts = facts_of(job) | {"column": reading.get("column"), "evidence": evidence.digest}
        live = Live(last, evidence.blender, marks, job.plan.bars_to_join)
        self.evidence, self._model = evidence, FittedModel(self.settings, live, facts)
        return self

    def predict(self, prices: Any = None, **options: Any) -> Forecast:
        """Forecast from the last bar of the fitted prices, or of newer ones, without training again.

        `options` are those of `nextbar.read`, and newer `covariates` and `events`.
        """
        model = self._fitted()
        if prices is None:
            if self.evidence is None or options:
                raise InputError("there are no prices to forecast from.\nCall predict(prices).")
            job = self.evidence.job
            return Forecast(model, job.prices, job.panel, job.covariates, self.evidence)
        reading, newer = take(ReadOptions, options), options
        if unknown := newer.keys() - {"covariates", "events"}:
            raise InputError(f"predict cannot change {min(unknown)}.\nMake a new Forecaster.")
        given = make_settings(newer)
        model = replace(
            model, settings=replace(model.settings, **{name: getattr(given, name) for name in newer})
        )
        latest = load_prices(prices, {"column": model.facts["column"]} | reading)
        settings = settings_for(model, latest)
        covariates = load_covariates(
            latest, replace(settings, lag=settings.lag if settings.covariates else ())
        )
        panel = make_panel(latest, settings, covariates)
        check_inputs(model, panel)
        return Forecast(
            replace(model, live=live_for(model.live, panel)), latest, panel, covariates, self.evidence
        )

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. If that fails, any earlier file of the name stays whole."""
        write_file(path, self._fitted().save, MODEL)

    def _fitted(self) -> FittedModel:
        if self._model is None:
            raise InputError("this forecaster has not been fitted.\nCall fit(prices) first.")
        return self._model


def load(path: str | Path, **given: Any) -> Forecaster:
    """Open a saved forecaster. Give again any `covariates`, `events` or functions in `features` that it uses."""
    forecaster = Forecaster()
    forecaster._model = FittedModel.load(path, **given)
    forecaster.settings = forecaster._model.settings
    return forecaster
