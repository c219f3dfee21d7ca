"""One gate for results that are too good to be true."""

import json

import numpy as np
import pandas as pd
import pytest
from samples import QUICK, QUICK_FLAGS, bars, closes, command
from scipy import signal, stats

import nextbar

CLAIMS = ("direction_skill", "range_skill", "beats_garch", "calibrated", "beats_no_change")


def with_tomorrow(freq="B", days=700, ahead=1):
    table = bars(days=days, freq=freq, start="1990-01-01")
    return table.assign(Tip=table["Close"].pct_change(ahead).shift(-ahead))


def bouncing(days=1500):
    rng = np.random.default_rng(0)
    table = closes(rng.normal(0, 0.01, days))
    table["Close"] *= 1 + 0.015 * rng.choice([-1, 1], days)
    return table.assign(Open=table["Close"].shift())


@pytest.mark.parametrize(
    ("freq", "days", "ahead"), [("B", 700, 1), ("B", 2000, 21), ("W-FRI", 400, 1), ("MS", 300, 1)]
)
def test_a_leaked_column_is_named_and_nothing_is_claimed(freq, days, ahead):
    result = nextbar.backtest(with_tomorrow(freq, days, ahead), features="+Tip", target="trend", **QUICK)
    verdict = result.summary["verdict"]
    assert verdict["too_good"] and verdict["suspect"] == "the column tip"
    assert not any(verdict[claim] for claim in CLAIMS)
    assert "Yes" not in json.dumps(result.summary)
    for table in (result.scores, result.overall, result.by_phase, result.targets["trend"].overall):
        assert table.filter(regex="_p$").isna().all(axis=None)


def test_a_leak_of_the_size_of_moves_is_caught_too():
    table = with_tomorrow(days=2500)
    verdict = nextbar.backtest(table.assign(Tip=table["Tip"].abs()), features="+Tip", members=2).verdict
    assert verdict.too_good and verdict.suspect == "the column tip"


def test_one_leaky_series_in_a_pool_is_enough():
    others = [bars(seed, start="1990-01-01").assign(Symbol=f"S{seed}") for seed in (1, 2, 3)]
    result = nextbar.backtest(
        pd.concat([with_tomorrow().assign(Symbol="Leaky"), *others]), features="+Tip", **QUICK
    )
    assert result.verdict.too_good and "Leaky" in str(result.verdict)


def test_score_and_trade_name_the_covariate_that_the_backtest_blamed(tmp_path, capsys):
    table = with_tomorrow()
    table.drop(columns="Tip").to_csv(prices := tmp_path / "prices.csv", index=False)
    table[["Date", "Tip"]].to_csv(tmp_path / "tip.csv", index=False)
    flags = ("--with", tmp_path / "tip.csv", "--lag", "0", "--out", tmp_path / "out", *QUICK_FLAGS)
    for arguments in (
        ("backtest", prices, *flags),
        ("trade", tmp_path / "out", prices),
        ("score", tmp_path / "out/backtest.parquet", prices),
    ):
        _, output, _ = command(capsys, *arguments)
        assert "the covariate Tip" in " ".join(output.split())
        assert "Yes" not in output and "* " not in output.replace("* means", "")
        assert json.loads(command(capsys, *arguments, "--json")[1])["verdict"]["too_good"]


@pytest.mark.parametrize("freq", ["B", "W-FRI"])
def test_anyones_forecasts_pass_the_gate(freq):
    table = with_tomorrow(freq)
    forecasts = pd.DataFrame({"Date": table["Date"], "Prediction": table["Close"] * 1.0001})
    card, trades = nextbar.score(forecasts, table), nextbar.trade(forecasts, table)
    assert card.verdict.too_good and card.verdict.suspect == "the column tip"
    assert not any(getattr(card.verdict, claim) for claim in CLAIMS)
    assert trades.too_good and not trades.verdict.answer.startswith("Yes")


def test_a_leaky_variant_cannot_win_a_comparison():
    added = nextbar.compare(with_tomorrow(), vary={"features": ["+Tip", "+zscores"]}, **QUICK)
    assert added.too_good == ["features=+Tip"] and not added.confirmed
    assert "the column tip" in added.verdict and "beats" not in added.verdict
    removed = nextbar.compare(with_tomorrow(), "features", features="returns,Tip", **QUICK)
    assert "useful" not in removed.inputs.values()
    assert removed.verdict.endswith("Nothing can be chosen until that is explained.")


def test_bouncing_prices_are_described_as_that_and_never_traded_at_a_copied_open():
    result = nextbar.backtest(bouncing(), **QUICK)
    verdict, trades = result.verdict, nextbar.trade(result, bouncing(), cost=0)
    assert verdict.last_move and "bounce" in str(verdict)
    assert not (verdict.direction_skill or verdict.too_good)
    at_close = nextbar.trade(result, bouncing(), cost=0, fill="close")
    pd.testing.assert_frame_equal(trades.performance, at_close.performance)
    assert trades.performance["sharpe"][0] < 1


@pytest.mark.parametrize(("bars_averaged", "claimed"), [(1, True), (5, False)])
def test_averaged_prices_are_described_as_that(bars_averaged, claimed):
    """Each day's mean of a random walk, and then the mean of several of those."""
    days = np.random.default_rng(0).normal(0, 0.002, (2500, 24)).cumsum().reshape(-1, 24).mean(axis=1)
    table = closes(np.diff(pd.Series(days).rolling(bars_averaged).mean().dropna()))
    result = nextbar.backtest(table, **QUICK)
    assert result.verdict.last_move and "averaged" in str(result.verdict)
    assert result.verdict.direction_skill == claimed
    assert not nextbar.trade(result, table).verdict.answer.startswith("Yes")


def test_short_honest_forecasts_seldom_trip_it():
    rng = np.random.default_rng(0)
    for _ in range(30):
        table = closes(stats.t(3).rvs(60, random_state=rng) / 100)
        guess = table["Close"].shift() * (1 + rng.normal(0, 0.01, 60))
        assert not nextbar.score(
            table.assign(Prediction=guess)[["Date", "Prediction"]][-25:], table
        ).verdict.too_good


@pytest.mark.parametrize("leak", ["peak", "month ahead"])
def test_a_leak_that_gives_only_a_small_edge_is_found_in_the_input(leak):
    table = with_tomorrow(days=2500, ahead=21)
    if leak == "peak":
        table["Tip"] = 1.0 * (table["Close"] == table["Close"].rolling(21, center=True).max())
    result = nextbar.backtest(table, features="+Tip", horizon=1, **QUICK)
    assert result.verdict.too_good and result.verdict.suspect == "the column tip"
    assert nextbar.trade(result, table).too_good


def test_a_price_that_snaps_back_to_its_mean_earns_no_plain_yes():
    level = signal.lfilter([1], [1, -0.3], np.random.default_rng(0).normal(0, 0.01, 1500))
    verdict = nextbar.backtest(closes(np.diff(level)), **QUICK).verdict
    assert verdict.last_move and not verdict.direction_skill


def test_a_rounded_copy_of_the_last_close_is_no_open_either():
    table = bouncing().assign(Open=bouncing()["Open"].round(2))
    forecasts = pd.DataFrame({"Date": table["Date"], "Prediction": table["Close"].shift(2)})
    assert nextbar.trade(forecasts, table, cost=0).performance["sharpe"][0] < 1
