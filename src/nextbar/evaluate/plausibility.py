"""The gate that every verdict, comparison and trading result passes: is the edge too good to be true?

An edge is the correlation of forecasts with outcomes, both in trailing volatilities. What is left of it
after regressing out the series' own recent moves must be small, or something has seen the future. If
nothing is left, the edge is that of averaged or bouncing prices.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from nextbar.evaluate.ledger import ForecastLosses, LossesBySeries, all_steps, at_step
from nextbar.evaluate.significance import FEWEST_INDEPENDENT
from nextbar.evaluate.verdict import YES, Answer, Verdict
from nextbar.features.asset import Asset
from nextbar.features.trailing import Floats, average, lagged

Suspects = Callable[[Asset], Mapping[str, NDArray[Any]]]  # a series' inputs [bar column], by their names

# Limits on an edge. On some 300 real series the largest were 0.19 for traded prices, 0.63 for slow indexes,
# and 0.33 for the size of moves.
_TRADED, _VOUCHED, _SLOW, _SIZE = 0.3, 0.5, 0.8, 0.37
_SIZE_GAIN = 0.98  # of GARCH's loss, which foreseeing the size of moves must also have beaten
_FALSE_ALARMS = 1e-4  # the chance, over all the series, where there is no edge at all
_RECENT = 5  # moves
_EXTREME = 3.0  # volatilities
_MARKED, _FEWEST_MARKED, _ALWAYS = 0.02, 25, 0.95  # a share of the bars, their number, and a share of those
_SEEN = "Could it have seen the answers?"
_WITHHELD = "Not until that is explained"


@dataclass(frozen=True)
class Plausibility:
    """Without an `answer` there is nothing to remark on."""

    answer: Answer | None = None
    too_good: bool = False
    suspect: str | None = None  # the input to blame for that
    last_move: bool = False  # the edge comes from nothing else
    illusory: bool = False  # and it is of a kind that nobody could trade on
    large: bool = False

    def verdict(self, verdict: Verdict) -> Verdict:
        if not self.answer or not (self.large or verdict.direction_skill):
            return verdict
        if self.too_good:
            answers = (self.answer, *map(self.withheld, verdict.answers))
            return Verdict(answers, enough_data=verdict.enough_data, too_good=True, suspect=self.suspect)
        direction, *others = verdict.answers
        return replace(
            verdict,
            answers=(self.withheld(direction), self.answer, *others),
            direction_skill=verdict.direction_skill and not self.illusory,
            last_move=True,
        )

    def withheld(self, answer: Answer) -> Answer:
        """The answer, unless it is a yes that cannot stand."""
        if not (self.too_good or self.illusory) or not answer.answer.startswith((YES, "Only")):
            return answer
        return replace(answer, answer=_WITHHELD if self.too_good else "Only on paper")

    def explained(self, answer: Answer) -> Answer:
        """For a result that has room for only one answer."""
        if not self.answer or not (self.large or answer.answer.startswith(YES)):
            return answer
        return replace(self.withheld(answer), reason=f"{answer.reason} {self.answer}")

    def scores(self, table: pd.DataFrame) -> pd.DataFrame:
        """Without the p-values, and so the stars, of claims that cannot stand."""
        claims = "_p$" if self.too_good else "^direction_p$" if self.illusory else "^$"
        return table.assign(**dict.fromkeys(table.filter(regex=claims), np.nan))


def examine(
    ledgers: LossesBySeries,
    assets: Mapping[str, Asset],
    suspects: Suspects,
    added: Collection[str] = (),
    vouched: Collection[str] = (),
    advice: str = "Check when each input was really known; --lag delays one.",
    known: str | None = None,
) -> Plausibility:
    """Of the ledgers' first model. The user `added` some inputs, and said when the `vouched` were known.

    `known` is a culprit that has been found already.
    """
    certain, steps = -ndtri(_FALSE_ALARMS / max(len(ledgers), 1)), all_steps(ledgers)
    shortest: list[_Edge] = []
    for step in steps:
        testable = {
            name: own for name, own in at_step(ledgers, step).items() if len(own) >= FEWEST_INDEPENDENT
        }
        edges = [_direction(own, assets[name]) for name, own in testable.items()]
        if step == steps[0]:
            shortest = edges
            edges = edges + [edge for name, own in testable.items() if (edge := _size(own, assets[name]))]
        for edge in sorted(edges, key=lambda edge: -edge.total):
            if not edge.exceeds(edge.limit, certain):
                continue
            suspect = known or _most_telling(edge, suspects(edge.asset))
            if suspect not in vouched or edge.exceeds(_VOUCHED, certain):
                return _too_good(edge, suspect, advice)
    if (found := _from_the_last_move(shortest)).last_move and not known:
        return found
    # A leak that the forecasts make little of still shows in the input itself.
    for edge in (
        edge for edge in shortest if known or (added and edge.total * np.sqrt(len(edge.ledger)) > 2)
    ):
        inputs = suspects(edge.asset)
        leaks = (
            name
            for name in inputs
            if name in added and _foretells(inputs[name], edge, certain, name in vouched)
        )
        if suspect := known or next(leaks, None):
            reason = f"By itself, {suspect} foretells later moves far better than such prices allow. {advice}"
            return Plausibility(Answer(_SEEN, "Probably", reason), too_good=True, suspect=suspect, large=True)
    return found


class _Edge(NamedTuple):
    """One series at one step."""

    asset: Asset
    ledger: ForecastLosses
    what: str
    forecast: Floats
    outcome: Floats
    controls: Callable[[], list[Floats]]  # [bar]: what may honestly explain it
    limit: float
    total: float
    overlap: int = 0  # of the outcomes, if they are not the ledger's

    def partial(self, controls: list[Floats]) -> float:
        """The correlation that the controls leave."""
        x = np.nan_to_num(np.column_stack([np.ones(len(self.asset)), *controls])[self.ledger.bar])
        both = np.column_stack([self.forecast, self.outcome])
        x = x[:, : len(x) // 4]
        left = both - x @ np.linalg.lstsq(x, both)[0]
        return _correlation(*left.T) if (left.std(axis=0) > 1e-3 * both.std(axis=0)).all() else 0.0

    def exceeds(self, limit: float, standard_errors: float) -> bool:
        by_luck = np.tanh(
            standard_errors / np.sqrt(max(len(self.ledger) / (self.overlap or self.ledger.overlap) - 3, 1))
        )
        least = max(limit, by_luck)
        return self.total > least and self.partial(self.controls()) > least


def _direction(ledger: ForecastLosses, asset: Asset) -> _Edge:
    def controls() -> list[Floats]:
        moves = _recent_moves(asset, max(_RECENT, asset.timescale.season * asset.timescale.slow))
        return [*moves, *(average(asset.change, bars) / asset.volatility for bars in (10, 60))]

    size = asset.volatility[ledger.bar] * np.sqrt(ledger.steps[0])
    forecast, outcome = ((own / size).clip(-_EXTREME, _EXTREME) for own in (ledger.median[0], ledger.outcome))
    limit = _SLOW if asset.timescale.slow else _TRADED
    return _Edge(
        asset,
        ledger,
        "predicted returns",
        forecast,
        outcome,
        controls,
        limit,
        _correlation(forecast, outcome),
    )


def _size(ledger: ForecastLosses, asset: Asset) -> _Edge | None:
    """A leak of the next bar's range or volume gives no direction away."""

    def controls() -> list[Floats]:
        scheduled = asset.pattern.bars_ahead(np.arange(len(asset)), ledger.steps)[:, 0]
        sizes = (average(np.abs(asset.change), bars) / asset.volatility for bars in (1, 5, 250))
        return [np.log(scheduled), *(np.log(size + 0.05) for size in sizes)]

    width, loss = ledger.bounds[2] - ledger.bounds[1], ledger.pinball.mean(axis=-1)
    ordinary = "garch" in ledger.models and loss[0] > _SIZE_GAIN * loss[ledger.models.index("garch")]
    if ordinary or asset.timescale.slow or not (width > 0).all() or np.mean(ledger.outcome == 0) > 0.2:
        return None
    size = asset.volatility[ledger.bar] * np.sqrt(ledger.steps[0])
    forecast, outcome = np.log(width / size), np.minimum(np.abs(ledger.outcome) / size, _EXTREME)
    return _Edge(
        asset,
        ledger,
        "predicted sizes of moves",
        forecast,
        outcome,
        controls,
        _SIZE,
        _correlation(forecast, outcome),
    )


def _foretells(columns: NDArray[Any], edge: _Edge, standard_errors: float, vouched: bool) -> bool:
    """Whether an input has too large an edge at any usual step, or its rare extremes always call the next move."""
    asset, bars = edge.asset, edge.ledger.bar
    for step in asset.timescale.steps:
        outcome = asset.outcomes(bars, np.array([step]))[:, 0] / (asset.volatility[bars] * np.sqrt(step))
        outcome = np.nan_to_num(outcome).clip(-_EXTREME, _EXTREME)
        for seen in np.nan_to_num(columns[bars]).T:
            total = _correlation(seen, outcome)
            own = edge._replace(
                forecast=seen * np.sign(total), outcome=outcome, total=abs(total), overlap=step
            )
            if own.exceeds(max(edge.limit, _VOUCHED * vouched), standard_errors):
                return True
            order, count = np.argsort(seen), max(_FEWEST_MARKED, int(_MARKED * len(bars)))
            rises = (
                np.mean(outcome[ends] > 0) - np.mean(outcome[ends] < 0)
                for ends in (order[:count], order[-count:])
            )
            either_way = abs(np.sign(outcome).mean()) < 0.25 and not asset.timescale.slow
            if step == 1 and either_way and max(map(abs, rises)) >= 2 * _ALWAYS - 1:
                return True
    return False


def _most_telling(edge: _Edge, inputs: Mapping[str, NDArray[Any]]) -> str | None:
    """The input that says most about the outcomes, if that is enough to explain the edge."""

    def telling(columns: NDArray[Any]) -> float:
        seen = np.nan_to_num(columns[edge.ledger.bar]).T
        return max(abs(_correlation(own, edge.outcome)) for own in (*seen, *np.abs(seen)))

    strengths = {name: telling(columns) for name, columns in inputs.items()}
    return max(
        (name for name in strengths if strengths[name] > edge.total / 2),
        key=strengths.__getitem__,
        default=None,
    )


def _too_good(edge: _Edge, suspect: str | None, advice: str) -> Plausibility:
    reason = (
        f"Its {edge.what} for {edge.asset.history.name} correlate {edge.total:.2f} with the actual ones, "
        "far beyond what such prices allow. "
    )
    reason += f"The likely cause is {suspect}. " if suspect else ""
    answer = Answer(_SEEN, "Probably", reason + advice)
    return Plausibility(answer, too_good=True, suspect=suspect, large=True)


def _from_the_last_move(edges: list[_Edge]) -> Plausibility:
    total = np.mean([edge.total for edge in edges]) if edges else 0
    if total * np.sqrt(max((len(edge.ledger) for edge in edges), default=0)) < 2:
        return Plausibility()
    # Slow indexes have real momentum, so there only the very last move counts.
    slow = edges[0].asset.timescale.slow
    moves = [_recent_moves(edge.asset, 1) if slow else edge.controls() for edge in edges]
    if np.mean([edge.partial(own) for edge, own in zip(edges, moves, strict=True)]) > total / 3:
        return Plausibility()
    carried = [
        _correlation(own[0][edge.ledger.bar], edge.outcome) for edge, own in zip(edges, moves, strict=True)
    ]
    bounces, large = bool(np.mean(carried) < 0), bool(total > _TRADED)
    reason = (
        "Moves tend to reverse, as when trades bounce between the bid and the ask."
        if bounces
        else "Moves tend to carry on, as when prices are averaged, smoothed or stale."
    )
    answer = Answer(
        "Where does its edge come from?",
        "Only from the last move",
        f"{reason} That can rarely be traded on. Predicted and actual returns correlate {total:.2f}.",
    )
    return Plausibility(answer, last_move=True, illusory=bounces or (large and not slow), large=large)


def _recent_moves(asset: Asset, count: int) -> list[Floats]:
    moves = (lagged(np.nan_to_num(asset.change), bars, fill=0) for bars in range(count))
    return [(own / asset.volatility).clip(-_EXTREME, _EXTREME) for own in moves]


def _correlation(first: NDArray[Any], second: NDArray[Any]) -> float:
    spread = float(first.std() * second.std())
    return (
        float(np.mean((first - first.mean()) * (second - second.mean()))) / spread if spread > 1e-12 else 0.0
    )
