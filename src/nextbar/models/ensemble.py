"""An ensemble of recurrent networks for each fold, all trained as one population."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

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
from nextbar.models.protocol import Fold, Origins, State
from nextbar.models.shortcut import Shortcut
from nextbar.progress import track
from nextbar.settings import Settings

logger = logging.getLogger(__name__)

# Training lasts longer, and moves faster, with the number of bars to learn from.
_ITERATIONS_PER_ROOT, _FEWEST_ITERATIONS, _MOST_ITERATIONS = 0.75, 20, 400
_RATES = {10_000: 0.005, 100_000: 0.01}
_HELD_OUT = 0.15
_WINDOWS_AT_ONCE = 64


class _Lesson(NamedTuple):
    """What one fold's members learn from."""

    fold: Fold
    cutoff: int  # of the training labels: before the fold's own where some are held out
    ends: NDArray[np.int64]  # the rows on which a training window may end
    held_out: NDArray[np.int64]
    iterations: int
    rate: float
    shortcut: Shortcut | None


@dataclass(frozen=True)
class Ensemble:
    settings: Settings
    head: QuantileHead

    def fit(
        self, panel: Panel, labels: Labels, folds: Sequence[Fold], shortcuts: Sequence[Shortcut] = ()
    ) -> list[State]:
        """`labels` has a row for each of the panel's. With `shortcuts`, each fold learns what its own leaves."""
        settings, design = self.settings, self._architecture(panel, len(panel.series))
        windows = self._windows(panel, *labels)
        lessons = [
            self._lesson(panel, fold, windows, shortcut) for fold, shortcut in zip_longest(folds, shortcuts)
        ]
        advance = track("Training networks", settings.members * sum(lesson.iterations for lesson in lessons))
        logbook = Logbook(settings.tensorboard, "nextbar", list(panel.series), self.head.predict)

        def work(group: Sequence[tuple[_Lesson, int]]) -> list[Trained]:
            trained = self._train(design, windows, group, logbook)
            advance(sum(lesson.iterations for lesson, _ in group))
            return trained

        members = [(lesson, member) for lesson in lessons for member in range(settings.members)]
        size = design.group_size(windows.length, settings.batch, torch.device(windows.device))
        trained = iter(map_groups(work, members, size))
        return [self._state(panel, fold, [next(trained) for _ in range(settings.members)]) for fold in folds]

    def predict(self, state: State, panel: Panel, origins: Origins) -> NDArray[np.float32]:
        """[origin label ...]: the mean of the members' predictions."""
        trained_on = {name: index for index, name in enumerate(state["series"].tolist())}
        design = self._architecture(panel, len(trained_on))
        no_labels = np.empty((len(panel.inputs.values), 0))
        windows = self._windows(panel, no_labels.astype(np.float32), no_labels.astype(np.int64))
        population = Population(design, list(state["weights"]), windows.device)
        identities = torch.tensor([trained_on.get(name, len(trained_on)) for name in panel.series])

        # Each window answers for a run of origins, after enough earlier bars to form a state. The runs
        # are counted from the first origin, so later data never changes what an origin is shown.
        run = 1 if design.answers_once else windows.length // 2
        spans = []
        for name, own in origins.items():
            firsts = own[::run]
            lasts = np.minimum(firsts + run - 1, own[-1])
            seen = lasts + 1 - np.maximum(firsts - (windows.length - run), 0)
            spans.append(np.stack([panel.starts[name] + lasts, seen, lasts + 1 - firsts], axis=1))
        table = np.concatenate(spans)

        @torch.no_grad()
        def answer(chunk: NDArray[np.int64]) -> NDArray[np.float32]:
            ends, seen, answers = chunk.T
            batch = windows.ending_at(ends[None], np.zeros(1, np.int64), seen[None])
            batch.inputs.mul_(torch.from_numpy(state["informed"]).to(windows.device))
            batch = batch._replace(series=identities.to(windows.device)[batch.series])
            shared = (
                part if part is None else part.expand(len(population), *part.shape[1:]) for part in batch
            )
            outputs = population(type(batch)(*shared))  # type: ignore[arg-type]
            step = np.arange(outputs.shape[1])
            wanted = design.answers_once | ((step >= (seen - answers)[:, None]) & (step < seen[:, None]))
            outputs = outputs.transpose(1, 2)[:, torch.from_numpy(wanted)][:, None]
            first, *others = self.head.predict(outputs, population.parts["constants"])
            return (sum(others, first)[0] / len(population)).cpu().numpy()

        chunks = [table[at : at + _WINDOWS_AT_ONCE] for at in range(0, len(table), _WINDOWS_AT_ONCE)]
        size = design.group_size(windows.length, _WINDOWS_AT_ONCE, torch.device(windows.device))
        predictions = np.concatenate(
            map_groups(lambda group: [answer(chunk) for chunk in group], chunks, size)
        )
        if not np.isfinite(predictions).all():
            raise InputError("the networks' forecast overflowed.\nLower --learning-rate, or use --cell lstm.")
        return predictions

    def _architecture(self, panel: Panel, series: int) -> Architecture:
        settings = self.settings
        return Architecture(
            panel.inputs.values.shape[1],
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
        rows = Rows(panel.inputs.values, targets, known, np.array(list(panel.starts.values())))
        length = self.settings.window or panel.timescale.window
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
        sample = spare[np.linspace(0, len(spare) - 1, min(len(spare), 1) * _WINDOWS_AT_ONCE).astype(int)]
        iterations = self.settings.iterations or int(
            np.clip(_ITERATIONS_PER_ROOT * bars**0.5, _FEWEST_ITERATIONS, _MOST_ITERATIONS)
        )
        rate = self.settings.learning_rate or float(np.interp(bars, list(_RATES), list(_RATES.values())))
        return _Lesson(
            fold, int(cutoff.astype(np.int64)), np.concatenate(ends), sample, iterations, rate, shortcut
        )

    def _train(
        self, design: Architecture, windows: Windows, group: Sequence[tuple[_Lesson, int]], logbook: Logbook
    ) -> list[Trained]:
        settings, lessons = self.settings, [lesson for lesson, _ in group]
        dates = np.array([lesson.fold.cutoff for lesson in lessons]).astype(np.int64)
        streams = [
            random_stream(settings.seed, int(date), member)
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
        runs = [run_name(lesson.fold.cutoff, member) for lesson, member in group]
        with logbook.watching(
            runs, iterations.max(), lambda: remainder(unseen(windows, cutoffs))
        ) as observers:
            return train(
                Population.initial(design, streams, windows.device),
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

    @staticmethod
    def _state(panel: Panel, fold: Fold, members: list[Trained]) -> State:
        sound = [member for member in members if not member.diverged]
        date: Any = fold.cutoff.astype("datetime64[D]")
        if not sound:
            raise InputError(f"every network diverged in the fit up to {date}.\nLower --learning-rate.")
        if len(sound) < len(members):
            logger.info(
                f"{len(members) - len(sound)} of the networks fitted up to {date} diverged and are left out."
            )
        shortest = min(len(member.losses) for member in sound)
        return {
            "weights": np.stack([member.weights for member in sound]),
            "series": np.array(list(panel.series)),
            # An input that was always zero, such as a column that starts late, still has its random weights.
            "informed": panel.inputs.first_time <= fold.cutoff,
            "training_loss": np.mean([member.losses[:shortest] for member in sound], axis=0),
        }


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
