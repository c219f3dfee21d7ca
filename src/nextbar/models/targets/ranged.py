"""Targets that are forecast as quantiles.

Each fold's networks start at the quantiles of the past labels, in units of the trailing volatility, and
learn when to stretch them. A companion label, the next bar's size, teaches that with far less noise.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from nextbar.engine.heads.quantiles import OutputSpec, QuantileHead
from nextbar.features.labels import Labels, scaled_moves
from nextbar.models.ensemble import Ensemble
from nextbar.models.lessons import Course
from nextbar.models.protocol import Fold, Origins, State
from nextbar.models.shortcut import Shortcut
from nextbar.models.targets.base import Array, Columns, Target

LEVELS = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
NORMAL, HALF_NORMAL = ndtri(LEVELS), ndtri((1 + np.array(LEVELS)) / 2)

_MEDIAN = LEVELS.index(0.5)
_RANGES = {80: (1, -2), 95: (0, -1)}  # positions among the levels
_DOUBT = 5.0  # outcomes before the past counts as much as the textbook shape
_SMALLEST_SPREAD, _EXTREME = 0.01, 10.0
_SIZE = OutputSpec(tuple(0.75 * NORMAL), 0.4, centre_gain=0, scale_gain=0, shared_centre=2, shape_gain=1)


class RangedTarget(Target):
    score = "pinball"
    responses: tuple[OutputSpec, ...]  # by part; a shape is the textbook one, in the part's units

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(self.settings, QuantileHead(LEVELS, (*self.responses, _SIZE)), f"{self.name}/")

    def prepare(self, folds: Sequence[Fold]) -> tuple[list[Course], list[State]]:
        sizes = Labels.joined(scaled_moves(scale, (1,)) for scale in self.panel.scales.values())
        labels = Labels(
            np.c_[self.scaled.values, sizes.values[:, -1]], np.c_[self.scaled.known, sizes.known[:, -1]]
        )
        shortcuts, starts = zip(*(self._start(fold, labels) for fold in folds), strict=True)
        states = [
            {f"{self.name}/{key}": own for key, own in (shortcut._asdict() | self.fit_baseline(fold)).items()}
            for fold, shortcut in zip(folds, shortcuts, strict=True)
        ]
        return [Course(self.ensemble, labels, shortcuts, starts)], states

    def fit_centres(self, fold: Fold) -> Array:
        """[input+1 part]: the slopes of a linear path from the inputs to the labels, where there is one."""
        return np.zeros((self.panel.inputs.values.shape[1] + 1, len(self.parts)), np.float32)

    def fit_baseline(self, fold: Fold) -> State:
        past = (self.scaled.values[self.settled(fold, part), part] for part in range(len(self.parts)))
        return {"past": np.array([quantiles(*own) for own in zip(past, self.responses, strict=True)])}

    def predict_baseline(self, state: State, origins: Origins) -> Array:
        return state[f"{self.name}/past"] * self.units_at(origins)[..., None]

    def predict(self, state: State, origins: Origins) -> tuple[Array, Array]:
        shortcut = Shortcut(*(state[f"{self.name}/{key}"] for key in Shortcut._fields))
        left = self.ensemble.predict(state, self.panel, origins)
        scaled = shortcut.restore(left, self.panel.inputs.values[self.rows(origins)])[:, :-1]
        network = scaled * self.units_at(origins)[..., None]
        return self.valid(network), self.valid(self.predict_baseline(state, origins))

    def valid(self, forecasts: Array) -> Array:
        """Moved to the nearest values that could happen."""
        return forecasts

    def measures(self, forecasts: Array, outcomes: Array) -> Columns:
        errors = outcomes[..., None] - forecasts
        held = {
            f"coverage_{size}": (errors[..., low] >= 0) & (errors[..., high] <= 0)
            for size, (low, high) in _RANGES.items()
        }
        return {"loss": (errors * (np.array(LEVELS, np.float32) - (errors < 0))).mean(axis=-1), **held}

    def _start(self, fold: Fold, labels: Labels) -> tuple[Shortcut, Array]:
        """What brings each label to unit size, and the head's constants that give its past quantiles."""
        slopes, spreads, constants = np.pad(self.fit_centres(fold), ((0, 0), (0, 1))), [], []
        for part, response in enumerate((*self.responses, _SIZE)):
            rows = self.settled(fold, part, labels)
            left = labels.values[rows, part]
            if slopes[:, part].any():
                left = left - self.panel.inputs.values[rows] @ slopes[:-1, part] - slopes[-1, part]
            shape = quantiles(left, response)
            spreads.append(max(np.abs(shape).mean() / np.abs(response.shape).mean(), _SMALLEST_SPREAD))
            constants.append((shape / spreads[-1] - response.shape) / response.shape_gain)
        return Shortcut(slopes, np.array(spreads, np.float32)), np.array(constants)


def quantiles(past: Array, response: OutputSpec) -> Array:
    """Of the past values, leaning on the textbook shape while they are very few."""
    weight = len(past) ** 2 / (len(past) ** 2 + _DOUBT**2)
    seen = np.quantile(past.clip(-_EXTREME, _EXTREME), LEVELS) if len(past) else 0
    return weight * seen + (1 - weight) * np.array(response.shape)


def with_ranges(named: Columns) -> Columns:
    """From quantiles [... level] by name: every median under its own name, then the ends of the ranges."""
    ends = sorted(end % len(LEVELS) for pair in _RANGES.values() for end in pair)
    return {name: own[..., _MEDIAN] for name, own in named.items()} | {
        f"{name}_q{LEVELS[end]}": own[..., end] for name, own in named.items() for end in ends
    }
