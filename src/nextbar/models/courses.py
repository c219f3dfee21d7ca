"""Fit ensembles on every fold, with all their members as one population."""

import logging
from collections.abc import Sequence
from itertools import groupby, islice
from typing import Any

import numpy as np

from nextbar.engine.devices import choose_device
from nextbar.engine.threads import map_groups
from nextbar.engine.training import Trained
from nextbar.features.panel import Panel
from nextbar.models.ensemble import Ensemble
from nextbar.models.lessons import Course, Lesson
from nextbar.models.protocol import Fold, State
from nextbar.models.trainer import Member, Trainer
from nextbar.support.errors import InputError
from nextbar.support.parallel import on_cluster, spread
from nextbar.support.progress import track

logger = logging.getLogger(__name__)

_MOST_GIGABYTES = 8


def fit_courses(panel: Panel, courses: Sequence[Course], folds: Sequence[Fold]) -> list[State]:
    """One state per fold, with each ensemble under its name. On a cluster each fold is a task."""
    networks = len(folds) * sum(course.ensemble.settings.members for course in courses)
    _check_size(courses[0].ensemble, panel, networks)
    if not on_cluster():
        return _fit_population(panel, courses, folds, range(len(folds)))
    advance, states = track("Training networks", len(folds)), []
    tasks = ([number] for number in range(len(folds)))
    for fitted in spread(_fit_population, [panel.portable, courses, folds], tasks):
        states += fitted
        advance(1)
    return states


def _check_size(ensemble: Ensemble, panel: Panel, networks: int) -> None:
    design = ensemble.architecture(panel, len(panel.series))
    weights = sum(rows * columns for rows, columns in design.shapes.values())
    activations = design.activations(ensemble.window_length(panel), ensemble.settings.batch)
    needed = 4 * ((2 * networks + 4) * weights + activations)
    if needed > _MOST_GIGABYTES * 1e9:
        raise InputError(
            f"training {networks:,} networks of this size needs {needed / 1e9:,.0f} GB of memory; "
            f"the limit is {_MOST_GIGABYTES}.\n"
            "Lower --hidden, --layers, --members, --window or --batch, or refit less often."
        )


def _fit_population(
    panel: Panel, courses: Sequence[Course], folds: Sequence[Fold], chosen: Sequence[int]
) -> list[State]:
    """The states of the folds whose numbers are `chosen`."""
    members: list[Member] = []  # by course, then fold
    for course in courses:
        trainer = Trainer(course, panel)
        for number in chosen:
            lesson = course.lesson(panel, trainer.windows, folds[number], number)
            members += [Member(trainer, lesson, own) for own in range(course.ensemble.settings.members)]
    advance = track("Training networks", sum(member.lesson.iterations for member in members))

    def work(group: Sequence[Member]) -> list[Trained]:
        trained = []
        for trainer, alike in groupby(group, lambda member: member.trainer):
            trained += trainer.train(list(alike))
        advance(sum(member.lesson.iterations for member in group))
        return trained

    trained = iter(map_groups(work, members, _group_size(courses[0].ensemble, panel)))
    states: list[State] = [{"series": np.array(list(panel.series))} for _ in chosen]
    first = 0
    for ensemble in (course.ensemble for course in courses):
        for state in states:
            count = ensemble.settings.members
            state |= _state(ensemble, panel, members[first].lesson, list(islice(trained, count)))
            first += count
    return states


def _group_size(ensemble: Ensemble, panel: Panel) -> int | None:
    design, settings = ensemble.architecture(panel, len(panel.series)), ensemble.settings
    return design.group_size(ensemble.window_length(panel), settings.batch, choose_device(settings.device))


def _state(ensemble: Ensemble, panel: Panel, lesson: Lesson, members: list[Trained]) -> State:
    sound = [member for member in members if not member.diverged]
    date: Any = lesson.fold.cutoff.astype("datetime64[D]")
    if not sound:
        raise InputError(f"every network diverged in the fit up to {date}.\nLower --learning-rate.")
    if diverged := len(members) - len(sound):
        logger.info(f"{diverged} of the networks fitted up to {date} diverged and are left out.")
    shortest = min(len(member.losses) for member in sound)
    informed = np.ones(ensemble.inputs_of(panel).shape[1], bool)
    # An input that was always zero in training, such as a column that starts late, still has its random weights.
    first_time = panel.inputs.first_time[np.isin(list(panel.series), lesson.fold.series)]
    informed[: first_time.shape[1]] = (first_time < np.datetime64(lesson.cutoff, "us")).any(axis=0)
    state = {
        "weights": np.stack([member.weights for member in sound]),
        "informed": informed,
        "training_loss": np.mean([member.losses[:shortest] for member in sound], axis=0),
    }
    return {ensemble.name + key: values for key, values in state.items()}
