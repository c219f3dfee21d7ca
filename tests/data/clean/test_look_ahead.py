"""Nothing in a history may change when later rows of the raw file are removed or altered."""

import numpy as np
import pandas as pd
import pytest

from data.samples import PRICES, assert_same_bars, candles, with_split


def eventful(seed):
    """A file in which something happens every few bars."""
    weekdays = pd.bdate_range("2021-01-04", periods=100)
    dates = weekdays.union(pd.DatetimeIndex(["2021-02-07", "2021-03-06", "2021-04-11"]))
    frame = with_split(with_split(candles(dates, seed), 32, 4), 75, 1 / 2)
    weekend = frame["Date"].dt.day_of_week > 4
    frame.loc[weekend | (frame.index % 17 == 0), PRICES] = np.outer(frame["Close"], [1] * 4)[
        weekend | (frame.index % 17 == 0)
    ]
    frame.loc[:9, "Volume"] = np.nan
    frame.loc[55, "Volume"] = 0
    frame.loc[90, PRICES] = [1, 2, -9, -5]
    frame["Adj Close"] = np.where(
        frame.index >= 60, frame["Close"] * np.where(frame.index < 75, 2, 1), np.nan
    )
    frame["Symbol"] = np.where(frame.index < 40, "OLD", "NEW")
    newcomer = candles(weekdays[65:], seed + 1).assign(Symbol="LATE")
    return pd.concat([frame, newcomer]).sort_values("Date", kind="stable")


def scrambled(rows, seed):
    random = np.random.default_rng(seed)
    numbers = [*PRICES, "Adj Close", "Volume"]
    return rows.assign(
        **{name: rows[name] * random.choice([-1, 0, 0.25, 1, 3], len(rows)) for name in numbers}
    )


@pytest.mark.parametrize("direction", [1, -1], ids=["oldest first", "newest first"])
def test_histories_do_not_depend_on_later_rows(read, direction):
    frame = eventful(0)
    whole = {history.time[0]: history for history in read(frame[::direction]).histories}
    first = whole[min(whole)]
    assert (len(whole), len(first), set(first.adjustment.round(9))) == (2, 100, {0.5, 1, 4})
    for seed, cut in enumerate(frame["Date"].unique()[1:]):
        past, later = frame[frame["Date"] <= cut], frame[frame["Date"] > cut]
        for rows in (past, pd.concat([past, scrambled(later, seed)])):
            known = [history for history in read(rows[::direction]).histories if history.time[0] <= cut]
            assert len(known) == sum(start <= cut for start in whole)
            for history in known:
                count = int((whole[history.time[0]].time <= cut).sum())
                assert (history.time <= cut).sum() == count
                assert_same_bars(history, whole[history.time[0]], count)


def test_until_is_the_same_as_a_shorter_file(read):
    frame = eventful(1)
    shorter = read(frame[frame["Date"] <= "2021-02-22"]).histories
    (limited,) = read(frame, until="2021-02-22").histories
    assert_same_bars(limited, shorter[0])
