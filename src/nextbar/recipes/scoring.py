"""Test a recipe beside "no change" and nextbar's default model, and forecast with it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nextbar.api.forecaster import Forecaster
from nextbar.data.history import stamped
from nextbar.data.prices import Prices
from nextbar.recipes.datasets import Dataset
from nextbar.recipes.examples import Examples
from nextbar.recipes.hyperparameters import Run
from nextbar.recipes.model import Model, Network
from nextbar.support.arrays import Integers
from nextbar.support.errors import InputError
from nextbar.support.phrases import count
from nextbar.tools.score.scorecard import score

logger = logging.getLogger(__name__)

LABELS = {"recipe": "the recipe", "no_change": "no change", "nextbar": "nextbar's default model"}
_KEYS = ["series", "origin", "step"]
_RANGE = {"q0.1": "nextbar_q0.1", "q0.5": "nextbar", "q0.9": "nextbar_q0.9"}
_NEVER_AGAIN = 10**9  # bars between refits: like the recipe, the default model is fitted once


@dataclass(frozen=True)
class Assessment:
    """Prices are in the origin's quoted units."""

    prices: Prices
    test: pd.DataFrame  # series, origin, time, step, actual, and a column for each of LABELS
    forecast: pd.DataFrame  # series, origin, time, step, base, and a column for each forecaster

    @cached_property
    def scores(self) -> pd.DataFrame:
        test, rows = self.test, []
        for name in test.columns.intersection(list(LABELS)) if len(test) else []:
            errors = test[name] - test["actual"]
            shares = (errors / test["no_change"])[test["no_change"] != 0]
            rows.append((name, (errors**2).mean() ** 0.5, errors.abs().mean(), (shares**2).mean() ** 0.5))
        scores = pd.DataFrame(rows, columns=["model", "rmse", "mae", "relative_rmse"]).set_index("model")
        # In prices, the dearest of several series would decide the comparison.
        judged = scores["rmse" if test["series"].nunique() == 1 else "relative_rmse"].astype(float)
        return scores.assign(ratio=(judged / judged.get("no_change")).replace(np.inf, np.nan))

    @property
    def facts(self) -> dict[str, Any]:
        rmse = self.scores["rmse"]
        return {
            "test_rmse": rmse.get("recipe"),
            "no_change_rmse": rmse.get("no_change"),
            "nextbar_rmse": rmse.get("nextbar"),
            "test_predictions": len(self.test),
            "scores": self.scores.to_dict("index"),
        }

    @cached_property
    def verdict(self) -> list[str]:
        if self.test.empty:
            return ["There is no test: no price comes after those that the model was trained on."]
        sentences = []
        for name, ratio in self.scores["ratio"].drop("no_change").dropna().items():
            sentences.append(f'On the test, {LABELS[name]} had {ratio:,.3f} times the RMSE of "no change".')
            forecasts = self.test[[*_KEYS, "time", "actual"]].assign(forecast=self.test[name])
            try:
                sentences += score(forecasts, self.prices).verdict.sentences
            except InputError as error:  # such as predictions at a tenth of the price
                sentences.append(f"No significance test was made: {str(error).splitlines()[0]}")
        return sentences or ['The price never moved in the test, so nothing can beat "no change".']


def assess(
    model: Model, data: Dataset, run: Run, tested: str = "network", runs: Sequence[str] = ()
) -> Assessment:
    """Test one of the model's networks after its cut-off, and forecast with it, or else with those in `runs`."""
    prices, series, network = data.prices, data.series, model.networks[tested]
    examples = network.examples(series)
    assert model.cutoff is not None
    test = predictions(network, examples, examples.after(model.cutoff), prices.timezone)

    horizon = run.horizon
    future = np.concatenate([prices.future_times(one.name, horizon) for one in series])
    keys = {
        "series": np.repeat(np.array([one.name for one in series], object), horizon),
        "origin": stamped(np.repeat([one.time[-1] for one in series], horizon), prices.timezone),
        "time": stamped(future, prices.timezone),
        "step": np.tile(np.arange(1, horizon + 1), len(series)),
        "base": np.repeat([one.level[-1] / one.shares[-1] for one in series], horizon),
    }
    forecasters = {name: model.networks[name] for name in runs} or {"recipe": network}
    paths = {name: forecaster.forecast(series, horizon).ravel() for name, forecaster in forecasters.items()}
    result = Assessment(prices, test, pd.DataFrame(keys | paths))
    return _with_default_model(result, model.settings.seed, run) if run.compare and len(test) else result


def predictions(network: Network, examples: Examples, ends: Integers, timezone: str | None) -> pd.DataFrame:
    """A row for each price in the examples' targets."""
    size, shares = examples.size, examples.shares[ends, -1:]
    names = np.array([series.name for series in examples.series], object)
    columns = {
        "series": np.repeat(names[examples.series_index[ends]], size),
        "origin": stamped(np.repeat(examples.times[ends, -1], size), timezone),
        "time": stamped(examples.times[ends + 1].ravel(), timezone),
        "step": np.tile(np.arange(1, size + 1), len(ends)),
        "actual": (examples.prices[ends + 1] / shares).ravel(),
        "recipe": (network.predict(examples, ends) / shares).ravel(),
        "no_change": np.repeat(examples.prices[ends, -1:] / shares, size),
    }
    return pd.DataFrame(columns)


def _with_default_model(result: Assessment, seed: int, run: Run) -> Assessment:
    """Its median is its prediction."""
    forecaster = Forecaster(
        run.horizon,
        steps=result.test["step"].unique().tolist(),
        start=result.test["origin"].min().isoformat(),
        refit_every=_NEVER_AGAIN,
        seed=seed,
        device=run.device,
        tensorboard=run.tensorboard,
    )
    try:
        forecast = forecaster.fit(result.prices).predict()
    except InputError as error:
        logger.info(f"nextbar's default model is left out: {str(error).splitlines()[0]}")
        return result
    assert forecast.evidence is not None  # only a loaded forecaster lacks its backtest
    past = forecast.evidence.predictions
    medians = past.loc[past["model"] == "nextbar", [*_KEYS, "q0.5"]].rename(columns=_RANGE)
    test = result.test.merge(medians, "left", on=_KEYS)
    if gaps := int(test["nextbar"].isna().sum()):
        logger.info(
            f"nextbar's default model had too little history for {count(gaps, 'prediction')} of the test, "
            'which count as "no change".'
        )
        test["nextbar"] = test["nextbar"].fillna(test["no_change"])
    ranges = forecast.table[[*_KEYS, *_RANGE]].rename(columns=_RANGE)
    return replace(result, test=test, forecast=result.forecast.merge(ranges, "left", on=_KEYS))
