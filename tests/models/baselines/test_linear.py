import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

from nextbar.api.reading import load_prices
from nextbar.features.asset import Asset
from nextbar.features.timescales import TIMESCALES
from nextbar.models.baselines.linear import Linear
from nextbar.models.protocol import Fold
from nextbar.settings import LEVELS

NOISE = np.random.default_rng(0).normal(0, 0.01, 4000)


def forecast(closes, cutoff, last, steps=(1, 5)):
    frame = pd.DataFrame({"date": pd.bdate_range("2000-01-03", periods=len(closes)), "close": closes})
    asset = Asset.of(load_prices(frame, {}).histories[0], TIMESCALES["daily"])
    fold = Fold(asset.history.time[cutoff], ("prices",), steps)
    return Linear().forecast_series(Linear().fit_series(asset, fold), asset, fold, np.arange(cutoff, last))


@pytest.mark.parametrize("momentum", [0, 0.6])
def test_it_finds_the_true_quantiles_of_an_autoregression(momentum):
    changes = lfilter([1], [1, -momentum], NOISE)
    quantiles = forecast(100 * np.exp(changes.cumsum()), 3000, 3999)[:, 0]
    truth = momentum * changes[3000:3999, None] + 0.01 * norm.ppf(LEVELS)
    assert np.abs(quantiles - truth).mean() < 0.001


def test_it_is_causal_scale_free_and_ordered():
    closes = 100 * np.exp(NOISE[:600].cumsum())
    whole = forecast(closes, 400, 600)
    np.testing.assert_array_equal(forecast(closes[:450], 400, 450), whole[:50])
    np.testing.assert_allclose(forecast(closes * 1e6, 400, 600), whole, atol=1e-7)
    assert (np.diff(whole) > 0).all()


@pytest.mark.parametrize("closes", [np.full(60, 5.0), np.repeat([1.0, 2, 0, -1], 15), np.arange(60.0)])
def test_the_shortest_and_oddest_series_give_finite_quantiles(closes):
    quantiles = forecast(closes, 55, 60)
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles) >= 0).all()
