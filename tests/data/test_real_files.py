"""Real exports, where they are available beside the repository."""

import json

import numpy as np
import pandas as pd
import pytest
from samples import SHARED, needs_shared_data

from data.samples import assert_same_bars, days
from nextbar.data.read_options import ReadOptions
from nextbar.data.reader import load

pytestmark = needs_shared_data
EXPECTED = json.loads((SHARED / "vendors/expected.json").read_text("utf-8")) if SHARED.is_dir() else {}
OTHERS = sorted([*SHARED.glob("seeds/*"), *SHARED.glob("markets/*")])


@pytest.mark.parametrize("name", EXPECTED)
def test_vendor_files(name):
    expected, prices = EXPECTED[name], load(SHARED / "vendors" / name)
    assert prices.frequency.label == {"1h": "hourly", "4h": "4-hour"}.get(*[expected["frequency"]] * 2)
    each = expected.get("series", {prices.histories[0].name: expected})
    assert set(each) == set(prices.bars)
    for series, bars in prices.table.groupby("series"):
        want, ends = each[series], bars.iloc[[0, -1]]
        assert len(bars) == want["rows"]
        assert ends["time"].tolist() == [pd.Timestamp(want["first_date"]), pd.Timestamp(want["last_date"])]
        assert ends["close"].tolist() == [want["first_value"], want["last_value"]]
    if "missing_rows" in expected:
        assert (
            sum(len(f.places) for f in prices.findings if f.reason == "no price") == expected["missing_rows"]
        )


@pytest.mark.parametrize("path", OTHERS, ids=lambda path: path.name)
def test_the_tidy_table_reads_the_same_and_only_true_splits_are_found(path):
    prices = load(path)
    for first, again in zip(prices.histories, load(prices.table).histories, strict=True):
        assert_same_bars(first, again)
    assert splits(prices) == ({"2011-09-12": 5} if "TATAMOTORS" in path.name else {})
    assert (prices.future_times(first.name, 5) > first.time[-1]).all()


def splits(prices):
    found = [(history, np.abs(np.log(history.adjustment)) > 0.3) for history in prices.histories]
    return {
        day: ratio for h, at in found for day, ratio in zip(days(h.time[at]), h.adjustment[at], strict=True)
    }


def test_apples_split_is_found():
    assert splits(load(SHARED / "vendors/alphavantage_split_AAPL.csv")) == {"2020-08-31": 4}


def test_no_crash_in_the_panel_is_taken_for_a_split():
    assert splits(load(load(SHARED / "panel").table.drop(columns="adj_close"))) == {}


def test_the_days_after_the_sp500_on_21_december_2018():
    prices = load(SHARED / "seeds/sp500_1927_2023.csv.gz", ReadOptions(until="2018-12-21"))
    assert days(prices.future_times("sp500_1927_2023", 3)) == ["2018-12-24", "2018-12-26", "2018-12-27"]
