"""What the networks learn to predict, each value dated when it became known."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextbar.engine.sampling import NEVER
from nextbar.features.asset import Asset
from nextbar.features.volatility import VolatilityForecast


class Labels(NamedTuple):
    values: NDArray[np.float32]  # [bar label]; NaN where there is none
    known: NDArray[np.int64]  # [bar label], in microseconds

    @classmethod
    def joined(cls, each: Iterable["Labels"]) -> "Labels":
        """The labels of a panel's series, end to end."""
        return cls(*map(np.concatenate, zip(*each, strict=True)))


def known_at(asset: Asset, bars: NDArray[np.int64]) -> NDArray[np.int64]:
    """The time of each of these bars, which may lie past the end."""
    return np.append(asset.history.time.view(np.int64), NEVER)[np.minimum(bars, len(asset))]


def scaled_moves(scale: VolatilityForecast, steps: Sequence[int]) -> Labels:
    """The move at each step, then the next bar's size by its range, all against the trailing guess."""
    asset, origins = scale.asset, np.arange(len(scale.size))
    guess = scale.ahead(origins, steps)
    size = np.append(np.where(scale.ranged, scale.size * scale.asset.pattern.factor, np.nan)[1:], np.nan)
    surprise = np.log((size / scale.ahead(origins, (1,))[:, 0]) ** 2 + 0.05) + 0.25
    values = np.column_stack([asset.outcomes(origins, np.array(steps)) / guess, surprise])
    values[asset.halted | (origins < asset.timescale.warm_up)] = np.nan
    return Labels(values.astype(np.float32), known_at(asset, origins[:, None] + np.array([*steps, 1])))
