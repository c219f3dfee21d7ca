"""What the other series in a panel did, as far as each series could have known it.

A series sees the same bar of those that are simultaneous with it, and otherwise the whole panel's last one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextbar.features.asset import Asset
from nextbar.features.timing import SHARED_BARS, calendar_hash, out_of_step
from nextbar.support.arrays import Array, Flags, Floats, Times

_FEWEST_PEERS = 3
_EVIDENCE_BARS = 60  # of shared times, after which lead-lag evidence starts to build up
_ROUNDS = 3  # once Tokyo is set apart, London can be seen to close before New York


class Market(NamedTuple):
    """One series' view."""

    means: Floats  # [bar value]
    delayed: Flags  # [bar]


def market_means(assets: Sequence[Asset], values: Sequence[Floats]) -> list[Market]:
    """From [bar value] of each series, the first value being its standardised move, to the market's means."""
    times, timescale = [asset.history.time for asset in assets], assets[0].timescale
    unknown_clock = timescale.unit == "intraday" and not assets[0].seasonality.schedule.zoned
    stacked, ends = np.nan_to_num(np.concatenate(values)), np.cumsum([len(time) for time in times])[:-1]
    dates, date, on_date = np.unique(np.concatenate(times), return_inverse=True, return_counts=True)
    # Weekly dates agree across all markets, yet a fifth of the week may not be shared.
    group = _groups(times, SHARED_BARS if timescale.daily_or_faster else 2 if timescale.slow else len(dates))
    in_step = np.ones(len(stacked), bool)
    if timescale.daily_or_faster and len(times) > 1:
        in_step = _in_step(times, stacked[:, 0].clip(-3, 3), unknown_clock)
    peers = np.bincount(group, in_step)[group]
    together = in_step & (peers >= np.minimum(_FEWEST_PEERS, on_date[date]))

    # Clocks without a time zone may be anything up to a day apart.
    last = dates.searchsorted(dates - np.timedelta64(23 * unknown_clock, "h"))[date] - 1
    for column in stacked.T:
        earlier = np.append(np.bincount(date, column) / on_date, 0)[last]
        column[:] = np.where(together, np.bincount(group, column * in_step)[group] / peers.clip(1), earlier)
    return list(map(Market, np.split(stacked, ends), np.split(~together, ends)))


def _groups(times: Sequence[Times], bars: int) -> Array:
    """[row]: a number for each set of rows whose last `bars` times are the same."""
    hashes = [calendar_hash(time, bars, identity) for identity, time in enumerate(times)]
    return np.unique(np.concatenate(hashes), return_inverse=True)[1]


def _in_step(times: Sequence[Times], moves: Floats, unknown_clock: bool) -> Flags:
    """[row]: false where the others on the same calendar seem to close later."""
    group, ends = _groups(times, _EVIDENCE_BARS), np.cumsum([len(time) for time in times])[:-1]
    in_step = np.ones(len(moves), bool)
    for _ in range(_ROUNDS):
        count = np.bincount(group, in_step)[group] - in_step
        total = np.bincount(group, moves * in_step)[group] - moves * in_step
        others = total / np.where(count, count, np.nan)
        each = zip(np.split(moves, ends), np.split(others, ends), times, strict=True)
        apart = (
            in_step & (count > 0) & np.concatenate([out_of_step(*series, unknown_clock) for series in each])
        )
        if not apart.any():
            break
        in_step &= ~apart
    return in_step
