"""What the posts leave out: the same test for "no change" and nextbar's default model, and a forecast."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nextbar.api.forecaster import Forecaster
from nextbar.data.history import stamped
from nextbar.data.prices import Prices
from nextbar.recipes.examples import Examples, Indices, Series
from nextbar.recipes.model import Model
from nextbar.recipes.network import Network
from nextbar.recipes.settings import Run
from nextbar.support.errors import InputError
from nextbar.support.phrases import count

logger = logging.getLogger(__name__)

LABELS = {"recipe": "the recipe", "no_change": "no change", "nextbar": "nextbar's default model"}
_KEYS = ["series", "origin", "step"]
_RANGE = {"q0.1": "nextbar_q0.1", "q0.5": "nextbar", "q0.9": "nextbar_q0.9"}
_NEVER_AGAIN = 10**9  # bars between refits: like the recipe, the default model is fitted once
_LEVEL = 0.02  # errors within this share of each other count as the same


@dataclass(frozen=True)
class Assessment:
    """Prices are in the origin's quoted units."""

    test: pd.DataFrame  # series, origin, time, step, actual, and a column for each of LABELS
    forecast: pd.DataFrame  # series, origin, time, step, base, and a column for each forecaster

    @property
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
        scores = self.scores
        rmse = scores["rmse"]
        return {
            "test_rmse": rmse.get("recipe"),
            "no_change_rmse": rmse.get("no_change"),
            "nextbar_rmse": rmse.get("nextbar"),
            "test_predictions": len(self.test),
            "scores": scores.to_dict("index"),
        }

    @property
    def verdict(self) -> list[str]:
        if self.test.empty:
            return ["There is no test: no price comes after those that the model was trained on."]
        sentences = []
        for name, ratio in self.scores["ratio"].drop("no_change").dropna().items():
            words = (
                "worse than" if ratio > 1 + _LEVEL else "better than" if ratio < 1 - _LEVEL else "level with"
            )
            sentences.append(
                f'On the test, {LABELS[name]} was {words} "no change": its error is {ratio:,.3f} times as large.'
            )
        return sentences or ['The price never moved in the test, so nothing can beat "no change".']


def assess(
    model: Model, tested: str, ahead: Mapping[str, str], prices: Prices, series: Sequence[Series], run: Run
) -> Assessment:
    """Test the network named `tested` after the model's cut-off. `ahead` maps forecast columns to networks."""
    network = model.networks[tested]
    examples = network.examples(series)
    assert model.cutoff is not None
    test = predictions(network, examples, examples.after(model.cutoff), prices.timezone)

    horizon = run.horizon
    future = np.concatenate([prices.future_times(own.name, horizon) for own in series])
    keys = {
        "series": np.repeat(np.array([own.name for own in series], object), horizon),
        "origin": stamped(np.repeat([own.time[-1] for own in series], horizon), prices.timezone),
        "time": stamped(future, prices.timezone),
        "step": np.tile(np.arange(1, horizon + 1), len(series)),
        "base": np.repeat([own.level[-1] / own.shares[-1] for own in series], horizon),
    }
    paths = {column: model.networks[name].forecast(series, horizon).ravel() for column, name in ahead.items()}
    result = Assessment(test, pd.DataFrame(keys | paths))
    if run.compare and len(test):
        return _with_default_model(result, prices, model.settings.seed, run)
    return result


def predictions(network: Network, examples: Examples, ends: Indices, timezone: str | None) -> pd.DataFrame:
    """A row for each price in the examples' targets."""
    size, shares = examples.size, examples.shares[ends, -1:]
    names = np.array([own.name for own in examples.series], object)
    return pd.DataFrame(
        {
            "series": np.repeat(names[examples.owner[ends]], size),
            "origin": stamped(np.repeat(examples.times[ends, -1], size), timezone),
            "time": stamped(examples.times[ends + 1].ravel(), timezone),
            "step": np.tile(np.arange(1, size + 1), len(ends)),
            "actual": (examples.prices[ends + 1] / shares).ravel(),
            "recipe": (network.predict(examples, ends) / shares).ravel(),
            "no_change": np.repeat(examples.prices[ends, -1:] / shares, size),
        }
    )


def _with_default_model(own: Assessment, prices: Prices, seed: int, run: Run) -> Assessment:
    """Its median is its prediction."""
    forecaster = Forecaster(
        run.horizon,
        steps=own.test["step"].unique().tolist(),
        start=own.test["origin"].min().isoformat(),
        refit_every=_NEVER_AGAIN,
        seed=seed,
        device=run.device,
        tensorboard=run.tensorboard,
    )
    try:
        forecast = forecaster.fit(prices).predict()
    except InputError as error:
        logger.info(f"nextbar's default model is left out: {str(error).splitlines()[0]}")
        return own
    assert forecast.evidence is not None  # only a loaded forecaster lacks its backtest
    past = forecast.evidence.predictions
    medians = past.loc[past["model"] == "nextbar", [*_KEYS, "q0.5"]].rename(columns=_RANGE)
    test = own.test.merge(medians, "left", on=_KEYS)
    if gaps := int(test["nextbar"].isna().sum()):
        logger.info(
            f"nextbar's default model had too little history for {count(gaps, 'prediction')} of the test, "
            'which count as "no change".'
        )
        test["nextbar"] = test["nextbar"].fillna(test["no_change"])
    ranges = forecast.table[[*_KEYS, *_RANGE]].rename(columns=_RANGE)
    return Assessment(test, own.forecast.merge(ranges, "left", on=_KEYS))
