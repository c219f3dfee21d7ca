"""What an ensemble learns from: a course over all the folds, and a lesson for each."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextbar.engine.sampling import Windows
from nextbar.features.labels import Labels
from nextbar.features.panel import Panel, all_times
from nextbar.models.ensemble import Ensemble
from nextbar.models.prediction import WINDOWS_AT_ONCE
from nextbar.models.protocol import Fold
from nextbar.models.shortcut import Shortcut

# Training lasts longer, and moves faster, with the number of bars to learn from.
_ITERATIONS = {700: 20, 5000: 52, 20_000: 150, 250_000: 500}
_RATES = {20_000: 0.005, 100_000: 0.02}
_HELD_OUT = 0.15  # of a fold's dates, when stopping early


class Lesson(NamedTuple):
    """What one fold's members learn from."""

    fold: Fold
    cutoff: int  # of the training labels: before the fold's own where some are held out
    ends: NDArray[np.int64]  # the rows on which a training window may end
    held_out: NDArray[np.int64]  # the rows on which the windows that stop it early end
    iterations: int
    rate: float
    shortcut: Shortcut
    start: NDArray[Any] | None


class Course(NamedTuple):
    """An ensemble and what it learns. `labels` has a row for each of the panel's."""

    ensemble: Ensemble
    labels: Labels
    shortcuts: Sequence[Shortcut]  # by fold; the networks learn what these leave
    starts: Sequence[NDArray[Any]] = ()  # by fold: the head's constants before training

    def lesson(self, panel: Panel, windows: Windows, fold: Fold, number: int) -> Lesson:
        """`number` is the fold's place among those of the course."""
        settings, cutoff = self.ensemble.settings, fold.cutoff
        if settings.patience:
            times = all_times([panel.series[name].history.time for name in fold.series])
            cutoff = times[int(times.searchsorted(fold.cutoff) * (1 - _HELD_OUT))]
        reach = 0 if windows.last_step else windows.length - 1
        ends, held_out, bars = [], [], 0
        for name in fold.series:
            first, asset = panel.starts[name], panel.series[name]
            known = asset.known_by(cutoff)
            ends.append(first + _window_ends(known, reach))
            held_out.append(first + np.arange(known, asset.known_by(fold.cutoff)))
            bars += known
        return Lesson(
            fold,
            cutoff=int(cutoff.astype(np.int64)),
            ends=np.concatenate(ends),
            held_out=_even_sample(np.concatenate(held_out)),
            iterations=settings.iterations or int(_by_size(bars, _ITERATIONS)),
            rate=settings.learning_rate or _by_size(bars, _RATES),
            shortcut=self.shortcuts[number],
            start=self.starts[number] if self.starts else None,
        )


def _window_ends(bars: int, reach: int) -> NDArray[np.int64]:
    """Drawing past both ends and clipping gives the newest bars as many windows as any others."""
    return np.arange(bars + reach // 2 if bars else 0).clip(min(reach, bars - 1), bars - 1)


def _even_sample(rows: NDArray[np.int64]) -> NDArray[np.int64]:
    return rows[np.linspace(0, len(rows) - 1, WINDOWS_AT_ONCE).astype(int)] if len(rows) else rows


def _by_size(bars: int, table: Mapping[int, float]) -> float:
    return float(np.interp(bars**0.5, np.sqrt(list(table)), list(table.values())))
