"""Theta against statsmodels. The promises that it shares with ETS are in test_ets.py."""

import numpy as np
import pytest
from statsmodels.tsa.forecasting.theta import ThetaModel
from statsmodels.tsa.seasonal import seasonal_decompose
from statsmodels.tsa.stattools import acf

from nextbar.models.baselines.smoothing import seasonal_indices, smooth
from nextbar.models.baselines.theta import Theta, is_seasonal


def simulate(seed, season, period=12, bars=150):
    rng = np.random.default_rng(seed)
    walk = np.cumsum(rng.normal(0.1, 0.5, bars))
    return walk + rng.normal(size=bars) + season * np.resize(rng.normal(size=period), bars)


@pytest.mark.parametrize("period", [4, 7, 12, 52])
def test_indices_are_those_of_the_classical_decomposition(period):
    values = simulate(0, 3, period)
    expected = seasonal_decompose(values, period=period).seasonal[:period]
    np.testing.assert_allclose(seasonal_indices(values, np.arange(150) % period, period), expected)


def test_no_indices_before_two_whole_years():
    assert seasonal_indices(simulate(0, 3, bars=23), np.arange(23) % 12, 12) is None


def test_seasonality_test_agrees_with_bartlett_bands():
    verdicts = []
    for seed in range(60):
        values = np.diff(simulate(seed, seed % 4 / 2))
        low, high = acf(values, nlags=12, alpha=0.1, result_object=True).confint[12]
        verdicts.append(is_seasonal(values, 12))
        assert verdicts[-1] == (low > 0 or high < 0)
    assert 5 < sum(verdicts) < 55


def log_forecasts(logs):
    seasons = np.arange(len(logs)) % 12
    return smooth(Theta(12).choose(logs, seasons)[0], logs, seasons, tuple(range(1, 19)))[-1]


@pytest.mark.parametrize(("seed", "season"), [(1, 0), (2, 0), (3, 8), (4, 8)])
def test_rising_prices_are_forecast_as_by_statsmodels(seed, season):
    logs = 0.01 * simulate(seed, season) + 0.005 * np.arange(150)
    reference = ThetaModel(np.exp(logs), period=12).fit().forecast(18)
    np.testing.assert_allclose(log_forecasts(logs), np.log(reference), atol=0.003)


@pytest.mark.parametrize(("seed", "season"), [(1, 0), (2, 0), (3, 8), (4, 8)])
def test_collapsing_prices_are_forecast_as_by_statsmodels_on_logs(seed, season):
    logs = 0.1 * simulate(seed, season) - 0.04 * np.arange(150)
    reference = ThetaModel(logs, period=12, method="additive").fit().forecast(18)
    np.testing.assert_allclose(log_forecasts(logs), reference, atol=0.005)
