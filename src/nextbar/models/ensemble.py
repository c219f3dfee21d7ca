"""An ensemble of recurrent networks for each fold, all trained as one population."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from nextbar.engine.classes import ClassHead
from nextbar.engine.optimisers import Optimiser, one_cycle
from nextbar.engine.population import Architecture, Population, affine, random_stream
from nextbar.engine.quantiles import QuantileHead
from nextbar.engine.recurrence import reversed_in_time
from nextbar.engine.sampling import Batch, Rows, Windows
from nextbar.engine.stopping import EarlyStopping, StopRule, after
from nextbar.engine.threads import map_groups
from nextbar.engine.training import Trained, evaluate, train
from nextbar.errors import InputError
from nextbar.features.labels import Labels
from nextbar.features.panel import Panel
from nextbar.models.devices import choose_device
from nextbar.models.logbook import Logbook, run_name, unseen
from nextbar.models.prediction import WINDOWS_AT_ONCE, mean_prediction
from nextbar.models.protocol import Fold, Origins, State
from nextbar.models.shortcut import Shortcut
from nextbar.progress import track
from nextbar.settings import Settings
from nextbar.workers import on_cluster, spread

logger = logging.getLogger(__name__)

# Training lasts longer, and moves faster, with the number of bars to learn from.
_ITERATIONS = {700: 20, 20_000: 105, 250_000: 500}
_RATES = {20_000: 0.005, 100_000: 0.02}
_HELD_OUT = 0.15
_MOST_GIGABYTES = 8


class _Lesson(NamedTuple):
    """What one fold's members learn from."""

    fold: Fold
    cutoff: int  # of the training labels: before the fold's own where some are held out
    ends: NDArray[np.int64]  # the rows on which a training window may end
    held_out: NDArray[np.int64]
    iterations: int
    rate: float
    shortcut: Shortcut | None
    start: NDArray[Any] | None = None


class _Member(NamedTuple):
    train: Callable[[Sequence[tuple[_Lesson, int]]], list[Trained]]  # any members of its ensemble
    lesson: _Lesson
    number: int


class Course(NamedTuple):
    """An ensemble and what it learns. `labels` has a row for each of the panel's."""

    ensemble: "Ensemble"
    labels: Labels
    shortcuts: Sequence[Shortcut] = ()  # by fold, each of which learns what its own leaves
    starts: Sequence[NDArray[Any]] = ()  # by fold: the head's constants before training


@dataclass(frozen=True, eq=False)
class Ensemble:
    settings: Settings
    head: QuantileHead | ClassHead
    name: str = ""  # keys its members' random streams and its part of a state; the close has none
    inputs: NDArray[np.float32] | None = None  # the panel's and then more of its own, if it has any
    alongside: Sequence[Course] = ()  # train in the same population, and join its states under their names

    def fit(
        self, panel: Panel, labels: Labels, folds: Sequence[Fold], shortcuts: Sequence[Shortcut] = ()
    ) -> list[State]:
        """One state per fold: from one population here, or from one for each fold on a cluster."""
        courses = [Course(replace(self, alongside=()), labels, shortcuts), *self.alongside]
        self._check_size(panel, len(folds) * sum(course.ensemble.settings.members for course in courses))
        if not on_cluster():
            return _fit_population(panel, courses, folds, range(len(folds)))
        advance, states = track("Training networks", len(folds)), []
        for fitted in spread(
            _fit_population, [panel.portable, courses, folds], ([at] for at in range(len(folds)))
        ):
            states += fitted
            advance(1)
        return states

    def predict(self, state: State, panel: Panel, origins: Origins) -> NDArray[np.float32]:
        """[origin label ...]: the mean of the members' predictions."""
        none = np.empty((len(panel.inputs.values), 0))
        windows = self._windows(panel, none.astype(np.float32), none.astype(np.int64))
        own = state | {key: state[self.name + key] for key in ("weights", "informed")}
        design = self._architecture(panel, len(state["series"]))
        return mean_prediction(design, self.head.predict, windows, own, panel, origins)

    def inputs_of(self, panel: Panel) -> NDArray[np.float32]:
        return panel.inputs.values if self.inputs is None else self.inputs

    def _members(
        self, panel: Panel, course: Course, folds: Sequence[Fold], chosen: Sequence[int]
    ) -> list[_Member]:
        design, windows = self._architecture(panel, len(panel.series)), self._windows(panel, *course.labels)
        title = self.name.rstrip("/") or "nextbar"
        logbook = Logbook(self.settings.tensorboard, title, list(panel.series), self.head.predict)
        train_alike = partial(self._train, design, windows, logbook=logbook)
        lessons = [
            self._lesson(panel, fold, windows, shortcut)._replace(start=start)
            for at, (fold, shortcut, start) in enumerate(zip_longest(folds, course.shortcuts, course.starts))
            if at in chosen
        ]
        return [
            _Member(train_alike, own, number) for own in lessons for number in range(self.settings.members)
        ]

    def _check_size(self, panel: Panel, networks: int) -> None:
        design = self._architecture(panel, len(panel.series))
        weights = sum(rows * columns for rows, columns in design.shapes.values())
        needed = 4 * (
            (2 * networks + 4) * weights + design.activations(self._length(panel), self.settings.batch)
        )
        if needed > _MOST_GIGABYTES * 1e9:
            raise InputError(
                f"training {networks:,} networks of this size needs {needed / 1e9:,.0f} GB of memory; "
                f"the limit is {_MOST_GIGABYTES}.\n"
                "Lower --hidden, --layers, --members, --window or --batch, or refit less often."
            )

    def _length(self, panel: Panel) -> int:
        return self.settings.window or panel.timescale.window

    def _architecture(self, panel: Panel, series: int) -> Architecture:
        settings = self.settings
        return Architecture(
            self.inputs_of(panel).shape[1],
            self.head.outputs,
            settings.cell,
            settings.hidden,
            settings.layers,
            settings.dropout,
            settings.bidirectional,
            series=series + 1,  # the last is never trained, and stands for any new series
            embedding=settings.embedding,
            constants=self.head.constants,
            forget_bias=1.5,
            head_scale=0.1,
        )

    def _windows(self, panel: Panel, targets: NDArray[np.float32], known: NDArray[np.int64]) -> Windows:
        rows = Rows(self.inputs_of(panel), targets, known, np.array(list(panel.starts.values())))
        length = self._length(panel)
        return Windows(
            rows, length, length * 3 // 16, self.settings.bidirectional, choose_device(self.settings.device)
        )

    def _lesson(self, panel: Panel, fold: Fold, windows: Windows, shortcut: Shortcut | None) -> _Lesson:
        cutoff = fold.cutoff
        if self.settings.patience:
            cutoff = panel.times[int(panel.times.searchsorted(fold.cutoff) * (1 - _HELD_OUT))]
        reach = 0 if windows.last_step else windows.length - 1
        ends, held_out, bars = [], [], 0
        for name in fold.series:
            start, known = panel.starts[name], panel.series[name].known_by(cutoff)
            # Drawing past both ends and clipping gives the newest bars as many windows as any others.
            ends.append(
                start + np.arange(known + reach // 2 if known else 0).clip(min(reach, known - 1), known - 1)
            )
            held_out.append(start + np.arange(known, panel.series[name].known_by(fold.cutoff)))
            bars += known
        spare = np.concatenate(held_out)
        sample = spare[np.linspace(0, len(spare) - 1, min(len(spare), 1) * WINDOWS_AT_ONCE).astype(int)]
        iterations = self.settings.iterations or int(_by_size(bars, _ITERATIONS))
        rate = self.settings.learning_rate or _by_size(bars, _RATES)
        return _Lesson(
            fold, int(cutoff.astype(np.int64)), np.concatenate(ends), sample, iterations, rate, shortcut
        )

    def _train(
        self, design: Architecture, windows: Windows, group: Sequence[tuple[_Lesson, int]], logbook: Logbook
    ) -> list[Trained]:
        settings, lessons = self.settings, [lesson for lesson, _ in group]
        dates = np.array([lesson.fold.cutoff for lesson in lessons]).astype(np.int64)
        streams = [
            random_stream(settings.seed, int(date), member, *self.name.encode())
            for date, (_, member) in zip(dates, group, strict=True)
        ]
        cutoffs, iterations = np.array([(lesson.cutoff, lesson.iterations) for lesson in lessons]).T

        remainder = _remainder([lesson.shortcut for lesson in lessons], windows.device)
        stop: StopRule = after(iterations)
        if settings.patience:
            ends = np.stack([lesson.held_out for lesson in lessons])
            whole = replace(windows, burn_in=0)
            batch, trained_on = (
                remainder(whole.ending_at(ends, dates)),
                whole.ending_at(ends, cutoffs).targets,
            )
            batch.targets[~trained_on.isnan()] = torch.nan
            stop = EarlyStopping(
                lambda members: evaluate(members, batch, self.head.loss), iterations, settings.patience
            )
        population = Population.initial(design, streams, windows.device)
        for constants, lesson in zip(population.parts["constants"].detach(), lessons, strict=True):
            if lesson.start is not None:
                constants.copy_(torch.from_numpy(lesson.start).view_as(constants))
        runs = [run_name(lesson.fold.cutoff, member) for lesson, member in group]
        with logbook.watching(
            runs, iterations.max(), lambda: remainder(unseen(windows, cutoffs))
        ) as observers:
            return train(
                population,
                map(
                    remainder,
                    windows.random([lesson.ends for lesson in lessons], cutoffs, streams, settings.batch),
                ),
                self.head.loss,
                Optimiser(
                    "adam",
                    one_cycle([lesson.rate for lesson in lessons], iterations),
                    clip=1,
                    weight_decay=settings.weight_decay,
                ),
                stop,
                streams,
                observers,
            )

    def _state(self, panel: Panel, fold: Fold, members: list[Trained]) -> State:
        sound = [member for member in members if not member.diverged]
        date: Any = fold.cutoff.astype("datetime64[D]")
        if not sound:
            raise InputError(f"every network diverged in the fit up to {date}.\nLower --learning-rate.")
        if len(sound) < len(members):
            logger.info(
                f"{len(members) - len(sound)} of the networks fitted up to {date} diverged and are left out."
            )
        shortest = min(len(member.losses) for member in sound)
        informed = np.ones(self.inputs_of(panel).shape[1], bool)
        # An input that was always zero, such as a column that starts late, still has its random weights.
        informed[: len(panel.inputs.first_time)] = panel.inputs.first_time <= fold.cutoff
        state = {
            "weights": np.stack([member.weights for member in sound]),
            "informed": informed,
            "training_loss": np.mean([member.losses[:shortest] for member in sound], axis=0),
        }
        return {self.name + key: values for key, values in state.items()}


def _fit_population(
    panel: Panel, courses: Sequence[Course], folds: Sequence[Fold], chosen: Sequence[int]
) -> list[State]:
    members = [
        member for course in courses for member in course.ensemble._members(panel, course, folds, chosen)
    ]
    advance = track("Training networks", sum(member.lesson.iterations for member in members))

    def work(group: Sequence[_Member]) -> list[Trained]:
        trained = []
        for train_alike, alike in groupby(group, lambda member: member.train):
            trained += train_alike([(member.lesson, member.number) for member in alike])
        advance(sum(member.lesson.iterations for member in group))
        return trained

    first = courses[0].ensemble
    size = first._architecture(panel, len(panel.series)).group_size(
        first._length(panel), first.settings.batch, choose_device(first.settings.device)
    )
    trained = iter(map_groups(work, members, size))
    states: list[State] = [{"series": np.array(list(panel.series))} for _ in chosen]
    for ensemble, *_ in courses:
        for at, state in zip(chosen, states, strict=True):
            state |= ensemble._state(panel, folds[at], list(islice(trained, ensemble.settings.members)))
    return states


def _remainder(shortcuts: Sequence[Shortcut | None], device: torch.device | str) -> Callable[[Batch], Batch]:
    """Turns each member's targets into what its shortcut leaves unexplained, in units of its spread."""
    given = [shortcut for shortcut in shortcuts if shortcut is not None]
    if not given:
        return lambda batch: batch
    weights, spreads = (torch.from_numpy(np.stack(part)).to(device) for part in zip(*given, strict=True))

    def leave(batch: Batch) -> Batch:
        inputs = batch.inputs
        if batch.targets.shape[1] < inputs.shape[1]:
            inputs = reversed_in_time(inputs, batch.lengths)[:, :1]
        batch.targets.sub_(affine(inputs, weights)).div_(spreads[:, None, None])
        return batch

    return leave


def _by_size(bars: int, table: Mapping[int, float]) -> float:
    return float(np.interp(bars**0.5, np.sqrt(list(table)), list(table.values())))
