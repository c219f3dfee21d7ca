"""Put forecasts from elsewhere beside the baselines, and look for a lagged copy of the price."""

import logging

import numpy as np
from numpy.typing import NDArray

from nextbar.evaluate.ledger import ForecastLosses, LossesBySeries, open_ledger
from nextbar.evaluate.pool import geometric_mean
from nextbar.evaluate.scores import NO_CHANGE, RIVALS, ratio
from nextbar.evaluate.significance import FEWEST_INDEPENDENT
from nextbar.evaluate.verdict import YES, Answer
from nextbar.features.panel import Panel
from nextbar.models.baselines.garch import Garch
from nextbar.models.baselines.random_walk import RandomWalk
from nextbar.models.protocol import Fold, Model
from nextbar.settings import LEVELS
from nextbar.support.phrases import count
from nextbar.support.progress import nobody, shown_by, track
from nextbar.tools.score.matching import Forecasts, Matched

logger = logging.getLogger(__name__)

_GROWTH = 1.25  # of the history, between refits of the baselines
_FURTHEST_LAG = 10  # bars before the origin
_CLOSER = 0.95  # to an earlier price than to the outcome, for a forecast to be a copy of it
_NO_GAIN = 0.99  # of the last price's error
# A range may well be centred on the last price, so its median is faulted only for doing worse.
_HARMFUL = 1.05


def outside_ledgers(forecasts: Forecasts, models: list[str]) -> dict[str, dict[str, ForecastLosses]]:
    """For each model, ledgers of it and the baselines on the same outcomes and the same levels."""
    ledgers: dict[str, dict[str, ForecastLosses]] = {model: {} for model in models}
    own_backtest = {"nextbar", *RIVALS} <= set(forecasts.levels)
    ranged = not own_backtest and any(len(forecasts.levels[model]) > 1 for model in models)
    advance, early = track("Scoring beside the baselines", len(forecasts.series)), 0
    for name, matched in forecasts.series.items():
        fitted = _baselines(matched, forecasts.steps) if ranged else {}
        early += int(np.isnan(fitted["garch"][:, 0, 0]).sum()) if ranged else 0
        for model in models:
            levels, moves = forecasts.levels[model], matched.moves[model]
            if own_backtest:
                rivals = matched.beside(model)
            elif len(levels) > 1:
                rivals = {other: own[..., list(map(LEVELS.index, levels))] for other, own in fitted.items()}
            else:
                rivals = {NO_CHANGE: np.zeros_like(moves)}
            label = f"{model} (yours)" if model in rivals and not own_backtest else model
            quantiles = {label: moves} | rivals
            ledgers[model][name] = open_ledger(
                matched.asset, matched.origins, forecasts.steps, quantiles, levels
            )
        advance(1)
    if early:
        logger.info(
            f"Left out ranges from {count(early, 'origin')} with too few earlier bars to fit a baseline."
        )
    return ledgers


def _baselines(matched: Matched, steps: tuple[int, ...]) -> dict[str, NDArray[np.float32]]:
    asset, origins, name = matched.asset, matched.origins, matched.asset.history.name
    panel = Panel({name: asset}, asset.timescale, {})
    models: list[Model] = [RandomWalk(), Garch()]
    moves = {
        model.name: np.full((len(origins), len(steps), len(LEVELS)), np.nan, np.float32) for model in models
    }
    first = int(origins.searchsorted(asset.timescale.bars_needed(steps[-1]) - 1))
    while first < len(origins):
        end = int(origins.searchsorted(_GROWTH * origins[first]))
        fold = Fold(asset.history.time[origins[first]], (name,), steps)
        bars = np.arange(origins[first], origins[end - 1] + 1)
        for model in models:
            with shown_by(nobody):
                quantiles = model.forecast(model.fit(panel, [fold])[0], panel, fold, {name: bars})
            moves[model.name][first:end] = quantiles[origins[first:end] - bars[0]]
        first = end
    return moves


def copies_the_past(ledgers: LossesBySeries, forecasts: Forecasts) -> Answer | None:
    """A forecast that follows an earlier price more closely than the outcome, and gains nothing on the last."""
    step, distances, errors = forecasts.steps[0], [], []
    for name, own in _testable(ledgers, step).items():
        asset = forecasts.series[name].asset
        path = np.nancumsum(asset.change)
        earlier = path[np.maximum(own.bar - np.arange(_FURTHEST_LAG + 1)[:, None], 0)] - path[own.bar]
        misses = own.median[0] - np.vstack([own.outcome, earlier])
        unbiased = misses - np.median(misses, axis=1, keepdims=True)  # a bias is no excuse
        spreads = np.abs(unbiased).mean(axis=1)
        distances.append(ratio(spreads[1:], spreads[0]) + 1e-9)
        ends = asset.prices(own.bar, np.stack([own.median[0], 0 * own.outcome, own.outcome], axis=1)[:, None])
        errors.append(np.sqrt(np.mean((ends[:, 0, :2] - ends[:, 0, 2:]) ** 2, axis=0)))
    if not distances:
        return None
    distance, (mine, last) = geometric_mean(np.array(distances)), geometric_mean(np.array(errors))
    ranged = len(next(iter(ledgers.values())).levels) > 1
    if not (distance.min() < _CLOSER and mine > (_HARMFUL if ranged else _NO_GAIN) * last):
        return None
    return Answer(
        "Is it just the last price, lagged?",
        YES,
        f"It is closer to the price {count(step + int(distance.argmin()), 'bar')} earlier than to the one it "
        f"forecasts, so its plot looks good whatever happens. Its RMSE is {mine:.4g}; "
        f"simply repeating the last price scores {last:.4g}.",
    )


def _testable(ledgers: LossesBySeries, step: int) -> dict[str, ForecastLosses]:
    cut = {name: ledger.at(step) for name, ledger in ledgers.items()}
    return {name: own for name, own in cut.items() if len(own) >= FEWEST_INDEPENDENT}
