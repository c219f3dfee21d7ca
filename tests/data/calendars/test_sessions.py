"""An exchange's sessions make the same daily candles on any clock."""

import numpy as np
import pandas as pd
import pytest

from data.samples import candles
from nextbar.data.calendars.sessions import session_shifts
from nextbar.data.read_options import ReadOptions
from nextbar.data.reader import load

RULES = {"Open": "first", "High": "max", "Low": "min", "Close": "last", "Volume": "sum"}
CLOCKS = ["Australia/Sydney", "Pacific/Auckland", "Asia/Tokyo", "Asia/Kolkata", "Europe/London"]
HOLIDAYS = pd.to_datetime(["2024-02-19", "2024-03-29", "2024-05-27"])


def new_york(first, last):
    times = pd.date_range(first, f"{last} 23:00", freq="30min")
    times = times[(times.day_of_week < 5) & ~times.normalize().isin(HOLIDAYS)]
    return times[times.indexer_between_time("09:30", "15:30")].tz_localize("America/New_York")


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("first", ["2024-02-07", "2024-03-26", "2024-05-22"])
def test_sessions_stay_whole_and_keep_their_dates(clock, first):
    times = new_york(first, "2024-06-07")
    frame = candles(times.tz_convert(clock))
    expected = frame.groupby(times.tz_localize(None).normalize()).agg(RULES)
    table = load(frame, ReadOptions(resample="daily")).table
    assert table["time"].tolist() == expected.index.tolist()
    np.testing.assert_allclose(table[[name.lower() for name in RULES]], expected)


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_rows_date_does_not_depend_on_later_rows(clock):
    times = new_york("2024-02-05", "2024-04-19")
    wall = times.tz_convert(clock).tz_localize(None).to_numpy("datetime64[us]")
    for rows in range(70, len(wall), 17):
        dates = (wall[:rows] + session_shifts(wall[:rows])).astype("datetime64[D]")
        assert dates.tolist() == times.date[:rows].tolist()


def test_a_saturday_session_at_home_keeps_its_date():
    hours = pd.date_range("2024-01-01", "2024-02-29", freq="h")
    open_ = (hours.day_of_week < 5) | (hours.normalize() == "2024-01-06")
    assert not session_shifts(hours[open_ & (hours.hour >= 9) & (hours.hour < 16)].to_numpy()).any()


def test_a_change_of_clock_may_carry_the_close_past_midnight():
    times = new_york("2024-10-14", "2024-11-15")
    wall = times.tz_convert("Asia/Dubai").tz_localize(None).to_numpy("datetime64[us]")
    assert (wall + session_shifts(wall)).astype("datetime64[D]").tolist() == times.date.tolist()
