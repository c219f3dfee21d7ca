"""The chances of down, flat and up, with separate networks for each step. The baseline is past frequencies."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from nextbar.engine.heads.classes import OPEN_END, ClassHead, Gains
from nextbar.features.asset import Asset
from nextbar.features.labels import Labels, scaled_moves
from nextbar.features.long_range import long_range
from nextbar.features.outcomes import later_moves
from nextbar.features.panel import Panel
from nextbar.features.volatility import VolatilityForecast
from nextbar.models.ensemble import Ensemble
from nextbar.models.lessons import Course
from nextbar.models.protocol import Fold, Origins, State
from nextbar.models.shortcut import Shortcut, fit_shortcut
from nextbar.models.targets.base import Array, Columns, Target, per_cent
from nextbar.settings import Settings

CLASSES = ("down", "flat", "up")

_DAILY_STEPS = (3, 5, 21)
_BAND = 0.4  # half the width of flat, in expected moves: about a third of outcomes
_EDGES = np.array([-OPEN_END, -_BAND, _BAND, OPEN_END], np.float32)
_DOUBT = 2.0  # separate outcomes of each class that are counted before any is seen
_SIZE = Gains(importance=1, centre=0, scale=1, constants=1)
_SIZE_SCALE, _SIZE_WIDTH = 0.6, 0.05
_CENTRE_GAIN = 0.05


class Trend(Target):
    name, baseline, score = "trend", "frequencies", "brier"

    def __init__(self, settings: Settings, panel: Panel) -> None:
        super().__init__(settings, panel)
        self.steps = _DAILY_STEPS if self.timescale.unit == "daily" else self.timescale.steps
        self.parts = tuple(map(str, self.steps))

    def label(self, scale: VolatilityForecast) -> Labels:
        """The move in expected moves, which decides the class."""
        moves = later_moves(scale.asset, self.steps)
        expected = scale.ahead(np.arange(len(scale.asset)), self.steps)
        return moves._replace(values=(moves.values / expected).astype(np.float32))

    def units(self, scale: VolatilityForecast, origins: Array) -> Array:
        return np.ones((len(origins), 1), np.float32)

    def prepare(self, folds: Sequence[Fold]) -> tuple[list[Course], list[State]]:
        # The companion label is the next bar's size by its range, as a narrow class around a move that big.
        companions = Labels.joined(scaled_moves(scale, (1,)) for scale in self.panel.scales.values())
        size = np.exp(companions.values[:, 1] / 2).clip(0, 4)
        size = np.where(np.isnan(size), np.abs(companions.values[:, 0]).clip(0, 4), size)
        # Signs take turns, or the class's centre would explain the size and leave the scale nothing to learn.
        size[np.concatenate([np.arange(len(asset)) % 2 == 1 for asset in self.panel])] *= -1
        linear = [fit_shortcut(self.panel, self.labels, fold, self.steps) for fold in folds]
        courses = []
        for part, ensemble in enumerate(self._ensembles):
            moves, known = (own[:, part] for own in self.labels)
            lower, upper = (np.where(np.isnan(moves), np.nan, _EDGES[_class(moves) + end]) for end in (0, 1))
            labels = Labels(
                np.column_stack([lower, size - _SIZE_WIDTH, upper, size + _SIZE_WIDTH]),
                np.column_stack([known, companions.known[:, 0]] * 2),
            )
            shortcuts = [_for_edges(own, part, ensemble.inputs_of(self.panel).shape[1]) for own in linear]
            starts = [self._start(fold, part, own) for fold, own in zip(folds, linear, strict=True)]
            courses.append(Course(ensemble, labels, shortcuts, starts))
        states = [
            {f"{self.name}/{key}": own for key, own in (shortcut._asdict() | self._past(fold)).items()}
            for fold, shortcut in zip(folds, linear, strict=True)
        ]
        return courses, states

    def predict(self, state: State, origins: Origins) -> tuple[Array, Array]:
        shortcut = Shortcut(*(state[f"{self.name}/{key}"] for key in Shortcut._fields))
        left = np.stack([own.predict(state, self.panel, origins)[:, 0] for own in self._ensembles], axis=1)
        below, above = np.split(shortcut.restore(left, self.panel.inputs.values[self.rows(origins)]), 2, 2)
        up_to = expit((_EDGES[1:3] - (above + below) / 2) / np.maximum((above - below) / 2, 1e-6))
        chances = np.diff(up_to, prepend=0, append=1)
        return chances, np.broadcast_to(state[f"{self.name}/past"], chances.shape)

    def measures(self, forecasts: Array, outcomes: Array) -> Columns:
        happened = _class(outcomes)
        brier = ((forecasts - (happened[..., None] == np.arange(len(CLASSES)))) ** 2).sum(axis=-1)
        return {"loss": brier, "accuracy": forecasts.argmax(axis=-1) == happened}

    def columns(self, asset: Asset, origins: Array, forecasts: Array) -> Columns:
        chances = forecasts / forecasts.sum(axis=2, keepdims=True, dtype=float)
        band = _BAND * self.panel.scales[asset.history.name].ahead(origins, self.steps)
        return {name: chances[..., CLASSES.index(name)] for name in reversed(CLASSES)} | {
            "flat_from": per_cent(asset, origins, -band),
            "flat_to": per_cent(asset, origins, band),
        }

    def actuals(self, asset: Asset, origins: Array, outcomes: Array) -> Columns:
        change = per_cent(asset, origins, asset.outcomes(origins, np.array(self.steps)))
        return {"actual": np.array(CLASSES)[_class(outcomes)], "actual_change": change}

    @cached_property
    def _ensembles(self) -> list[Ensemble]:
        further = np.concatenate([long_range(scale) for scale in self.panel.scales.values()])
        inputs = {self.steps[-1]: np.hstack([self.panel.inputs.values, further])}
        return [
            Ensemble(self.settings, _head(step), f"{self.name}-{step}/", inputs.get(step))
            for step in self.steps
        ]

    def _past(self, fold: Fold) -> State:
        moves = (self.labels.values[self.settled(fold, part), part] for part in range(len(self.steps)))
        return {"past": np.array([_frequencies(*own) for own in zip(moves, self.steps, strict=True)])}

    def _start(self, fold: Fold, part: int, linear: Shortcut) -> Array:
        """The head's constants that give the past frequencies, of what the linear path leaves."""
        rows, slopes, spread = self.settled(fold, part), linear.slopes[:, part], linear.spreads[part]
        left = self.labels.values[rows, part] - self.panel.inputs.values[rows] @ slopes[:-1] - slopes[-1]
        # Where the path explains much, the classes are judged at the size of what it leaves.
        shrunk = spread if self.timescale.slow else 1
        low, high = logit(np.cumsum(_frequencies(left / shrunk, self.steps[part]))[:2])
        scale = 2 * _BAND / (high - low) * shrunk / spread
        centre = -scale * (high + low) / 2
        return _head(self.steps[part]).starting_at(np.array([centre, 0]), np.array([scale, _SIZE_SCALE]))


def _head(step: int) -> ClassHead:
    """Outcomes of long steps overlap and are easily memorised, so they mostly follow the companion."""
    return ClassHead((Gains(step**-0.5, _CENTRE_GAIN, step**-0.25, constants=0.1), _SIZE))


def _class(moves: Array) -> Array:
    return 1 + (moves > _BAND).astype(np.int8) - (moves < -_BAND)


def _frequencies(moves: Array, step: int) -> Array:
    counts = np.bincount(_class(moves), minlength=len(CLASSES)) + _DOUBT * step
    return counts / counts.sum()


def _for_edges(linear: Shortcut, part: int, inputs: int) -> Shortcut:
    """One step's linear path, to shift both edges of its class and neither of the companion's."""
    slopes, spreads = np.zeros((inputs + 1, 4), np.float32), np.ones(4, np.float32)
    slopes[np.r_[: len(linear.slopes) - 1, -1], ::2] = linear.slopes[:, [part]]
    spreads[::2] = linear.spreads[part]
    return Shortcut(slopes, spreads)
