"""Risk questions, answered from a forecast's quantiles.

Between the quantiles, the move is linear in the normal score of the level. Beyond the outer ones the
tail is exponential, at the rate that the last two quantiles show.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from nextbar.features.asset import Asset
from nextbar.models.protocol import Forecasts
from nextbar.settings import LEVELS
from nextbar.support.arrays import Floats

CONFIDENCES = (95, 97.5, 99)

_TAIL = np.geomspace(1e-7, LEVELS[0], 61)[:-1]
_FINE = np.concatenate([_TAIL, np.linspace(LEVELS[0], LEVELS[-1], 393), 1 - _TAIL[::-1]])


def risk_table(
    assets: Iterable[Asset], moves: Forecasts, forecast: pd.DataFrame, above: Sequence[float] = ()
) -> pd.DataFrame:
    """A row for each of the forecast's: losses as a share of `base`, and the chance of closing above each level.

    `moves` [series step level] are from each asset's last bar.
    """
    horizon, parts = int(forecast["step"].max()), []
    for asset, quantiles in zip(assets, moves, strict=True):
        prices = asset.prices(np.array([len(asset) - 1]), _finer(quantiles[None, :horizon].astype(float)))[0]
        base = asset.history.close[-1]
        losses = (base - prices) / (abs(base) or np.nan)
        columns = {}
        for confidence in CONFIDENCES:
            tail = slice(np.abs(_FINE - (1 - confidence / 100)).argmin() + 1)
            columns[f"var_{confidence}"] = losses[:, tail][:, -1]
            columns[f"es_{confidence}"] = np.trapezoid(losses[:, tail], _FINE[tail]) / np.ptp(_FINE[tail])
        for level in above:
            scores = [np.interp(level, row, ndtri(_FINE)) for row in prices]
            columns[f"above_{level:.15g}"] = 1 - ndtr(scores)
        parts.append(pd.DataFrame(columns))
    keys = forecast[["series", "origin", "time", "step", "base"]]
    return pd.concat([keys, pd.concat(parts, ignore_index=True)], axis=1)


def _finer(quantiles: Floats) -> Floats:
    """From [... level] at `LEVELS` to the same at `_FINE`."""
    weights = np.stack([np.interp(ndtri(_FINE), ndtri(LEVELS), row) for row in np.eye(len(LEVELS))])
    for end, inner, levels in ((0, 1, _FINE), (-1, -2, 1 - _FINE)):
        beyond = np.log(LEVELS[0] / np.minimum(levels, LEVELS[0])) / np.log(LEVELS[1] / LEVELS[0])
        weights[end] += beyond
        weights[inner] -= beyond
    return quantiles @ weights
