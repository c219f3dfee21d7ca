"""What the networks learn to predict, each value dated when it became known."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextbar.features.asset import Asset
from nextbar.features.trailing import Floats

NEVER = np.iinfo(np.int64).max


class Labels(NamedTuple):
    values: NDArray[np.float32]  # [bar label]; NaN where there is none
    known: NDArray[np.int64]  # [bar label], in microseconds


def known_at(asset: Asset, bars: NDArray[np.int64]) -> NDArray[np.int64]:
    """The time of each of these bars, which may lie past the end."""
    return np.append(asset.history.time.view(np.int64), NEVER)[np.minimum(bars, len(asset))]


def move_scale(asset: Asset, origins: NDArray[np.int64], steps: Sequence[int]) -> Floats:
    """[origin step]: the trailing guess at a move's size, which the networks correct."""
    return asset.volatility[origins, None] * np.sqrt(steps)


def scaled_moves(asset: Asset, steps: Sequence[int]) -> Labels:
    origins = np.arange(len(asset))
    values = asset.outcomes(origins, np.array(steps)) / move_scale(asset, origins, steps)
    values[: asset.timescale.warm_up] = np.nan
    return Labels(values.astype(np.float32), known_at(asset, origins[:, None] + np.array(steps)))
