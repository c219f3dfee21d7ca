"""stacked-lstm: two LSTM layers on the last 60 opening prices, min-max scaled."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nextbar.data.prices import Prices
from nextbar.data.read_options import ReadOptions
from nextbar.data.selection import within_dates
from nextbar.engine.population import Architecture
from nextbar.engine.tensorboard import TensorBoardLogger
from nextbar.recipes import plots
from nextbar.recipes.datasets import Dataset, read_again, read_one, read_series
from nextbar.recipes.examples import Examples, MinMax
from nextbar.recipes.fitting import Lesson, Trainer, by_epoch
from nextbar.recipes.hyperparameters import Run, StackedLstm
from nextbar.recipes.initialisers import keras
from nextbar.recipes.model import Model
from nextbar.recipes.result import Result
from nextbar.recipes.scoring import assess
from nextbar.support.arrays import Array
from nextbar.support.errors import InputError
from nextbar.support.phrases import count

logger = logging.getLogger(__name__)

_LONGEST_GAP, _RECENT_BARS = 3, 260  # between the two files, over the longest among the last training bars


@dataclass(frozen=True)
class Data(Dataset):
    column: str
    cutoff: np.datetime64 | None  # where a date or a test file sets it
    test_after: np.datetime64 | None  # where the test file does not follow on


def read(source: Any, settings: StackedLstm, reading: Mapping[str, Any]) -> Data:
    """Two sources are a training file and a test file."""
    pair = isinstance(source, list | tuple) and len(source) == 2
    files = [read_one(part, reading).prices for part in (source if pair else [source])]
    prices = _joined(files[0], files[1], reading) if pair else files[0]
    column = reading.get("column") or "open"
    if not reading.get("column"):
        has_open = np.isfinite(prices.histories[0].open)
        if has_open.mean() > 0.5:
            prices = _opens(prices, has_open, reading)
        else:
            column = "close"
            logger.info("The post uses opening prices, and there are few or none, so this uses the close.")
    (series,) = read_series(prices)

    cutoff = files[0].histories[0].time[-1] if pair else None
    test_after = None if cutoff is None else _after_any_gap(series.time, cutoff, settings.t_step)
    if settings.train_until:
        try:
            (training,) = within_dates(list(prices.bars.values()), ReadOptions(until=settings.train_until))
        except InputError as error:
            message = str(error).replace("--since and --until leave", "--until leaves")
            raise InputError(message.replace("--until", "--train-until")) from None
        cutoff = training.time[-1]
    return Data(prices, [series], column, cutoff, test_after)


def _joined(training: Prices, test: Prices, reading: Mapping[str, Any]) -> Prices:
    if training.frequency != test.frequency or training.timezone != test.timezone:
        raise InputError("the two files differ in frequency or time zone.\nGive two parts of one series.")
    later = test.histories[0].time > training.histories[0].time[-1]
    if not later.any():
        raise InputError(
            "the second file has no bar after the first.\nGive the training file, then the test file."
        )
    if not later.all():
        logger.info(
            f"Left out of the test: {count(int((~later).sum()), 'bar')} no later than the training file."
        )
    table = pd.concat([training.table, test.table[later]], join="inner", ignore_index=True)
    return read_again(table.assign(series=training.histories[0].name), reading)


def _opens(prices: Prices, has_open: Array, reading: Mapping[str, Any]) -> Prices:
    """The open in place of the close, with the same adjustment for splits."""
    if not has_open.all():
        logger.info(f"Left out {count(int((~has_open).sum()), 'bar')} without a usable opening price.")
    table = prices.table[has_open]
    if "adj_close" in table:
        table = table.assign(adj_close=table["adj_close"] * table["open"] / table["close"])
    table = table.assign(close=table["open"])
    return read_again(table.drop(columns=["open", "high", "low"], errors="ignore"), reading)


def _after_any_gap(time: Array, cutoff: np.datetime64, steps: int) -> np.datetime64 | None:
    """The first test examples look back into the training file, unless the test file starts much later."""
    known = int(time.searchsorted(cutoff, "right"))
    gaps = np.diff(time[max(0, known - _RECENT_BARS) : known + 1])
    if known == len(time) or len(gaps) < 2 or gaps[-1] <= _LONGEST_GAP * gaps[:-1].max():
        return None
    logger.info(f"The test file does not follow on, so its first {steps} bars only start the windows.")
    return time[min(known + steps, len(time)) - 1]


def train(data: Data, settings: StackedLstm, run: Run) -> Model:
    (series,), cutoff = data.series, data.cutoff
    if cutoff is None:
        cutoff = Examples(data.series, None, settings.t_step).cutoff(settings.test_ratio)
    scaler = MinMax.fit(series.until(cutoff))
    examples = Examples(data.series, scaler, settings.t_step)
    lesson = Lesson(examples, examples.until(cutoff), examples.after(cutoff))
    if not len(lesson.held_out):
        raise InputError("no bar is left for the test.\nChoose an earlier --train-until.")
    logs = TensorBoardLogger(run.tensorboard, "stacked-lstm")
    (fit,) = make_trainer(settings, lesson, run.device).fit(lesson, logger=logs)
    facts = {
        "column": data.column,
        "training_examples": len(lesson.training),
        "first_scaled_values": scaler.scale(series.level[:3]).tolist(),
    }
    curves = {"loss": by_epoch(fit.losses, settings.epochs)}
    return Model("stacked-lstm", settings, {"network": fit.network}, cutoff, facts, curves)


def make_trainer(settings: StackedLstm, lesson: Lesson, device: str = "auto") -> Trainer:
    architecture = Architecture(
        1,
        1,
        hidden=settings.units,
        layers=settings.layers,
        dropout=settings.dropout,
        last_step=True,
        one_bias=True,
    )
    steps = settings.epochs * lesson.epoch_steps(settings.batch_size)
    return Trainer(
        architecture, "adam", settings.learning_rate, settings.batch_size, steps,
        initialiser=keras, seed=settings.seed, device=device,
    )  # fmt: skip


def present(model: Model, data: Data, run: Run) -> Result:
    starts = [time for time in (model.cutoff, data.test_after) if time is not None]
    assessment = assess(replace(model, cutoff=np.max(starts)), data, run)
    name = data.series[0].name

    def draw() -> dict[str, Any]:
        return {
            "test": plots.test_prices(assessment, name),
            "scatter": plots.test_scatter(assessment, name),
            "changes": plots.test_changes(assessment, name),
            "forecast": plots.forecast(assessment, data.series[0]),
            "loss": plots.losses({"training": model.curves["loss"]}, "Epoch"),
        }

    return Result(model, f"{name} ({data.column})", assessment, draw)
