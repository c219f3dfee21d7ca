"""ETS against statsmodels, then the promises that it shares with Theta."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from samples import SHARED
from scipy.stats import norm
from statsmodels.tsa.exponential_smoothing.ets import ETSModel

from nextbar.data.history import History
from nextbar.features.asset import Asset
from nextbar.features.panel import Panel
from nextbar.features.timescales import TIMESCALES
from nextbar.models.baselines.ets import Ets, aicc
from nextbar.models.baselines.smoothing import BETA, GAMMA, LEVEL, PHI, SEASON, TREND, error_growth, smooth
from nextbar.models.baselines.theta import Theta
from nextbar.models.protocol import Fold
from nextbar.settings import LEVELS

M3 = SHARED / "benchmarks/m3.json.gz"
STEPS = tuple(range(1, 19))
MEDIAN = LEVELS.index(0.5)
PATTERN = np.array([3, -1, 0, 2, -4, 1, 5, -2, 0, -3, 1, -2.0])

both = pytest.mark.parametrize("kind", [Ets, Theta])


def history(close, time=None, name="a"):
    time = np.datetime64("1990-01") + np.arange(len(close)) if time is None else time
    blank = np.full(len(close), np.nan)
    return History(name, time.astype("M8[us]"), np.array(close, float), *[blank] * 4, np.ones(len(close)))


def forecast(model, close, cutoff, time=None):
    """[origin step level] from the cut-off's bar onwards."""
    panel = Panel({(bars := history(close, time)).name: Asset.of(bars, TIMESCALES["monthly"])})
    fold = Fold(panel.times[cutoff], ("a",), STEPS)
    return model.forecast(model.fit(panel, [fold])[0], panel, fold, {"a": np.arange(cutoff, len(close))})


def simulate(seed, bars=180, beta=0.0, phi=0.0, drift=0.0, season=0.0):
    shocks, values, level, trend = np.random.default_rng(seed).normal(size=bars), [], 0.0, 0.0
    for shock in shocks:
        values.append(level + phi * trend + shock)
        level, trend = level + phi * trend + 0.6 * shock, phi * trend + beta * shock
    return np.array(values) + drift * np.arange(bars) + season * np.resize(PATTERN, bars)


def prices(seed, bars=180):
    return 100 * np.exp(0.01 * simulate(seed, bars, beta=0.2, phi=0.85, season=2))


def test_filter_likelihood_forecasts_and_variances_match_statsmodels():
    values, seasons = simulate(0, 100, beta=0.2, phi=0.9, season=1), np.arange(100) % 12
    model = np.array([0.6, 0.25, 0.5, 0.9, 1.0, 0.3, *PATTERN])
    reference = ETSModel(
        pd.Series(values),
        trend="add",
        damped_trend=True,
        seasonal="add",
        seasonal_periods=12,
        initialization_method="known",
        initial_level=1.0,
        initial_trend=0.3,
        initial_seasonal=PATTERN,
    ).smooth([0.6, 0.6 * 0.25, 0.4 * 0.5, 0.9])
    ours = smooth(model, values, seasons, STEPS)
    np.testing.assert_allclose(ours[:-1, 0], reference.fittedvalues[1:], atol=1e-9)
    np.testing.assert_allclose(ours[-1], reference.forecast(18), atol=1e-9)
    variance = np.mean((values - np.append(1 + 0.9 * 0.3 + PATTERN[0], ours[:-1, 0])) ** 2)
    assert aicc(variance, 100, reference.df_model - 1) == pytest.approx(reference.aicc)
    variances = reference.get_prediction(100, 117).forecast_variance
    np.testing.assert_allclose(variance * error_growth(model, STEPS), variances)


@pytest.mark.parametrize(
    ("process", "form"),
    [
        ({}, {}),
        ({"drift": 0.5}, {"trend": "add"}),
        ({"beta": 0.4, "phi": 0.85}, {"trend": "add", "damped_trend": True}),
        ({"season": 1}, {"seasonal": "add"}),
        ({"drift": 0.5, "season": 1}, {"trend": "add", "seasonal": "add"}),
    ],
)
def test_finds_the_true_form_and_the_fit_of_statsmodels(process, form):
    values, seasons = simulate(1, **process), np.arange(180) % 12
    model, _ = Ets(12).choose(values, seasons)
    found = (model[BETA] > 0, model[PHI] < 1, model[GAMMA] > 0)
    assert found == ("trend" in form, "damped_trend" in form, "seasonal" in form)
    reference = ETSModel(values, seasonal_periods=12, **form).fit(disp=False)
    ours = smooth(model, values, seasons, STEPS)
    first = model[LEVEL] + model[PHI] * model[TREND] + model[SEASON]
    errors = values - np.append(first, ours[:-1, 0])
    assert norm.logpdf(errors, scale=np.sqrt(np.mean(errors**2))).sum() > reference.llf - 0.05
    np.testing.assert_allclose(ours[-1], reference.forecast(18), atol=0.1)


@both
def test_later_prices_change_no_forecast(kind):
    close = prices(2)
    changed = np.append(close[:140], -3 * close[140:][::-1])
    before, after = forecast(kind(12), close, 120), forecast(kind(12), changed, 120)
    np.testing.assert_array_equal(before[:20], after[:20])
    np.testing.assert_array_equal(before[:1], forecast(kind(12), close[:121], 120))
    assert not np.allclose(before[20], after[20])


@both
@pytest.mark.parametrize("shift", [0, -100])
@pytest.mark.parametrize("scale", [1e-8, 3e9])
def test_moves_ignore_the_unit_of_the_prices(kind, scale, shift):
    close = prices(3) + shift
    np.testing.assert_allclose(
        forecast(kind(12), scale * close, 150), forecast(kind(12), close, 150), atol=1e-5
    )


AWKWARD = {
    "constant": np.full(60, 7.0),
    "zero": np.zeros(60),
    "short": prices(4, 14),
    "repeated": np.repeat(prices(5, 6), 15),
    "one move": np.append(np.ones(59), 2),
    "exact growth": 1.01 ** np.arange(60),
    "negative": simulate(6, 90),
    "spike": np.where(np.arange(180) == 170, 1e9, prices(7)),
}


@both
@pytest.mark.parametrize("period", [1, 4, 12, 52])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_series_get_finite_ordered_quantiles(kind, period, name):
    close = AWKWARD[name]
    time = np.datetime64("1900-01-01") + np.rint(np.arange(len(close)) * 365.25 / period).astype(int)
    for cutoff in (9, len(close) - 1):
        quantiles = forecast(kind(period), close, cutoff, time)
        assert quantiles.shape == (len(close) - cutoff, len(STEPS), len(LEVELS))
        assert np.isfinite(quantiles).all()
        assert (np.diff(quantiles) >= 0).all()
        assert name != "constant" or np.abs(quantiles).max() < 1e-4


@both
def test_missing_months_do_not_shift_the_seasons(kind):
    logs = 0.05 * np.resize(PATTERN, 198) + 0.001 * simulate(8, 198)
    kept = np.delete(np.arange(180), [30, 71, 72, 73, 160])
    medians = forecast(kind(12), np.exp(logs[kept]), 140, np.datetime64("1990-01") + kept)[-1, :, MEDIAN]
    np.testing.assert_allclose(medians, logs[180:] - logs[179], atol=0.03)


@both
def test_ranges_cover_what_they_claim(kind):
    inside = []
    for seed in range(40):
        close = prices(seed, 300)
        quantiles = forecast(kind(12), close, 199)[:-18]
        outcomes = Asset.of(history(close), TIMESCALES["monthly"]).outcomes(
            np.arange(199, 282), np.array(STEPS)
        )
        low, high = quantiles[..., LEVELS.index(0.1)], quantiles[..., LEVELS.index(0.9)]
        inside.append((low < outcomes) & (outcomes < high))
    np.testing.assert_allclose(np.mean(inside, axis=(0, 1)), 0.8, atol=0.07)


@pytest.mark.skipif(not M3.exists(), reason="needs the M3 competition's data")
@pytest.mark.parametrize(("kind", "published"), [(Ets, 0.865), (Theta, 0.864)])
def test_as_accurate_on_m3_as_published(kind, published):
    scores = []
    for series in json.loads(gzip.decompress(M3.read_bytes())).values():
        if series["period"] == ["MONTHLY"]:
            past = np.array(series["x"])
            medians = past[-1] * np.exp(forecast(kind(12), past, len(past) - 1)[0, :, MEDIAN])
            scores.append(np.abs(medians - series["xx"]).mean() / np.abs(past[12:] - past[:-12]).mean())
    assert len(scores) == 1428
    assert np.mean(scores) < 1.01 * published
