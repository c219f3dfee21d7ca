"""The networks' forecast of the close: a correction to the trailing volatility, at every step ahead."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nextbar.engine.quantiles import QuantileHead
from nextbar.features.labels import move_scale, scaled_moves
from nextbar.features.panel import Panel
from nextbar.features.timescales import Timescale
from nextbar.models.ensemble import Ensemble
from nextbar.models.protocol import Fold, Origins, Quantiles, State
from nextbar.settings import LEVELS, Settings

_ANCHORS = 5


class Networks:
    """They learn a few steps, spread evenly in the logarithm up to `reach`; the rest are interpolated."""

    name = "network"

    def __init__(self, settings: Settings, timescale: Timescale, reach: int) -> None:
        self.anchors = np.unique(np.geomspace(1, reach, _ANCHORS).round().astype(int)).tolist()
        # Long steps overlap, so each of their outcomes says less.
        importance = tuple(anchor**-0.45 for anchor in self.anchors)
        self.ensemble = Ensemble(settings, QuantileHead(LEVELS, importance, timescale.centre_gain))

    def fit(self, panel: Panel, folds: Sequence[Fold]) -> list[State]:
        return self.ensemble.fit(panel, [scaled_moves(asset, self.anchors) for asset in panel], folds)

    def forecast(self, state: State, panel: Panel, fold: Fold, origins: Origins) -> Quantiles:
        scaled = between_steps(self.ensemble.predict(state, panel, origins), self.anchors, fold.steps)
        scales = np.concatenate(
            [move_scale(panel.series[name], own, fold.steps) for name, own in origins.items()]
        )
        return scaled * scales[..., None].astype(np.float32)


def between_steps(
    values: NDArray[np.float32], known: Sequence[int], wanted: Sequence[int]
) -> NDArray[np.float32]:
    """Interpolate [origin step level] in the logarithm of the step. Ordered levels stay ordered."""
    position = np.interp(np.log(wanted), np.log(known), np.arange(len(known)))
    below, above = np.floor(position).astype(int), np.ceil(position).astype(int)
    share = (position - below).astype(np.float32)[:, None]
    return values[:, below] * (1 - share) + values[:, above] * share
