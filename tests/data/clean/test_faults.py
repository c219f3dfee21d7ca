"""Duplicates, bad bars, renames, splits and jumps."""

import numpy as np
import pandas as pd
import pytest

from data.samples import PRICES, candles, days, with_split
from nextbar.support.errors import InputError


def reported(prices, words):
    return [place for finding in prices.findings if words in finding.reason for place in finding.where()]


def adjusted(prices):
    factors = prices.histories[0].adjustment
    return {int(at): round(float(factors[at]), 6) for at in np.flatnonzero(~np.isclose(factors, 1))}


def test_the_last_of_two_rows_for_a_day_stands(read):
    frame = candles(30)
    prices = read(pd.concat([frame, frame[3:4], frame[5:6].assign(Close=77.0)]))
    assert (len(prices.histories[0]), prices.histories[0].close[5]) == (30, 77)
    assert (reported(prices, "same time and price"), reported(prices, "later row")) == (
        ["2021-01-07"],
        ["2021-01-11"],
    )


def test_two_unnamed_series_in_one_table_are_refused(read):
    with pytest.raises(InputError, match="different prices at the same time"):
        read(pd.concat([candles(), candles(seed=1)]))


def test_untrustworthy_values_are_blanked_in_the_history_but_not_the_table(read):
    frame = candles(30)
    frame.loc[1, PRICES] = 100
    frame.loc[2, "High"] = frame.loc[2, "Close"] - 1
    frame.loc[3, "Volume"] = frame.loc[4, "Open"] = 0
    prices = read(frame)
    (history,) = prices.histories
    blank = [
        np.flatnonzero(np.isnan(values)).tolist() for values in (history.open, history.high, history.volume)
    ]
    assert blank == [[1, 2, 4], [1, 2], [3]]
    assert prices.table["high"].tolist() == frame["High"].tolist()


def test_oddities_are_reported_and_kept(read):
    frame = candles(200)[["Date", "Close"]].assign(Trades=np.r_[np.full(20, np.nan), np.ones(180)])
    frame.loc[30:45, "Close"] = frame.loc[30, "Close"]
    frame.loc[100, "Close"] = -3
    frame.loc[160:, "Close"] *= 0.7
    prices = read(frame.drop(range(60, 80)))
    assert len(prices.histories[0]) == 180
    for words, row in {
        "identical": 30,
        "negative": 100,
        "long gap": 80,
        "lone jump": 160,
        "of trades": 20,
    }.items():
        assert reported(prices, words) == [f"{frame['Date'][row]:%Y-%m-%d}"]


def test_an_unfinished_last_bar_is_kept_and_reported(read):
    frame = candles(30)
    frame.loc[29, "Volume"] = 1000
    assert reported(read(frame), "unfinished") == ["2021-02-12"]
    assert reported(read(candles(30)), "unfinished") == []


def with_short_session(frame, day):
    close = frame.loc[frame["Date"] < day, "Close"].iloc[-1]
    stub = {"Date": pd.Timestamp(day), "Open": close, "High": close + 0.05, "Low": close, "Close": close}
    return pd.concat([frame, pd.DataFrame([stub])]).sort_values("Date")


def test_weekend_stubs_are_dropped_only_where_the_market_never_closes(read):
    currency = with_short_session(with_short_session(candles(), "2021-03-14"), "2021-04-10")
    assert reported(read(currency), "stub") == ["2021-03-14", "2021-04-10"]
    assert len(read(currency).table) == 120
    exchange = with_short_session(candles().drop([10, 30]), "2021-03-14")
    assert "2021-03-14" in days(read(exchange).histories[0].time)
    for dates in (
        pd.date_range("2021-01-04", periods=90),
        pd.bdate_range("2021-01-04", periods=90) - pd.Timedelta("1D"),
    ):
        assert len(read(candles(dates)[["Date", "Close"]]).table) == 90


def test_a_renamed_ticker_is_one_series(read):
    frame = candles().assign(Symbol=["OLD"] * 50 + ["NEW"] * 70)
    assert [(history.name, len(history)) for history in read(frame).histories] == [("NEW", 120)]
    assert list(read(with_split(frame, 50, 3)).bars) == ["NEW", "OLD"]
    assert list(read(pd.concat([frame, candles(seed=1).assign(Symbol="PEER")])).bars) == [
        "NEW",
        "OLD",
        "PEER",
    ]


@pytest.mark.parametrize("ratio", [1.5, 2, 4, 10, 1 / 2, 1 / 10])
def test_a_split_is_recognised_and_levels_stay_as_quoted(read, ratio):
    frame = with_split(candles(), 60, ratio)
    prices = read(frame)
    assert adjusted(prices) == {60: round(ratio, 6)}
    assert prices.histories[0].close.tolist() == frame["Close"].tolist()
    assert any("looks like a split: sample 2021-03-29" in note for note in prices.notes)


def test_a_split_in_intraday_bars(read):
    sessions = [
        day + pd.Timedelta(hours=hour)
        for day in pd.bdate_range("2021-01-04", periods=20)
        for hour in range(9, 15)
    ]
    frame = candles(pd.DatetimeIndex(sessions))
    frame.loc[::6, "Volume"] *= 8
    assert adjusted(read(with_split(frame, 60, 2))) == {60: 2}


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.drop(columns="Volume"),
        lambda frame: frame.assign(Volume=frame["Volume"] * np.where(frame.index == 60, 10, 1)),
        lambda frame: frame.assign(Low=frame["Low"] * np.where(frame.index == 60, 0.8, 1)),
    ],
    ids=["no volume", "heavy trading", "wide range"],
)
def test_other_falls_are_real(read, change):
    prices = read(change(with_split(candles(), 60, 2)))
    assert (adjusted(prices), reported(prices, "lone jump")) == ({}, ["2021-03-29"])


def test_a_quiet_fall_of_no_simple_ratio_is_a_break(read):
    prices = read(with_split(candles(), 60, 2.24))
    assert (reported(prices, "split"), reported(prices, "traded as usual")) == ([], ["2021-03-29"])


@pytest.mark.parametrize("column", [{"Adj Close": lambda frame: frame["Close"]}, {"Split": 0}])
def test_a_large_split_is_found_though_the_files_columns_missed_it(read, column):
    assert adjusted(read(with_split(candles(), 60, 4).assign(**column))) == {60: 4}


def test_the_adjusted_close_gives_dividends_and_may_start_late(read):
    frame = with_split(with_split(candles(), 20, 2), 60, 3)
    scale = np.select([frame.index < 40, frame.index < 60, frame.index < 90], [np.nan, 0.98 / 3, 0.98], 1)
    prices = read(frame.assign(**{"Adj Close": frame["Close"] * scale}))
    assert adjusted(prices) == {20: 2, 60: 3, 90: round(1 / 0.98, 6)}


@pytest.mark.parametrize(("listed", "shown"), [(4, 4), (4, 1), (0.25, 4), (1.1, 1.1), (1.1, 1)])
def test_a_split_column_counts_only_where_the_prices_show_it(read, listed, shown):
    frame = with_split(candles(), 60, shown).drop(columns="Volume")
    frame["Stock Splits"] = np.where(frame.index == 60, listed, 0)
    assert adjusted(read(frame)) == ({} if shown == 1 else {60: shown})


def test_split_option(read):
    frame = with_split(candles(), 60, 1.5)
    for text in ("2021-03-29:1.5", "2021-03-27:3:2", "sample:2021-03-29:3-for-2"):
        assert adjusted(read(frame[["Date", "Close"]], split=text)) == {60: 1.5}
    assert adjusted(read(frame, split="2021-03-29:1")) == {}
    already_adjusted = read(candles(), split="2021-03-29:4")
    assert (adjusted(already_adjusted), reported(already_adjusted, "do not show")) == ({}, ["2021-03-29"])
    assert "outside the dates" in read(frame, split="2030-01-01:2").notes[0]
    assert "given_split" not in read(frame).table


def test_notes_stay_short_for_a_panel(read):
    frames = [with_split(candles(seed=seed), 60, 2).assign(Symbol=f"S{seed:02}") for seed in range(30)]
    splits, stale = read(pd.concat(frames)).notes
    assert "Adjusted 30 bars" in splits and "and 27 more" in splits
    assert "stale" in stale and "2021-06-18" in stale
