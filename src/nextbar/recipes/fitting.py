"""Hand a recipe's choices to the engine's training loop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from nextbar.engine.cpu.threads import map_groups
from nextbar.engine.devices import choose_device
from nextbar.engine.heads.fused_loss import squared_error
from nextbar.engine.optimisers import Optimiser, Schedule
from nextbar.engine.population import Architecture, Population, random_stream
from nextbar.engine.sampling import NEVER, Batch, Windows
from nextbar.engine.stopping import after, loss_below
from nextbar.engine.tensorboard import TensorBoardLogger
from nextbar.engine.training import Observer, Step, train
from nextbar.recipes.examples import Examples
from nextbar.recipes.initialisers import Initialiser
from nextbar.recipes.model import Network
from nextbar.support.arrays import Floats, Floats32, Integers
from nextbar.support.errors import InputError
from nextbar.support.progress import track

_HELD_OUT = 2048  # examples scored for the training logs, at most
_PROGRESS_EVERY = 10  # steps


@dataclass(frozen=True)
class Lesson:
    """One network's training set. `held_out` and `name`, a folder's, are only for the training logs."""

    examples: Examples
    training: Integers
    held_out: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    name: str = "network"
    observers: Sequence[Observer] = ()

    def epoch_steps(self, batch: int) -> int:
        return math.ceil(len(self.training) / batch)


class Fit(NamedTuple):
    network: Network
    losses: Floats32  # on each step's batch


class _Line(Population):
    """One straight line's mean squared error, differentiated by hand: on ten points, autograd is most of a step."""

    def __call__(self, batch: Batch, noise: Any = None) -> torch.Tensor:
        slope, intercept = self.weights[0, :2].tolist()
        self._batch, self._outputs = batch, (batch.inputs * slope).add_(intercept)
        return self._outputs

    def gradient(self, losses: torch.Tensor) -> torch.Tensor:
        """Of the loss on the last batch that it was called on."""
        errors, gradient = (self._outputs - self._batch.targets).numpy().ravel(), self._gradient.numpy()[0]
        with np.errstate(all="ignore"):  # the training loop reports a divergence
            gradient[:2] = errors @ self._batch.inputs.numpy().ravel(), errors.sum()
            gradient *= 2 / len(errors)
        return self._gradient


@dataclass(frozen=True)
class Trainer:
    """Minimises the mean squared error for `steps` steps, or until a batch's falls below `threshold`."""

    architecture: Architecture
    rule: str  # sgd, adam or rmsprop
    rate: float | Schedule
    batch: int
    steps: int
    threshold: float = 0.0
    replacement: bool = False  # draw each batch afresh, instead of going through shuffled epochs
    initialiser: Initialiser = Architecture.initial_weights
    seed: int = 0
    device: str = "auto"

    def fit(self, *lessons: Lesson, logger: TensorBoardLogger | None = None) -> list[Fit]:
        """One network for each lesson, side by side on the cores."""
        if not all(len(lesson.training) for lesson in lessons):
            raise InputError(
                "no whole example comes before the test.\nTrain on more bars, or use fewer steps."
            )
        architecture, device = self.architecture, choose_device(self.device)
        logs = logger or TensorBoardLogger(None, "")
        kind = _Line if architecture.shapes == {"head": (2, 1)} and device.type == "cpu" else Population
        advance = track("Training", self.steps * len(lessons))

        def report(step: Step) -> None:
            if step.taken % _PROGRESS_EVERY == 0:
                advance(_PROGRESS_EVERY)

        def fit_one(number: int) -> Fit:
            lesson, streams = lessons[number], [random_stream(self.seed, number)]
            examples = lesson.examples
            windows = Windows(examples.rows, examples.steps, 0, architecture.answers_once, device)
            sampler, no_cutoff = windows.random if self.replacement else windows.epochs, np.array([NEVER])

            def held_out() -> Batch:
                spacing = math.ceil(len(lesson.held_out) / _HELD_OUT)
                return windows.ending_at(lesson.held_out[None, ::spacing], no_cutoff)

            with logs.watching([lesson.name], self.steps, held_out if len(lesson.held_out) else None) as log:
                (trained,) = train(
                    kind(architecture, [self.initialiser(architecture, streams[0])], device),
                    sampler([lesson.training], no_cutoff, streams, self.batch),
                    squared_error,
                    Optimiser(self.rule, self.rate),
                    loss_below(self.threshold, self.steps) if self.threshold else after(self.steps),
                    streams,
                    [report, *lesson.observers, *log],
                )
            advance(self.steps - len(trained.losses) // _PROGRESS_EVERY * _PROGRESS_EVERY)
            if trained.diverged:
                raise InputError(
                    f"training with {self.rule} diverged at step {len(trained.losses):,}.\n"
                    "Lower the learning rate, or let the recipe scale the data."
                )
            names = tuple(series.name for series in examples.series) if architecture.embedding else ()
            network = Network(architecture, trained.weights, examples.scaler, examples.steps, names)
            return Fit(network, trained.losses)

        size = architecture.group_size(lessons[0].examples.steps, self.batch, device)
        return map_groups(lambda group: list(map(fit_one, group)), range(len(lessons)), size)


def by_epoch(losses: Floats32, epochs: int) -> Floats:
    return losses.reshape(epochs, -1).mean(axis=1, dtype=np.float64)
