"""Hand a recipe's choices to the engine's training loop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextbar.engine.devices import choose_device
from nextbar.engine.heads.losses import squared_error
from nextbar.engine.optimisers import Optimiser, Schedule
from nextbar.engine.population import Architecture, Population, random_stream
from nextbar.engine.sampling import NEVER, Batch, Windows
from nextbar.engine.stopping import after, loss_below
from nextbar.engine.tensorboard import TensorBoardLogger
from nextbar.engine.threads import map_groups
from nextbar.engine.training import Observer, Step, Trained, train
from nextbar.recipes.examples import Examples, Indices
from nextbar.recipes.line import Line
from nextbar.recipes.network import Network
from nextbar.recipes.weights import Initialiser
from nextbar.support.errors import InputError
from nextbar.support.progress import track

_HELD_OUT = 2048  # examples scored for the training logs, at most
_PROGRESS_EVERY = 10


@dataclass(frozen=True)
class Lesson:
    """What one network learns from. `held_out` and `name`, a folder's, are only for the training logs."""

    examples: Examples
    training: Indices
    held_out: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    name: str = "network"
    observers: Sequence[Observer] = ()

    def epoch_steps(self, batch: int) -> int:
        return math.ceil(len(self.training) / batch)


class Fit(NamedTuple):
    network: Network
    losses: NDArray[np.float32]  # on each step's batch


@dataclass(frozen=True)
class Trainer:
    """Minimises the mean squared error for `steps` steps, or until a batch's falls below `threshold`."""

    design: Architecture
    rule: str  # sgd, adam or rmsprop
    rate: float | Schedule
    batch: int
    steps: int
    threshold: float = 0.0
    replacement: bool = False  # draw each batch afresh, instead of going through shuffled epochs
    initialiser: Initialiser = Architecture.initial_weights
    seed: int = 0
    device: str = "auto"

    def fit(self, *lessons: Lesson, logbook: TensorBoardLogger | None = None) -> list[Fit]:
        """One network for each lesson, side by side on the cores."""
        if not all(len(lesson.training) for lesson in lessons):
            raise InputError(
                "no whole example comes before the test.\nTrain on more bars, or use fewer steps."
            )
        device, book = choose_device(self.device), logbook or TensorBoardLogger(None, "")
        kind = Line if Line.suits(self.design, device) else Population
        advance = track("Training", self.steps * len(lessons))

        def report(step: Step) -> None:
            if step.taken % _PROGRESS_EVERY == 0:
                advance(_PROGRESS_EVERY)

        def learn(number: int) -> Trained:
            lesson, streams = lessons[number], [random_stream(self.seed, number)]
            windows = Windows(
                lesson.examples.rows, lesson.examples.steps, 0, self.design.answers_once, device
            )
            sampler, everything = windows.random if self.replacement else windows.epochs, np.array([NEVER])

            def held_out() -> Batch:
                spacing = math.ceil(len(lesson.held_out) / _HELD_OUT)
                return windows.ending_at(lesson.held_out[None, ::spacing], everything)

            with book.watching([lesson.name], self.steps, held_out if len(lesson.held_out) else None) as logs:
                (trained,) = train(
                    kind(self.design, [self.initialiser(self.design, streams[0])], device),
                    sampler([lesson.training], everything, streams, self.batch),
                    squared_error,
                    Optimiser(self.rule, self.rate),
                    loss_below(self.threshold, self.steps) if self.threshold else after(self.steps),
                    streams,
                    [report, *lesson.observers, *logs],
                )
            advance(self.steps - len(trained.losses) // _PROGRESS_EVERY * _PROGRESS_EVERY)
            if trained.diverged:
                raise InputError(
                    f"training with {self.rule} diverged at step {len(trained.losses):,}.\n"
                    "Lower the learning rate, or let the recipe scale the data."
                )
            return trained

        size = self.design.group_size(lessons[0].examples.steps, self.batch, device)
        members = map_groups(lambda group: [learn(number) for number in group], range(len(lessons)), size)
        fits = []
        for lesson, trained in zip(lessons, members, strict=True):
            own = lesson.examples
            names = tuple(series.name for series in own.series) if self.design.embedding else ()
            fits.append(
                Fit(Network(self.design, trained.weights, own.scaler, own.steps, names), trained.losses)
            )
        return fits


def by_epoch(losses: NDArray[np.float32], epochs: int) -> NDArray[np.float64]:
    return losses.reshape(epochs, -1).mean(axis=1, dtype=np.float64)
