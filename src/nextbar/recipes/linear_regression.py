"""linear: a straight line fitted by mini-batch gradient descent, beside the least-squares answer."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nextbar.engine.population import Architecture, Weights, random_stream
from nextbar.engine.tensorboard import TensorBoardLogger
from nextbar.engine.training import Step
from nextbar.recipes import plots
from nextbar.recipes.datasets import Dataset, read_columns, read_one
from nextbar.recipes.examples import Examples, MinMax, Series
from nextbar.recipes.fitting import Lesson, Trainer, by_epoch
from nextbar.recipes.hyperparameters import Linear, Run
from nextbar.recipes.initialisers import keras
from nextbar.recipes.model import Model, Network
from nextbar.recipes.result import Result
from nextbar.recipes.scoring import assess
from nextbar.support.arrays import Floats
from nextbar.support.errors import InputError
from nextbar.support.phrases import count

_LINE = Architecture(1, 1, layers=0)  # its weights are the slope, then the intercept
LABELS = {"sgd": "SGD", "adam": "Adam", "least_squares": "Least squares"}
_SPREAD = 10.0  # of rescaled columns: the post's rates neither crawl nor diverge on it
_PATH_POINTS = 1000  # kept along the descent, at most


@dataclass(frozen=True)
class Data:
    x: Floats
    y: Floats
    labels: tuple[str, str] = ("x", "y")
    generated: bool = False
    dated: Dataset | None = None  # where x is the previous price


def read(source: Any, settings: Linear, reading: Mapping[str, Any]) -> Data:
    if source is None:
        if settings.x or settings.y or reading:
            raise InputError(
                "there is no file to read.\nGive one, as in: nextbar recipe linear data.csv --x A --y B"
            )
        x = np.linspace(0, settings.x_max, settings.points)
        noise = random_stream(settings.seed, -1).normal(0, settings.noise, settings.points)
        return Data(x, settings.true_intercept + settings.true_slope * x + noise, generated=True)
    if settings.x:
        if not settings.y:
            raise InputError(
                "--x needs --y.\nName both columns, or neither to regress a price on the one before."
            )
        x, y = read_columns(source, (settings.x, settings.y), reading)
        return Data(x, y, (settings.x, settings.y))
    # Standard input cannot be read twice.
    if not settings.y and "-" not in map(str, source if isinstance(source, list | tuple) else [source]):
        with suppress(InputError):
            x, y = read_columns(source, ("x", "y"), reading)
            return Data(x, y)
    try:
        dated = read_one(source, {**reading, "column": settings.y} if settings.y else reading)
    except InputError as error:
        raise InputError(f"{error}\nFor plain columns of numbers, name them with --x and --y.") from error
    (series,) = dated.series
    return Data(series.level[:-1], series.level[1:], ("the previous price", series.name), dated=dated)


def train(data: Data, settings: Linear, run: Run) -> Model:
    cutoff, known = None, len(data.x)
    if data.dated:
        examples = Examples(data.dated.series, None, 1)
        cutoff = examples.cutoff(settings.test_ratio)
        known = len(examples.until(cutoff))
    x, y = data.x[:known], data.y[:known]
    _check(x, data.labels[0])
    rescaled = settings.rescale and not data.generated
    x_scaler, y_scaler = (_standardiser(values) if rescaled else MinMax() for values in (x, y))
    lesson = pairs(x_scaler.scale(data.x), y_scaler.scale(data.y), known)

    logs, networks, curves, lines = TensorBoardLogger(run.tensorboard, "linear"), {}, {}, {}
    for rule in ("sgd", "adam") if settings.optimizer == "both" else (settings.optimizer,):
        trainer = make_trainer(settings, rule, lesson, run.device)
        path = _Trajectory(trainer.steps)
        (fit,) = trainer.fit(replace(lesson, name=rule, observers=[path]), logger=logs)
        steps, slopes, intercepts = np.array(path.points).T
        slopes = slopes * y_scaler.span / x_scaler.span
        intercepts = y_scaler.restore(intercepts, intercepts) - slopes * x_scaler.low
        epoch = lesson.epoch_steps(settings.batch_size)
        curves[rule] = np.array([steps / epoch, slopes, intercepts])
        curves[f"{rule}_loss"] = by_epoch(fit.losses, trainer.steps // epoch) * y_scaler.span**2
        lines[rule] = {"slope": slopes[-1], "intercept": intercepts[-1]}
        networks[rule] = Network(_LINE, np.array([slopes[-1], intercepts[-1]], np.float32), MinMax(), 1)
    slope = np.cov(x, y)[0, 1] / x.var(ddof=1)
    lines["least_squares"] = {"slope": slope, "intercept": y.mean() - slope * x.mean()}
    return Model("linear", settings, networks, cutoff, {"training_points": known, "lines": lines}, curves)


def pairs(x: Floats, y: Floats, known: int) -> Lesson:
    """Points as examples of one step, whose target is y and not the next x."""
    padded = np.append(x, [0, 0])
    examples = Examples([Series("", np.arange(len(padded)).astype("M8[us]"), padded, padded)], None, 1)
    examples.rows.targets[: len(y), 0] = y
    return Lesson(examples, np.arange(known), np.arange(known, len(x)))


def make_trainer(settings: Linear, rule: str, lesson: Lesson, device: str = "auto") -> Trainer:
    rate, epochs = getattr(settings, f"{rule}_learning_rate"), getattr(settings, f"{rule}_epochs")
    return Trainer(
        _LINE,
        rule,
        rate,
        settings.batch_size,
        epochs * lesson.epoch_steps(settings.batch_size),
        initialiser=_normal_slope if rule == "sgd" else keras,
        seed=settings.seed,
        device=device,
    )


def present(model: Model, data: Data, run: Run) -> Result:
    if (model.cutoff is None) != (data.dated is None):
        kind = "plain points" if model.cutoff is None else "prices"
        raise InputError(f"this line was fitted to {kind}.\nGive it the same kind of data, or train again.")
    _check(data.x, data.labels[0])
    lines = {}
    for name, line in model.facts["lines"].items():
        errors = line["intercept"] + line["slope"] * data.x - data.y
        lines[name] = line | {"mse": np.mean(errors**2), "mae": np.mean(np.abs(errors))}
    chosen = list(model.networks)[-1]
    assessment = assess(model, data.dated, run, chosen) if data.dated else None

    def draw() -> dict[str, Any]:
        named = {LABELS[name]: line for name, line in lines.items()}
        paths = {LABELS[rule]: model.curves[rule] for rule in model.networks}
        losses = {LABELS[rule]: model.curves[f"{rule}_loss"] for rule in model.networks}
        figures = {
            "path": plots.descent(paths, lines["least_squares"]),
            "fit": plots.lines_through(data.x, data.y, named, data.labels),
            "loss": plots.losses(losses, "Epoch"),
        }
        if assessment and data.dated:
            (series,) = data.dated.series
            figures["test"] = plots.test_prices(assessment, series.name)
            figures["forecast"] = plots.forecast(assessment, series)
        return figures

    table = pd.DataFrame([[LABELS[name], *line.values()] for name, line in lines.items()])
    table.columns = ["Method", "Slope", "Intercept", "MSE", "MAE"]
    subject = "generated points" if data.generated else f"{data.labels[1]} against {data.labels[0]}"
    title = f"The lines, scored on all {count(len(data.x), 'point')}"
    return Result(model, subject, assessment, draw, {title: table}, lines[chosen] | {"lines": lines})


class _Trajectory:
    """The step, slope and intercept along the way: often at first, when the slope moves fastest."""

    def __init__(self, steps: int) -> None:
        self.wanted = {*np.geomspace(1, steps, _PATH_POINTS).round().astype(int).tolist(), steps}
        self.points: list[list[float]] = []

    def __call__(self, step: Step) -> None:
        if step.taken in self.wanted:
            self.points.append([step.taken, *step.population.members()[0].tolist()])


def _normal_slope(architecture: Architecture, stream: np.random.Generator) -> Weights:
    return np.array([stream.normal(), 0], np.float32)


def _standardiser(values: Floats) -> MinMax:
    mean = float(values.mean())
    return MinMax(mean, mean + (float(values.std()) / _SPREAD or max(1.0, abs(mean))))


def _check(x: Floats, label: str) -> None:
    if len(x) < 3 or x.min() == x.max():
        raise InputError(f"a line needs three points and two different values of {label}.\nGive more data.")
