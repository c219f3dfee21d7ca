"""Each test statistic against a library's or a published value, and its rate of false alarms."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.diagnostic import pesaran_timmermann
from statsmodels.stats.multitest import multipletests
from statsmodels.tsa.stattools import diebold_mariano_test

from evaluate.samples import DAYS
from nextbar.evaluate import significance
from nextbar.evaluate.significance import dated_mean, diebold_mariano, false_discovery, holm, newey_west_lags


def overlapping(rng, shape, step):
    path = np.cumsum(rng.standard_normal((*shape[:-1], shape[-1] + step)), axis=-1)
    return path[..., step:] - path[..., :-step]


@pytest.mark.parametrize("step", [1, 5, 21])
def test_diebold_mariano_matches_statsmodels(step):
    actual, first, second = overlapping(np.random.default_rng(step), (3, 600), step)
    expected = diebold_mariano_test(actual, first, second, lags=newey_west_lags(600, step))
    test = diebold_mariano([DAYS[:600]], [(actual - first) ** 2 - (actual - second) ** 2], step)
    assert test.statistic == pytest.approx(expected.statistic)
    assert test.p_value == pytest.approx(2 * stats.t.sf(abs(expected.statistic), test.degrees))
    assert test.margin() == pytest.approx(stats.t.ppf(0.975, test.degrees) * test.error)


def test_a_ragged_panel_matches_driscoll_and_kraay():
    rng = np.random.default_rng(0)
    shared, days = rng.standard_normal(300), [np.arange(300), np.arange(80, 300), np.arange(20, 150)]
    values = [shared[own] + rng.standard_normal(len(own)) for own in days]
    options = {"time": np.concatenate(days), "maxlags": newey_west_lags(300, 1), "use_correction": False}
    pooled = np.concatenate(values)
    expected = sm.OLS(pooled, np.ones(len(pooled))).fit(cov_type="hac-groupsum", cov_kwds=options)
    assert diebold_mariano([DAYS[own] for own in days], values).statistic == pytest.approx(
        expected.tvalues[0]
    )


def test_copies_of_a_series_add_no_evidence():
    values = np.random.default_rng(0).normal(0.05, 1, 400)
    one, many = (diebold_mariano([DAYS[:400]] * size, [values] * size) for size in (1, 50))
    assert many.p_value == pytest.approx(one.p_value)


@pytest.mark.parametrize(("size", "step"), [(20, 1), (1500, 1), (100, 5), (420, 21), (1500, 21)])
def test_false_alarms_stay_near_five_percent(size, step):
    test = dated_mean(overlapping(np.random.default_rng(0), (2000, size), step), step)
    assert 0.03 < np.mean(test.p_below < 0.05) < 0.08


def test_too_few_separate_outcomes_are_not_tested():
    gains = np.random.default_rng(0).normal(5, 1, 300)
    assert np.isnan(diebold_mariano([DAYS[:300]], [gains], step=21).p_value)
    assert np.isnan(diebold_mariano([DAYS[:300]], [gains * np.nan]).p_value)
    assert np.isnan(diebold_mariano([], []).p_value)


def test_corrections_match_statsmodels_and_skip_untested_claims():
    p = np.random.default_rng(0).uniform(size=30) ** 3
    for correct, method in ((holm, "holm"), (false_discovery, "fdr_bh")):
        np.testing.assert_allclose(correct([np.nan, *p]), [np.nan, *multipletests(p, method=method)[1]])
    np.testing.assert_allclose(holm([0.04, 0.02, 0.5], [0.8, 0.1, 0.1]), [0.05, 0.05, 0.5])


def test_coverage_tests_match_the_example_in_matlabs_risk_toolbox():
    misses = np.zeros(1043, bool)  # 57 misses, four of them straight after another
    misses[10:540:10] = misses[11:51:10] = True
    assert significance.kupiec(misses, 0.05) == pytest.approx(0.49694, abs=1e-5)
    assert significance.christoffersen(misses) == pytest.approx(0.61104, abs=1e-5)


def test_a_range_that_is_never_missed_still_has_p_values():
    assert significance.kupiec(np.zeros(200, bool), 0.2) < 1e-10
    assert significance.christoffersen(np.zeros(200, bool)) == 1


def test_direction_tests_match_statsmodels():
    rng = np.random.default_rng(0)
    actual = rng.normal(0.2, 1, 500)
    calls, signs = np.sign(0.1 * actual + rng.normal(0.5, 1, 500)), np.sign(actual)
    assert significance.pesaran_timmermann(calls, signs) == pytest.approx(
        pesaran_timmermann(signs, calls, "larger").pvalue
    )
    options = {"maxlags": newey_west_lags(500, 5)}
    regression = sm.OLS(signs, sm.add_constant(calls)).fit(cov_type="HAC", cov_kwds=options)
    robust = dated_mean(significance.agreement(calls, signs), 5)
    assert robust.statistic == pytest.approx(regression.tvalues[1], rel=0.02)
