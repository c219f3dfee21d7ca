import numpy as np
import pytest

import nextbar
from nextbar.evaluate.importance import input_importance
from nextbar.report.wording import importance_sentence

from .samples import QUICK, candles


def importance_of(prices, **settings):
    result = nextbar.backtest(prices, steps=1, **QUICK, **settings)
    return input_importance(result.fits, result.job.panel), result


def test_a_planted_signal_is_found_and_a_decoy_is_not():
    prices, rng = candles(1200)[["date", "close"]], np.random.default_rng(1)
    coming = np.log(prices["close"]).diff().shift(-1).fillna(0)
    prices = prices.assign(hint=coming + rng.normal(0, 0.01, 1200), decoy=rng.normal(0, 0.01, 1200))
    importance, _ = importance_of(prices, features="returns,hint,decoy")
    rise = importance.table.set_index("group")["rise"].rename(str)
    assert rise["column hint"] > 0.1
    assert rise["column decoy"] == pytest.approx(0, abs=0.005)
    assert importance_sentence(importance).startswith("Clearly helped: hint.")


def test_on_a_random_walk_everything_is_noise():
    importance, result = importance_of(candles(600))
    assert "every difference is within noise" in importance_sentence(importance)
    assert importance.forecasts == result.overall["forecasts"].max()


def test_a_few_forecasts_claim_nothing():
    assert "too few forecasts" in importance_sentence(importance_of(candles(55))[0])


def test_the_page_says_what_the_market_is_for_one_series(tmp_path):
    importance_of(candles(600))[1].report(tmp_path / "report.html")
    assert "the market average is its own" in (tmp_path / "report.html").read_text(encoding="utf-8")
