"""house-rnn: a wide ReLU RNN that learns the next month at every step, until its error passes a threshold.

The post trains on every price and has no test. So do its runs here, and one more network, which never
sees the latest prices, takes the test.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, product
from typing import Any

import numpy as np
import pandas as pd

from nextbar.engine.cells import CELLS
from nextbar.engine.population import Architecture, Weights
from nextbar.engine.tensorboard import TensorBoardLogger
from nextbar.engine.training import Step
from nextbar.recipes import plots
from nextbar.recipes.datasets import Dataset, read_one
from nextbar.recipes.examples import Examples, MinMax, Series
from nextbar.recipes.fitting import Lesson, Trainer
from nextbar.recipes.hyperparameters import HouseRnn, Run
from nextbar.recipes.initialisers import tensorflow
from nextbar.recipes.model import Model, Network
from nextbar.recipes.result import Result
from nextbar.recipes.scoring import assess, predictions

_UNITS = 1000  # the post's
_MOST_SCORED = 2000  # examples, for the training error of a long series


class _Checkpoints:
    """Keeps the weights that a run would have ended with, had it stopped at each threshold."""

    def __init__(self, thresholds: Sequence[float]) -> None:
        self.thresholds = thresholds
        self.kept: dict[float, tuple[int, float, Weights]] = {}

    def __call__(self, step: Step) -> None:
        loss = float(step.losses[0])
        for threshold in self.thresholds:
            if threshold not in self.kept and (loss < threshold or not step.continuing[0]):
                self.kept[threshold] = step.taken, loss, step.population.members()[0]


def read(source: Any, settings: HouseRnn, reading: Mapping[str, Any]) -> Dataset:
    return read_one(source, reading)


def train(data: Dataset, settings: HouseRnn, run: Run) -> Model:
    (series,) = data.series
    whole = Examples([series], MinMax.fit(series.level), settings.n_steps)
    cutoff = whole.cutoff(settings.test_ratio)
    early = Examples([series], MinMax.fit(series.until(cutoff)), settings.n_steps)
    checkpoints = {number: _Checkpoints(_thresholds(settings)) for number in range(1, settings.runs + 1)}
    lessons = [Lesson(early, early.until(cutoff), early.after(cutoff), "test")]
    lessons += [Lesson(whole, whole.ends, name=f"run-{n}", observers=[checkpoints[n]]) for n in checkpoints]
    logs = TensorBoardLogger(run.tensorboard, "house-rnn")
    fits = make_trainer(settings, run.device).fit(*lessons, logger=logs)

    networks, runs = {"test": fits[0].network}, []
    for number, threshold in product(checkpoints, _thresholds(settings)):
        iterations, loss, weights = checkpoints[number].kept[threshold]
        network = networks[_name(number, threshold)] = replace(fits[number].network, weights=weights)
        row = {"run": number, "threshold": threshold, "reached": loss < threshold, "iterations": iterations}
        runs.append(row | {"batch_mse": loss, "training_mse": _training_error(network, whole)})
    final = [row["training_mse"] for row in runs if row["threshold"] == min(settings.thresholds)]
    facts = {
        "examples": len(whole),
        "n_neurons": fits[0].network.architecture.hidden,
        "training_mse": np.mean(final),
        "runs": runs,
    }
    curves = {lesson.name: fit.losses for lesson, fit in zip(lessons, fits, strict=True)}
    return Model("house-rnn", settings, networks, cutoff, facts, curves)


def make_trainer(settings: HouseRnn, device: str = "auto") -> Trainer:
    units = settings.n_neurons or int(_UNITS / math.sqrt(CELLS[settings.cell].gates))
    return Trainer(
        Architecture(1, 1, settings.cell, units, one_bias=True),
        "adam",
        settings.learning_rate,
        settings.batch_size,
        settings.n_iter,
        min(settings.thresholds),
        replacement=True,
        initialiser=tensorflow,
        seed=settings.seed,
        device=device,
    )


def present(model: Model, data: Dataset, run: Run) -> Result:
    thresholds, numbers = _thresholds(model.settings), range(1, model.settings.runs + 1)
    groups = {f"MSE {mse:g}": [_name(number, mse) for number in numbers] for mse in thresholds}
    assessment = assess(model, data, run, "test", list(chain(*groups.values())))
    (series,) = data.series

    def draw() -> dict[str, Any]:
        last = model.networks[_name(numbers[-1], thresholds[-1])]
        examples = last.examples([series])
        fitted = predictions(last, examples, examples.ends, data.prices.timezone)
        middle = max(len(series.time) // 2, last.steps + 1)
        first_half = Series(series.name, series.time[:middle], series.level[:middle], series.shares[:middle])
        replayed = fitted.iloc[middle - last.steps :]
        return {
            "fit": plots.fit(fitted),
            "replay": plots.replay(replayed, last.forecast([first_half], min(len(replayed), last.steps))[0]),
            "forecast": plots.forecast(assessment, series, groups),
            "test": plots.test_prices(assessment, series.name),
            "loss": plots.losses(dict(sorted(model.curves.items())), "Iteration"),
        }

    runs = pd.DataFrame(model.facts["runs"])
    runs.columns = ["Run", "Threshold", "Reached", "Iterations", "Batch MSE", "Training MSE"]
    return Result(model, series.name, assessment, draw, {"The runs, trained on every price": runs})


def _thresholds(settings: HouseRnn) -> list[float]:
    return sorted(set(settings.thresholds), reverse=True)


def _name(run: int, threshold: float) -> str:
    return f"run{run}_mse{threshold:g}"


def _training_error(network: Network, examples: Examples) -> float:
    """Over every step of the examples, as in training."""
    ends = examples.ends[:: math.ceil(len(examples) / _MOST_SCORED)]
    targets = examples.rows.targets[ends + np.arange(1 - examples.steps, 1)[:, None]]
    return float(np.mean((network.outputs(examples, ends) - targets) ** 2, dtype=np.float64))
