"""The conclusion, in plain words. A yes needs a gain that is both real and more than luck would give."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextbar.evaluate.pooled import PooledLosses, across_steps, pools
from nextbar.evaluate.scores import NO_CHANGE
from nextbar.evaluate.significance import FEWEST_INDEPENDENT, SIGNIFICANCE, holm
from nextbar.evaluate.tables import baselines
from nextbar.support.arrays import Array
from nextbar.support.phrases import count
from nextbar.targets.losses import LossesBySeries

YES, NO, UNKNOWN = "Yes", "No", "Too little data to tell"
LABELS = {"random_walk": "the random walk", "garch": "GARCH", "ets": "ETS", "theta": "Theta"}
TOLERANCES = {80: 0.04, 90: 0.03, 95: 0.025}  # of a range's coverage, within which a miss is harmless

# The verdict's field for beating each of these.
_CLAIMS = {"random_walk": "range_skill", "garch": "beats_garch", NO_CHANGE: "beats_no_change"}
_HINDSIGHT = "the best fixed range, in hindsight, did as well"
_LEAST_EDGE = 0.01  # of the hit rate over the base rate
_LEAST_GAIN = 0.001  # of the loss; with many series, far smaller gains are more than luck
_VAGUEST = 0.05  # while a gain this large cannot be ruled out, finding none is not a no
_MOST_REPEATS = 0.1  # above the promised rate of misses, just after a miss


@dataclass(frozen=True)
class Answer:
    question: str
    answer: str
    reason: str
    holds: bool | None = None  # a clear yes or no, or neither

    def __str__(self) -> str:
        return f"{self.question} {self.answer}. {self.reason}"


@dataclass(frozen=True)
class Verdict:
    """A boolean is true only where the evidence shows it, so too little data leaves them all false."""

    answers: tuple[Answer, ...]  # each a `question`, its `answer` and the `reason`
    direction_skill: bool = False
    range_skill: bool = False  # against the random walk
    beats_garch: bool = False
    calibrated: bool = False
    enough_data: bool = False  # to test anything
    too_good: bool = False  # to be true, which leaves every claim false
    suspect: str | None = None  # the input to blame for that
    last_move: bool = False  # is all that its edge at direction comes from
    # Of other people's forecasts only:
    beats_no_change: bool = False
    lagged: bool = False

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Verdict":
        return replace(cls(**fields), answers=tuple(Answer(**answer) for answer in fields["answers"]))

    @property
    def sentences(self) -> tuple[str, ...]:
        return tuple(map(str, self.answers))

    def __str__(self) -> str:
        return "\n".join(self.sentences)


def judge(losses: LossesBySeries, contenders: int = 1) -> Verdict:
    """Of the first model. Where it is one of several `contenders`, each must clear a higher bar."""
    steps, question = list(pools(losses)), "Is the forecast any good?"
    if not steps:
        return Verdict((Answer(question, UNKNOWN, "There are no past forecasts with outcomes to score."),))
    if (most := max(pool.independent for pool in steps)) < FEWEST_INDEPENDENT:
        reason = f"It has {count(most, 'separate outcome')}, and any test needs {FEWEST_INDEPENDENT}."
        return Verdict((Answer(question, UNKNOWN, reason),))
    level, first = SIGNIFICANCE / contenders, steps[0]
    answers = {"direction_skill": _direction(steps, level)}
    for baseline in baselines(first.models):
        answer, lost = _against(steps, baseline, level)
        if baseline in _CLAIMS or lost:
            answers[_CLAIMS.get(baseline, baseline)] = answer
    if first.ranges:
        answers["calibrated"] = _trust(steps)
    claims = ("direction_skill", "calibrated", *_CLAIMS.values())
    shown: dict[str, Any] = {name: bool(answer.holds) for name, answer in answers.items() if name in claims}
    return Verdict(tuple(answers.values()), enough_data=True, **shown)


def _direction(steps: list[PooledLosses], level: float) -> Answer:
    question = "Can it call the direction?"
    p_values = across_steps([pool.direction.p_above[0] for pool in steps])
    if np.isnan(p_values).all():
        return Answer(question, UNKNOWN, "The price has moved too seldom.")
    rates = np.array([pool.hit_rates() for pool in steps])
    related = p_values < level
    skilled = related & (rates[:, 0] - rates[:, 1] >= _LEAST_EDGE)
    shown = int(np.argmax(skilled if skilled.any() else ~np.isnan(p_values)))
    pool, (hit, base) = steps[shown], rates[shown]
    whose = "the" if len(pool.series) == 1 else "each series'"
    reason = f"{_ahead([pool])} it was right {hit:.1%} of the time; "
    reason += f"always calling {whose} more common direction scores {base:.1%}."
    if skilled.any():
        return Answer(question, _yes(steps, skilled), reason, True)
    if not related.any() and hit - base + pool.direction.margin()[0] / 2 > _VAGUEST:
        return Answer(question, UNKNOWN, reason)
    if related.any():
        reason += " Its calls hold some information, but too little to gain on that."
    elif hit > base:
        reason += " The gap could be luck."
    return Answer(question, NO, reason, False)


def _against(steps: list[PooledLosses], baseline: str, level: float) -> tuple[Answer, bool]:
    """The answer, and whether it clearly lost at any step."""
    question, loss = f"Is its range better than {LABELS.get(baseline, f'the {baseline} baseline')}'s?", "loss"
    if baseline == NO_CHANGE:
        question, loss = "Is it closer than the last price?", "mean error"
    results = [pool.against(baseline) for pool in steps]
    ratios, tests = np.array([ratio[0] for ratio, _ in results]), [test for _, test in results]
    real = across_steps([test.p_below[0] for test in tests]) < level
    ahead = real & (ratios < 1 - _LEAST_GAIN)
    lost = (across_steps([test.p_above[0] for test in tests]) < level) & (ratios > 1)
    # The random walk's quantiles are noisy estimates, so merely steadier ones beat it without any skill.
    won = ahead & [baseline != "random_walk" or pool.against_hindsight()[0] < 1 for pool in steps]
    shown = int(np.argmax(next((found for found in (won, lost, ahead) if found.any()), won)))
    gap, margin = ratios[shown] - 1, tests[shown].margin()[0]
    if np.isnan(gap):
        return Answer(question, UNKNOWN, "The price has moved too seldom."), False
    reason = f"{_ahead([steps[shown]])} its {loss} was {abs(gap):.1%} {'higher' if gap > 0 else 'lower'}"
    if not gap:
        return Answer(question, NO, f"{_ahead([steps[shown]])} its {loss} was the same.", False), False
    if won.any():
        reason += f". It was clearly worse {_ahead(steps, lost)}" if lost.any() else ""
        reason += f". {_ahead(steps, ahead & ~won)} {_HINDSIGHT}" if (ahead & ~won).any() else ""
        return Answer(question, _yes(steps, won), f"{reason}.", True), bool(lost.any())
    if lost.any():
        return Answer(question, "No, it is worse", f"{reason}.", False), True
    if ahead.any():
        return Answer(question, NO, f"{reason}, but {_HINDSIGHT}.", False), False
    if real[shown] and gap < 0:
        return Answer(question, NO, f"{reason}, which is too little to matter.", False), False
    reason += ", which could be luck."
    if not margin - gap <= _VAGUEST:
        return Answer(question, UNKNOWN, reason), False
    answer = Answer(question, "Not clearly", reason) if gap < 0 else Answer(question, NO, reason, False)
    return answer, False


def _trust(steps: list[PooledLosses]) -> Answer:
    """Finding no fault is not enough: the whole confidence interval must lie near the promise."""
    question, sizes = "Can its ranges be trusted?", steps[0].ranges
    tests = [[pool.excess_coverage(size) for size in sizes] for pool in steps]
    results = [
        [(test.mean, test.margin(1 - 2 * SIGNIFICANCE), test.p_value) for test in row] for row in tests
    ]
    excess, margin, p_values = np.transpose(results, (2, 0, 1))
    tolerance = np.array([TOLERANCES[size] for size in sizes])
    off = (holm(p_values.ravel()).reshape(excess.shape) < SIGNIFICANCE) & (np.abs(excess) > tolerance)
    narrow, wide = (off & (excess < 0)).any(axis=1), (off & (excess > 0)).any(axis=1)
    sound = (np.abs(excess) + margin <= tolerance).all(axis=1)
    shown = int(np.argmax(next((found for found in (narrow, wide, sound) if found.any()), sound)))
    shares = zip(sizes, excess[shown], strict=True)
    held = (f"the {size}% range held {size / 100 + gap:.1%}" for size, gap in shares)
    reason = f"{_ahead([steps[shown]])} {' and '.join(held)} of outcomes."
    still = np.mean([np.mean(series.outcome == 0) for series in steps[shown].series])
    if (still == 1 or (not narrow.any() and wide.any())) and still > excess[shown].max():
        return Answer(question, "Hard to say", f"{reason} But in {still:.0%} of them the price stood still.")
    for fault, found in (("too narrow", narrow), ("wider than needed", wide)):
        if found.any():
            start, holds = (f"Only {_ahead(steps, sound)};", None) if sound.any() else (f"{NO},", False)
            return Answer(question, f"{start} they are {fault} {_ahead(steps, found)}", reason, holds)
    unproven = np.where(sound[:, None], 0, np.abs(excess) / tolerance)
    step, size = np.unravel_index(unproven.argmax(), unproven.shape)
    if unproven.max() > 1 and step != shown:
        share = sizes[size] / 100 + excess[step, size]
        reason += f" {_ahead([steps[step]])} the {sizes[size]}% range held {share:.0%}, "
        reason += f"but on only {count(steps[step].independent, 'separate outcome')}."
    elif sound.any() and not sound.all():
        reason += f" There is too little data to vouch for them {_ahead(steps, ~sound)}."
    repeats = steps[0].excess_repeats(sizes[0])
    if repeats.p_above < SIGNIFICANCE and repeats.mean > _MOST_REPEATS:
        again = 1 - sizes[0] / 100 + repeats.mean
        reason += f" Just after a miss, the {sizes[0]}% range missed again {again:.0%} of the time."
        return Answer(question, "No, their misses come in runs", reason, False)
    return Answer(question, _yes(steps, sound) if sound.any() else UNKNOWN, reason, bool(sound.any()) or None)


def _yes(steps: list[PooledLosses], chosen: Array) -> str:
    return YES if chosen.all() else f"{YES}, {_ahead(steps, chosen)}"


def _ahead(steps: list[PooledLosses], chosen: Array | None = None) -> str:
    """As in "1, 5 and 21 bars ahead"."""
    *others, last = (pool.step for i, pool in enumerate(steps) if chosen is None or chosen[i])
    if len(others) > 3:
        return f"{others[0]} to {last} bars ahead ({len(others) + 1} of the steps)"
    listed = f"{', '.join(map(str, others))} and " if others else ""
    return f"{listed}{count(last, 'bar')} ahead"
