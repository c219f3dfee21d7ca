"""Inputs that reach further back than a training window, for the longest trend."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nextbar.features.volatility import VolatilityForecast


def long_range(scale: VolatilityForecast) -> NDArray[np.float32]:
    """[bar input]: momentum, and the distance from the mean, over 3, 6 and 12 default horizons."""
    path, columns = pd.Series(np.nancumsum(scale.asset.change)), []
    for horizons in (3, 6, 12):
        bars = horizons * scale.asset.timescale.steps[-1]
        size = scale.spans[:, -1] * np.sqrt(bars)
        columns.append((path - path.shift(bars, fill_value=0)) / size)
        columns.append(2 * (path - path.rolling(bars, min_periods=1).mean()) / size)
    return np.nan_to_num(np.column_stack(columns)).clip(-3, 3).astype(np.float32)
