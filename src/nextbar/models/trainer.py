"""Train a few members of one ensemble together, each on its own fold's lesson."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from nextbar.engine.optimisers import Optimiser, one_cycle
from nextbar.engine.population import Population, affine, random_stream
from nextbar.engine.recurrence import reversed_in_time
from nextbar.engine.sampling import Batch
from nextbar.engine.stopping import EarlyStopping, StopRule, after
from nextbar.engine.tensorboard import TensorBoardLogger, run_name, unseen
from nextbar.engine.training import Trained, evaluate, train
from nextbar.features.panel import Panel
from nextbar.models.lessons import Course, Lesson
from nextbar.models.shortcut import Shortcut


class Member(NamedTuple):
    """One network to train."""

    trainer: "Trainer"
    lesson: Lesson
    number: int  # within its fold's ensemble


class Trainer:
    def __init__(self, course: Course, panel: Panel) -> None:
        self.ensemble = ensemble = course.ensemble
        self.design = ensemble.architecture(panel, len(panel.series))
        self.windows = ensemble.windows(panel, course.labels)
        title = ensemble.name.rstrip("/") or "nextbar"
        self.logbook = TensorBoardLogger(
            ensemble.settings.tensorboard, title, list(panel.series), ensemble.head.predict
        )

    def train(self, members: Sequence[Member]) -> list[Trained]:
        settings, windows = self.ensemble.settings, self.windows
        lessons = [member.lesson for member in members]
        cutoffs, iterations = np.array([(lesson.cutoff, lesson.iterations) for lesson in lessons]).T
        streams = [self._stream(member) for member in members]
        remainder = _remainder([lesson.shortcut for lesson in lessons], windows.device)
        stop = self._early_stop(lessons, remainder) if settings.patience else after(iterations)

        population = Population.initial(self.design, streams, windows.device)
        for constants, lesson in zip(population.parts["constants"].detach(), lessons, strict=True):
            if lesson.start is not None:
                constants.copy_(torch.from_numpy(lesson.start).view_as(constants))
        drawn = windows.random([lesson.ends for lesson in lessons], cutoffs, streams, settings.batch)
        schedule = one_cycle([lesson.rate for lesson in lessons], iterations)
        optimiser = Optimiser("adam", schedule, clip=1, weight_decay=settings.weight_decay)

        runs = [run_name(member.lesson.fold.cutoff, member.number) for member in members]
        watching = self.logbook.watching(runs, iterations.max(), lambda: remainder(unseen(windows, cutoffs)))
        with watching as observers:
            batches, loss = map(remainder, drawn), self.ensemble.head.loss
            return train(population, batches, loss, optimiser, stop, streams, observers)

    def _stream(self, member: Member) -> np.random.Generator:
        """Keyed by nothing that depends on the member's companions."""
        date = int(member.lesson.fold.cutoff.astype(np.int64))
        return random_stream(self.ensemble.settings.seed, date, member.number, *self.ensemble.name.encode())

    def _early_stop(self, lessons: Sequence[Lesson], remainder: Callable[[Batch], Batch]) -> StopRule:
        """Judged on the labels that became known between the training cut-off and the fold's."""
        whole, ends = replace(self.windows, burn_in=0), np.stack([lesson.held_out for lesson in lessons])
        dates = np.array([lesson.fold.cutoff for lesson in lessons]).astype(np.int64)
        cutoffs, iterations = np.array([(lesson.cutoff, lesson.iterations) for lesson in lessons]).T
        batch = remainder(whole.ending_at(ends, dates))
        trained_on = ~whole.ending_at(ends, cutoffs).targets.isnan()
        batch.targets[trained_on] = torch.nan
        loss, patience = self.ensemble.head.loss, self.ensemble.settings.patience
        return EarlyStopping(lambda population: evaluate(population, batch, loss), iterations, patience)


def _remainder(shortcuts: Sequence[Shortcut], device: torch.device | str) -> Callable[[Batch], Batch]:
    """Turns each member's targets into what its shortcut leaves unexplained, in units of its spread."""
    weights, spreads = (torch.from_numpy(np.stack(part)).to(device) for part in zip(*shortcuts, strict=True))

    def leave(batch: Batch) -> Batch:
        inputs = batch.inputs
        if batch.targets.shape[1] < inputs.shape[1]:  # only the last step has a target
            inputs = reversed_in_time(inputs, batch.lengths)[:, :1]
        batch.targets.sub_(affine(inputs, weights)).div_(spreads[:, None, None])
        return batch

    return leave
