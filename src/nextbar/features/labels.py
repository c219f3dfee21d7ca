"""What the networks learn to predict, each value dated when it became known."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextbar.features.asset import Asset
from nextbar.features.volatility import VolatilityForecast


class Labels(NamedTuple):
    values: NDArray[np.float32]  # [bar label]; NaN where there is none
    known: NDArray[np.int64]  # [bar label], in microseconds

    @classmethod
    def dated(cls, asset: Asset, values: NDArray[Any], waits: Any) -> "Labels":
        """One series', known `waits` bars later. There is nothing to learn from a halt, or the first few bars."""
        bars, time = np.arange(len(asset)), asset.history.time.view(np.int64)
        usable = ~asset.halted & (bars >= asset.timescale.warm_up)
        known = np.append(time, np.iinfo(np.int64).max)[np.minimum(bars[:, None] + waits, len(asset))]
        return cls(np.where(usable[:, None], values, np.nan).astype(np.float32), known)

    @classmethod
    def joined(cls, each: Iterable["Labels"], axis: int = 0) -> "Labels":
        """The labels of a panel's series end to end, or with `axis` 1 several kinds side by side."""
        return cls(*(np.concatenate(arrays, axis) for arrays in zip(*each, strict=True)))

    def select(self, labels: Sequence[int]) -> "Labels":
        return Labels(self.values.take(labels, 1), self.known.take(labels, 1))


def standardised_moves(volatility: VolatilityForecast, steps: Sequence[int]) -> Labels:
    """The move at each step, in forecast volatilities."""
    asset, origins = volatility.asset, np.arange(len(volatility.asset))
    return Labels.dated(
        asset, asset.outcomes(origins, np.array(steps)) / volatility.ahead(origins, steps), steps
    )


def next_log_variance(volatility: VolatilityForecast) -> Labels:
    """The next bar's, by its range, against its forecast.

    It is an auxiliary label: never shown, but it teaches volatility with far less noise than the move does.
    """
    asset = volatility.asset
    realised = np.where(volatility.has_range, volatility.realised * asset.seasonality.factor, np.nan)
    ratio = np.append(realised[1:], np.nan) / volatility.ahead(np.arange(len(asset)), (1,))[:, 0]
    return Labels.dated(asset, np.log(ratio[:, None] ** 2 + 0.05) + 0.25, (1,))  # offsets bring it near zero
