"""What the other series in a panel did, as far as each series could have known it.

Markets that close at different hours share dates but not information: New York's close is news to
Tokyo's next bar. Closing times are unknown, so series count as simultaneous only while their recent
dates agree. Any other series sees the market as of the previous date.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nextbar.features.timescales import Timescale
from nextbar.features.trailing import Floats, lagged

_FEWEST_PEERS = 3


def calendar_marks(time: NDArray[np.datetime64], timescale: Timescale, identity: int) -> NDArray[np.uint64]:
    """[bar]: a number that two series share only once they have had the same times for a year or so."""
    span = 250 if timescale.brisk else 2
    mixed = time.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    totals = np.cumsum((mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9), dtype=np.uint64)
    totals[span:] -= totals[:-span].copy()
    # Weekly dates agree across all markets, yet a fifth of the week may not be shared.
    totals[: span if timescale.brisk or timescale.slow else None] += np.uint64(identity + 1)
    return totals


def market_means(
    times: Sequence[NDArray[np.datetime64]], values: Sequence[Floats], timescale: Timescale
) -> list[Floats]:
    """From [bar value] of each series to the mean over its market, which includes itself."""
    stacked = np.nan_to_num(np.concatenate(values))
    _, date, on_date = np.unique(np.concatenate(times), return_inverse=True, return_counts=True)
    marks = np.concatenate([calendar_marks(time, timescale, identity) for identity, time in enumerate(times)])
    _, group, in_group = np.unique(marks, return_inverse=True, return_counts=True)
    together = in_group[group] >= np.minimum(_FEWEST_PEERS, on_date[date])
    for column in stacked.T:
        earlier = lagged(np.bincount(date, column) / on_date, fill=0)
        column[:] = np.where(together, (np.bincount(group, column) / in_group)[group], earlier[date])
    return np.split(stacked, np.cumsum([len(time) for time in times])[:-1])
