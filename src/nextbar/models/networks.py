"""The networks' forecast of the close: a correction to the trailing volatility, at every step ahead."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from nextbar.engine.heads.quantiles import OutputSpec, QuantileHead
from nextbar.features.labels import Labels, scaled_moves
from nextbar.features.panel import Panel
from nextbar.features.timescales import Timescale
from nextbar.models.courses import fit_courses
from nextbar.models.ensemble import Ensemble
from nextbar.models.lessons import Course
from nextbar.models.protocol import Fold, Origins, Quantiles, State
from nextbar.models.shortcut import Shortcut, fit_shortcut
from nextbar.settings import LEVELS, Settings

_ANCHORS = 5
_FREEDOM = 5.0  # of the Student-t shape at one step
_SKEW = 0.02  # falls are sharper than rises
_SHAPE_GAIN, _OWN_SCALE_GAIN = 0.45, 0.4
_SIZE_IMPORTANCE = 0.25


class Networks:
    """They learn a few steps, spread evenly in the logarithm up to `reach`; the rest are interpolated."""

    name = "network"

    def __init__(self, settings: Settings, timescale: Timescale, reach: int) -> None:
        self.anchors = np.unique(np.geomspace(1, reach, _ANCHORS).round().astype(int)).tolist()
        responses = (*(_move_response(step, timescale) for step in self.anchors), _size_response())
        self.ensemble = Ensemble(settings, QuantileHead(LEVELS, responses))
        # A season cannot be interpolated, so a slow series has a centre for each of its first steps.
        self.centred = sorted({*self.anchors, *range(1, min(reach, 2 * timescale.season) * timescale.slow)})
        self._learned = [*map(self.centred.index, self.anchors), len(self.centred)]

    def fit(self, panel: Panel, folds: Sequence[Fold], alongside: Sequence[Course] = ()) -> list[State]:
        """Any courses `alongside` train in the same population, and join the states under their names."""
        labels = Labels.joined(scaled_moves(scale, self.centred) for scale in panel.scales.values())
        shortcuts = [fit_shortcut(panel, labels, fold, self.centred) for fold in folds]
        if self.centred != self.anchors:
            labels = Labels(labels.values.take(self._learned, 1), labels.known.take(self._learned, 1))
        course = Course(self.ensemble, labels, [own.only(self._learned) for own in shortcuts])
        states = fit_courses(panel, [course, *alongside], folds)
        return [state | shortcut._asdict() for state, shortcut in zip(states, shortcuts, strict=True)]

    def forecast(self, state: State, panel: Panel, fold: Fold, origins: Origins) -> Quantiles:
        rows = np.concatenate([panel.starts[name] + own for name, own in origins.items()])
        shortcut = Shortcut(state["slopes"], state["spreads"])
        centre = between_steps(
            shortcut.centres(panel.inputs.values[rows])[..., None], self.centred, fold.steps
        )
        spread = between_steps(shortcut.spreads[None, :, None], self.centred, fold.steps)
        shape = between_steps(self.ensemble.predict(state, panel, origins), self.anchors, fold.steps)
        scales = np.concatenate([panel.scales[name].ahead(own, fold.steps) for name, own in origins.items()])
        return (centre + spread * shape) * scales[..., None].astype(np.float32)


def _move_response(step: int, timescale: Timescale) -> OutputSpec:
    """Outcomes of long steps overlap and are easily memorised, so they mostly follow the shared output."""
    freedom = _FREEDOM * step**0.15  # tails thin as moves add up
    shape = 1.21 * stdtrit(freedom, LEVELS) / stdtrit(freedom, 0.9)
    if timescale.drift:
        shape += (
            timescale.drift * step**0.5 - _SKEW * min(step, 21) ** 0.33 * (np.abs(shape) ** 1.3 - 0.7) / 2
        )
    return OutputSpec(
        tuple(shape),
        importance=1 / step,
        centre_gain=0,  # the shortcut moves the centre: here even a tenth of the gain fits noise
        scale_gain=_OWN_SCALE_GAIN * (step > 1),
        shared_scale=step**-0.25,
        shape_gain=_SHAPE_GAIN * step**-0.4,
    )


def _size_response() -> OutputSpec:
    """The next bar's log variance by its range: never shown, but it teaches volatility with far less noise."""
    shape = tuple(0.75 * NormalDist().inv_cdf(level) for level in LEVELS)
    return OutputSpec(shape, _SIZE_IMPORTANCE, centre_gain=0, scale_gain=0, shared_centre=2, shape_gain=2)


def between_steps(values: NDArray[Any], known: Sequence[int], wanted: Sequence[int]) -> NDArray[np.float32]:
    """Interpolate [origin step level] in the logarithm of the step. Ordered levels stay ordered."""
    position = np.interp(np.log(wanted), np.log(known), np.arange(len(known)))
    below, above = np.floor(position).astype(int), np.ceil(position).astype(int)
    share = (position - below).astype(np.float32)[:, None]
    return values[:, below] * (1 - share) + values[:, above] * share
