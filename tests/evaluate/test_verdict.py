"""The verdict's size and power, and the traps that it must not fall into."""

import numpy as np
import pytest

from evaluate.samples import clustered, learned_walk, losses_of, normal, trending
from nextbar.evaluate.tables import overall_table
from nextbar.evaluate.verdict import judge

BARS, STEPS = 2500, (1, 5, 21)


def verdicts(make, seeds=100):
    return [judge({"A": losses_of(*make(np.random.default_rng(seed)), STEPS, 900)}) for seed in range(seeds)]


def answer(verdict, word):
    return next(own.answer for own in verdict.answers if word in own.question)


def test_a_random_walk_seldom_earns_a_claim_even_with_its_true_quantiles():
    found = verdicts(
        lambda rng: (rng.normal(0, 0.01, BARS), normal(rng.normal(0, 1e-4, BARS), 0.01, BARS, STEPS))
    )
    assert sum(own.direction_skill for own in found) <= 6
    assert sum(own.range_skill for own in found) <= 3
    assert sum(own.calibrated for own in found) >= 90


def test_real_skill_is_found():
    def momentum(rng):
        changes = trending(rng, BARS)
        return changes, normal(0.2 * changes, 0.01, BARS, STEPS)

    def volatility(rng):
        changes, spread = clustered(rng, BARS, 0.1, 0.85)
        return changes, normal(0, spread * np.exp(rng.normal(0, 0.05, BARS)), BARS, STEPS)

    assert sum(own.direction_skill for own in verdicts(momentum, 20)) >= 19
    assert sum(own.range_skill for own in verdicts(volatility, 40)) >= 34


def test_knowing_each_series_drift_is_no_skill_however_significant():
    rng, drifts = np.random.default_rng(0), np.linspace(-0.004, 0.004, 40)
    by_series = {
        str(drift): losses_of(rng.normal(drift, 0.01, 1500), normal(drift, 0.01, 1500), known=200)
        for drift in drifts
    }
    row, verdict = overall_table(by_series).iloc[0], judge(by_series)
    assert row["hit_rate"] > 0.56
    assert row["vs_random_walk_p"] < 0.001
    assert not verdict.direction_skill
    assert not verdict.range_skill


@pytest.mark.parametrize(
    ("bars", "spread", "expected"),
    [
        (12_000, 0.0097, "Yes"),  # a significant miss, but a harmless one
        (2500, 0.007, "No, they are too narrow"),
        (2500, 0.015, "No, they are wider"),
        (560, 0.01, "Too little data"),  # no fault found, but none ruled out
    ],
)
def test_trust_needs_coverage_shown_to_be_near_enough(bars, spread, expected):
    changes = np.random.default_rng(1).normal(0, 0.01, bars)
    assert answer(judge({"A": losses_of(changes, normal(0, spread, bars))}), "trusted").startswith(expected)


def test_a_range_that_is_right_only_on_average_is_not_trusted():
    changes, _ = clustered(np.random.default_rng(0), 5000, 0.25, 0.73)
    verdict = judge({"A": losses_of(changes, learned_walk(changes, 5000), known=100)})
    assert "runs" in answer(verdict, "trusted")
    assert not verdict.calibrated


def test_overlapping_steps_count_as_few_outcomes():
    changes = np.random.default_rng(0).normal(0, 0.01, 800)
    foresight = np.roll(np.convolve(changes, np.ones(60))[:800], -60)
    verdict = judge({"A": losses_of(changes, normal(foresight, 1e-4, 800, (60,)), (60,))})
    assert "4 separate outcomes" in str(verdict)
    assert not (verdict.enough_data or verdict.direction_skill or verdict.range_skill)


def test_losing_to_any_baseline_is_said():
    changes, spread = clustered(np.random.default_rng(0), BARS)
    best = normal(0, spread, BARS)
    verdict = judge({"A": losses_of(changes, normal(0, 0.02, BARS), garch=best, ets=best)})
    assert answer(verdict, "GARCH") == answer(verdict, "ETS") == "No, it is worse"


@pytest.mark.filterwarnings("error")
def test_no_backtest_and_no_movement_are_too_little_to_tell():
    assert "Too little data to tell" in str(judge({}))
    by_series = {"A": losses_of(np.zeros(900), normal(0, 1e-6, 900))}
    assert answer(judge(by_series), "direction") == "Too little data to tell"
    assert answer(judge(by_series), "trusted") == "Hard to say"
    assert not judge(by_series).range_skill
    assert len(overall_table(by_series)) == 2
