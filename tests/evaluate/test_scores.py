"""The scores against outside references, and the tables made of them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.tools import eval_measures

from evaluate.samples import DAYS, NORMAL, asset_of, clustered, losses_of, move_losses, normal
from nextbar.evaluate import tables
from nextbar.evaluate.scores import score_table
from nextbar.settings import LEVELS
from nextbar.targets.losses import ForecastLosses
from nextbar.targets.pinball import hindsight_pinball, pinball_losses

STEPS = (1, 5)


def pinball(outcomes, quantiles):
    check = [sm.robust.norms.MQuantileNorm(level, _Absolute()).rho for level in LEVELS]
    return np.mean([check[i](outcomes - quantiles[..., i]) for i in range(1, 14)])


class _Absolute:
    rho = staticmethod(np.abs)


@pytest.fixture(scope="module")
def panel():
    rng, by_series = np.random.default_rng(0), {}
    for name in "ABCDEF":
        changes, spread = clustered(rng, 900)
        centre = 0.1 * np.roll(changes, -1) + rng.normal(0, 0.003, 900)
        by_series[name] = losses_of(changes, normal(centre, spread, 900, STEPS), STEPS, name=name)
    return by_series


def test_scores_match_their_references():
    rng = np.random.default_rng(0)
    changes, centre = rng.normal(0, 0.01, 6000), rng.normal(0, 0.002, 6000)
    forecast = normal(centre, 0.01, 6000)
    row = score_table({"A": losses_of(changes, forecast)}).iloc[0]
    actual, centre, quantiles = changes[501:], centre[500:-1], forecast[500:-1, 0]
    z = (actual - centre) / 0.01
    expected = {
        "pinball": pinball(actual, quantiles),
        "rmse": eval_measures.rmse(actual, centre),
        "mae": eval_measures.meanabs(actual, centre),
        "mase": eval_measures.meanabs(actual, centre) / np.abs(changes[1:501]).mean(),
        "r2": 1 - eval_measures.mse(actual, centre) / eval_measures.mse(actual, 0 * actual),
        "coverage_80": np.mean(np.abs(z) < stats.norm.ppf(0.9)),
        "coverage_95": np.mean(np.abs(z) < stats.norm.ppf(0.975)),
        "width_95": 2 * 0.01 * 1.959964,
        "hit_rate": np.mean((actual > 0) == (centre > 0)),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, rel=1e-4)
    # These two come from 15 quantiles, and the references from the whole normal distribution.
    closed_form = 0.01 * np.mean(z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    assert row["crps"] == pytest.approx(closed_form, rel=0.01)
    assert row["brier"] == pytest.approx(
        np.mean((stats.norm.cdf(centre / 0.01) - (actual > 0)) ** 2), rel=1e-3
    )


def test_the_best_fixed_range_is_the_outcomes_own_quantiles():
    outcomes = np.random.default_rng(0).standard_t(4, 333)
    best = np.quantile(outcomes, LEVELS, method="inverted_cdf")
    assert hindsight_pinball(outcomes, LEVELS) == pytest.approx(pinball(outcomes, best))


def test_the_chance_of_a_rise_leaves_out_standing_still():
    mostly_still = np.where(np.array(LEVELS) < 0.1, -1, np.where(np.array(LEVELS) > 0.7, 1, 0))
    quantiles = np.array([mostly_still, NORMAL + 9, NORMAL - 9, 0 * NORMAL])
    np.testing.assert_allclose(
        pinball_losses(quantiles, np.zeros(4), LEVELS).rise, [0.75, 0.99, 0.01, 0.5], atol=1e-6
    )


def test_flat_bars_are_inside_a_range_that_ends_on_them_and_have_no_direction():
    changes = np.where(np.arange(800) % 50 == 0, 0.01, 0)
    by_series = {"A": losses_of(changes, normal(0, 0, 800))}
    row = score_table(by_series).iloc[0]
    assert (row["coverage_80"], row["hit_rate"], row["base_rate"]) == (pytest.approx(294 / 299), 0.5, 1)
    shares = tables.calibration_table(by_series).query("level < 0.98")
    np.testing.assert_allclose(shares["share"], shares["level"])


def test_blocks_join_into_the_same_losses():
    asset, origins = asset_of(np.random.default_rng(0).normal(0, 0.01, 300)), np.arange(100, 299)
    forecast = normal(0.001, asset.recent_volatility, 300, STEPS)
    blocks = [
        move_losses(asset, own, STEPS, {"nextbar": forecast[own]}) for own in np.array_split(origins, 3)
    ]
    whole = move_losses(asset, origins, STEPS, {"nextbar": forecast[origins]})
    pd.testing.assert_frame_equal(
        score_table({"A": ForecastLosses.joined(blocks)}), score_table({"A": whole})
    )
    assert list(score_table({"A": whole})["forecasts"]) == [199, 195]


def test_overall_ratios_are_geometric_means_and_rank_ic_is_spearmans(panel):
    row = tables.overall_table(panel).iloc[0]
    own = score_table(panel).query("model == 'nextbar' and step == 1")
    assert row["vs_random_walk"] == pytest.approx(stats.gmean(own["vs_random_walk"]))
    assert row["coverage_80"] == pytest.approx(own["coverage_80"].mean())
    medians, outcomes = zip(*((own.median[0, 0], own.outcome[0]) for own in panel.values()), strict=True)
    by_date = [
        stats.spearmanr(*pair).statistic
        for pair in zip(np.transpose(medians), np.transpose(outcomes), strict=True)
    ]
    assert row["rank_ic"] == pytest.approx(np.mean(by_date))
    assert max(row["rank_ic_p"], row["vs_random_walk_p"], row["direction_p"]) < 0.001


def test_labels_split_the_scores(panel):
    labels = {
        name: np.where(np.arange(len(own)) < 100, "early", "late").astype(object)
        for name, own in panel.items()
    }
    labels["A"][:10] = None
    table = tables.scores_by({"A": panel["A"]}, labels, "phase").query("model == 'nextbar' and step == 1")
    assert table[["phase", "forecasts"]].to_numpy().tolist() == [["early", 90], ["late", 299]]
    assert table["pinball"].iloc[0] == pytest.approx(panel["A"].loss[0, 0, 10:100].mean())


def test_the_advantage_ends_at_the_share_of_loss_saved(panel):
    one = {"A": panel["A"]}
    last = tables.advantage_table(one).query("step == 1").iloc[-1]
    assert last["advantage"] == pytest.approx(1 - score_table(one)["vs_random_walk"][0], rel=1e-4)


def test_past_forecasts_are_in_prices():
    changes = np.random.default_rng(0).normal(0, 0.01, 600)
    asset, scored = asset_of(changes), losses_of(changes, normal(0, 0.01, 600, STEPS), STEPS)
    row = tables.past_forecasts(scored, asset, 5).iloc[0]
    assert (row["origin"], row["time"], row["actual"]) == (DAYS[500], DAYS[505], asset.history.close[505])
    assert row["q0.9"] == pytest.approx(asset.history.close[500] * np.exp(0.01 * 5**0.5 * 1.2815516))


@pytest.mark.parametrize(
    "make", [score_table, tables.overall_table, tables.advantage_table, tables.calibration_table]
)
def test_without_a_backtest_tables_have_columns_and_no_rows(make):
    assert make({}).empty
    assert "step" in make({})
