"""window-lstm: an LSTM on non-overlapping windows of prices, each relative to the one before."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nextbar.api.reading import load_prices
from nextbar.engine.optimisers import decay_by_epoch
from nextbar.engine.population import Architecture, Weights
from nextbar.engine.state_dict import from_state_dict, to_state_dict
from nextbar.engine.tensorboard import TensorBoardLogger
from nextbar.engine.training import Step
from nextbar.recipes import plots
from nextbar.recipes.datasets import Dataset, read_again, read_series
from nextbar.recipes.examples import Examples, Relative, bars_needed
from nextbar.recipes.fitting import Lesson, Trainer, by_epoch
from nextbar.recipes.hyperparameters import Run, WindowLstm
from nextbar.recipes.initialisers import tensorflow
from nextbar.recipes.model import Model
from nextbar.recipes.result import Result
from nextbar.recipes.scoring import assess
from nextbar.support.phrases import some

logger = logging.getLogger(__name__)

_PLOTTED = 4  # series


class _MeanWeights:
    """Averages the weights of the steps after `start`.

    RMSProp's steps do not shrink with the gradient. Each shifts every prediction by a good part of a day's
    move, so the test would mostly score the luck of the last batch.
    """

    def __init__(self, start: int) -> None:
        self.start, self.count, self.total = start, 0, np.zeros(1)

    def __call__(self, step: Step) -> None:
        if step.taken > self.start:
            self.count, self.total = self.count + 1, self.total + step.population.members()[0]

    @property
    def weights(self) -> Weights:
        return (self.total / self.count).astype(np.float32)


def read(source: Any, settings: WindowLstm, reading: Mapping[str, Any]) -> Dataset:
    prices = load_prices(source, dict(reading))
    everything = sorted(read_series(prices), key=lambda series: (series.time[0], series.name))
    needed = bars_needed(settings.num_steps, settings.input_size)
    usable = [series for series in everything if len(series.time) >= needed] or everything
    chosen = usable[: settings.stock_count]
    if len(chosen) < len(everything):
        names = {series.name for series in chosen}
        left_out = [series.name for series in everything if series.name not in names]
        logger.info(f"Left out as past --stock-count, or shorter than {needed} bars: {some(left_out)}.")
        prices = read_again(prices.table[prices.table["series"].isin(names)], reading)
    return Dataset(prices, chosen)


def train(data: Dataset, settings: WindowLstm, run: Run) -> Model:
    size = settings.input_size
    examples = Examples(data.series, Relative() if settings.normalize else None, settings.num_steps, size)
    cutoff = examples.cutoff(settings.test_ratio)
    lesson = Lesson(examples, examples.until(cutoff), examples.after(cutoff))
    logs = TensorBoardLogger(run.tensorboard, "window-lstm", [series.name for series in data.series])
    trainer = make_trainer(settings, lesson, run.device)
    mean = _MeanWeights(trainer.steps - lesson.epoch_steps(settings.batch_size))
    (fit,) = trainer.fit(replace(lesson, observers=[mean]), logger=logs)
    network = replace(fit.network, weights=mean.weights) if settings.average else fit.network
    facts = {
        "examples": len(examples),
        "training_examples": len(lesson.training),
        "test_examples": len(lesson.held_out),
    }
    curves = {"loss": by_epoch(fit.losses, settings.max_epoch)}
    return Model("window-lstm", settings, {"network": network}, cutoff, facts, curves)


def make_trainer(settings: WindowLstm, lesson: Lesson, device: str = "auto") -> Trainer:
    architecture = Architecture(
        settings.input_size,
        settings.input_size,
        hidden=settings.lstm_size,
        layers=settings.num_layers,
        dropout=1 - settings.keep_prob,
        last_step=True,
        series=len(lesson.examples.series),
        embedding=settings.embed_size,
        forget_bias=settings.forget_bias,
        one_bias=True,
    )
    epoch = lesson.epoch_steps(settings.batch_size)
    return Trainer(
        architecture,
        "rmsprop",
        decay_by_epoch(settings.init_learning_rate, settings.learning_rate_decay, settings.init_epoch, epoch),
        settings.batch_size,
        settings.max_epoch * epoch,
        initialiser=_initial_weights,
        seed=settings.seed,
        device=device,
    )


def _initial_weights(architecture: Architecture, stream: np.random.Generator) -> Weights:
    """The post's head: a standard normal truncated at two, and a bias of 0.1."""
    named = to_state_dict(architecture, tensorflow(architecture, stream))
    head = stream.normal(size=named["head.weight"].shape)
    while (outside := np.abs(head) > 2).any():
        head[outside] = stream.normal(size=outside.sum())
    bias = np.full(architecture.outputs, 0.1)
    return from_state_dict(architecture, named | {"head.weight": head, "head.bias": bias})


def present(model: Model, data: Dataset, run: Run) -> Result:
    assessment = assess(model, data, run)

    def draw() -> dict[str, Any]:
        figures = {}
        for series in data.series[:_PLOTTED]:
            suffix = f" {series.name}" if len(data.series) > 1 else ""
            figures[f"test{suffix}"] = plots.test_prices(assessment, series.name)
            figures[f"changes{suffix}"] = plots.test_changes(assessment, series.name)
            figures[f"forecast{suffix}"] = plots.forecast(assessment, series)
        return figures | {"loss": plots.losses({"training": model.curves["loss"]}, "Epoch")}

    return Result(model, some([series.name for series in data.series]), assessment, draw)
