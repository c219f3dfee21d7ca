"""`trade`: its accounts, its honesty about time, and its Sharpe ratio."""

import numpy as np
import pandas as pd
import pytest
from arch.bootstrap import StationaryBootstrap
from evaluate.samples import clustered, price_frame

import nextbar
from nextbar.cli.main import main
from nextbar.tools.trade import accounts as trading

BARS = 300


def market(seed=0):
    """Three series: one with opens, one listed late and one with its own holidays."""
    rng = np.random.default_rng(seed)
    a, b, c = (price_frame(rng.normal(0, 0.02, BARS), name) for name in "ABC")
    a["open"] = a["close"].shift().bfill() * np.exp(rng.normal(0, 0.01, BARS))
    return pd.concat([a, b[120:], c[c.index % 17 > 0]], ignore_index=True)


def forecasts_of(prices):
    close = prices.groupby("series")["close"]
    move = close.pct_change()
    spread = 0.01 + move.abs()
    ends = {
        f"q{level}": prices["close"] * (1 + move / 4 + side * spread)
        for level, side in ((0.1, -1), (0.5, 0), (0.9, 1))
    }
    keys = {"series": prices["series"], "origin": prices["time"], "step": 1, "base": prices["close"]}
    return pd.DataFrame(keys | ends).dropna()


def unchanged_by_the_future(**options):
    prices = market()
    cut, other = prices["time"][200], market(seed=1)
    altered = prices.where(prices["time"] <= cut, other)
    runs = [
        nextbar.trade(forecasts_of(own), own, **options)
        for own in (prices, altered, prices[prices["time"] <= cut])
    ]
    pasts = [np.hstack([run.positions[:cut], run.equity.set_index("time")[:cut]]) for run in runs]
    return all(np.allclose(pasts[0], past, rtol=1e-12, atol=0) for past in pasts[1:])


@pytest.mark.parametrize("fill", ["open", "close"])
@pytest.mark.parametrize("strategy", ["direction", "volatility", "rank"])
def test_later_prices_change_no_earlier_position_or_profit(strategy, fill):
    assert unchanged_by_the_future(strategy=strategy, fill=fill)


def test_a_planted_leak_is_noticed(monkeypatch):
    honest = trading.Market.trade
    monkeypatch.setattr(
        trading.Market, "trade", lambda self, wanted, cost: honest(self, np.roll(wanted, -2, 0), cost)
    )
    assert not unchanged_by_the_future()


def test_a_position_never_depends_on_the_bar_that_fills_it():
    prices = market()
    positions = nextbar.trade(forecasts_of(prices[:BARS]), prices[:BARS]).positions["A"]
    calls = np.sign(prices[:BARS].set_index("time")["close"].diff())
    np.testing.assert_array_equal(positions, calls.shift().dropna())


@pytest.mark.parametrize("fill", ["open", "close"])
def test_the_account_matches_one_kept_in_shares_and_cash(fill):
    prices = market()[:BARS]
    result = nextbar.trade(forecasts_of(prices), prices, strategy="volatility", fill=fill, cost=30)
    bars, cash, shares, equity = prices.set_index("time").loc[result.positions.index], 1.0, 0.0, []
    for weight, price, close in zip(result.positions["A"], bars[fill], bars["close"], strict=True):
        worth = cash + shares * price
        worth -= 0.003 * abs(weight * worth - shares * price)
        shares, cash = weight * worth / price, (1 - weight) * worth
        equity.append(cash + shares * close)
    np.testing.assert_allclose(result.equity["equity"], equity)
    np.testing.assert_allclose(result.equity["buy_and_hold"], 0.997 * bars["close"] / bars[fill].iloc[0])
    worst = min(value / max(1, *equity[: bar + 1]) - 1 for bar, value in enumerate(equity))
    assert result.performance["max_drawdown"][0] == pytest.approx(worst)


def test_costs_are_on_by_default_and_ranks_are_market_neutral():
    prices = market()[: 2 * BARS - 120]
    result = nextbar.trade(forecasts_of(prices), prices, strategy="rank")
    assert result.performance["sharpe"][0] < result.performance["sharpe_before_costs"][0]
    np.testing.assert_allclose(result.positions.sum(axis=1), 0)
    assert result.positions.abs().sum(axis=1).max() == 1


def test_the_target_volatility_is_met():
    changes, spread = clustered(np.random.default_rng(0), 3000)
    prices = price_frame(changes)
    ends = {
        f"q{level}": prices["close"] * np.exp(z * spread)
        for level, z in ((0.1, -1.2816), (0.5, 0), (0.9, 1.2816))
    }
    forecasts = pd.DataFrame({"origin": prices["time"], **ends})[50:]
    result = nextbar.trade(
        forecasts, prices.assign(open=prices["close"].shift()), strategy="volatility", max_leverage=9
    )
    assert result.performance["volatility"][0] == pytest.approx(0.15, rel=0.05)


def test_a_ruined_account_stays_at_zero():
    prices = price_frame(np.where(np.arange(60) == 30, np.log(2.7), np.sin(np.arange(60)) / 100))
    short = pd.DataFrame({"origin": prices["time"], "forecast": prices["close"] * 0.99})
    equity = nextbar.trade(short, prices).equity["equity"]
    assert equity[28] > 0
    assert (equity[29:] == 0).all()


def test_the_sharpe_ratios_error_matches_los_formula_and_a_bootstrap():
    rng = np.random.default_rng(0)
    estimate = trading.sharpe(rng.normal(0.5, 1, 100_000))
    assert estimate.error == pytest.approx(np.sqrt((1 + 0.5**2 / 2) / 100_000), rel=0.04)
    mine = 0.001 + clustered(rng, 3000, 0.1, 0.85)[0]
    rival = mine + rng.normal(0, 0.005, 3000)
    draws = StationaryBootstrap(10, mine, rival, seed=0).apply(
        lambda a, b: a.mean() / a.std() - b.mean() / b.std(), 500
    )
    assert trading.sharpe(mine, rival).error == pytest.approx(draws.std(), rel=0.1)


def test_the_command_prints_and_saves(tmp_path, capsys):
    prices = market()
    prices.to_csv(tmp_path / "prices.csv", index=False)
    forecasts_of(prices).to_parquet(tmp_path / "backtest.parquet")
    with pytest.raises(SystemExit, match="0"):
        main(["trade", str(tmp_path), str(tmp_path / "prices.csv"), "--out", str(tmp_path / "out")])
    assert "Did it beat buy-and-hold?" in capsys.readouterr().out
    assert list(pd.read_csv(tmp_path / "out/positions.csv")) == ["time", "A", "B", "C"]
