"""The networks' inputs, in named groups. Each is causal, scale-free and near unit size."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from nextbar.features.asset import Asset
from nextbar.features.trailing import Floats, average, lagged

Columns = dict[str, Floats]

_LIMIT = 6.0


def returns(asset: Asset) -> Columns:
    surprise = asset.change / lagged(asset.volatility)
    return {
        "return": surprise,
        "return_size": np.abs(surprise) - 0.8,
        "volatility_ratio": 3 * np.log(asset.volatility / asset.long_run_volatility),
    }


def candle(asset: Asset) -> Columns:
    history, usual = asset.history, lagged(asset.volatility)
    return {
        "below_high": asset.gap(history.close, history.high) / usual - 0.5,
        "above_low": asset.gap(history.low, history.close) / usual - 0.5,
        "body": asset.gap(history.open, history.close) / usual,
    }


def volume(asset: Asset) -> Columns:
    traded = np.log(asset.history.volume / asset.shares)
    return {"volume": 3 * (traded - average(traded, 20))}


GROUPS: dict[str, Callable[[Asset], Columns]] = {"returns": returns, "candle": candle, "volume": volume}


def input_matrix(asset: Asset) -> NDArray[np.float32]:
    """[bar input]. What a file lacks is zero, so the columns never depend on what it has later."""
    with np.errstate(all="ignore"):
        columns = [column for group in GROUPS.values() for column in group(asset).values()]
    matrix = np.stack(columns, axis=1)
    return np.where(np.isfinite(matrix), matrix.clip(-_LIMIT, _LIMIT), 0).astype(np.float32)
