"""The walk-forward of the targets other than the close, on the close's folds, and their tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nextbar.data.history import stamped
from nextbar.data.prices import Prices
from nextbar.features.panel import Panel
from nextbar.models.networks import Networks
from nextbar.models.protocol import Fold, Origins, State
from nextbar.models.targets.base import Array, Columns, Target
from nextbar.pipeline.blocks import origins_in_blocks
from nextbar.pipeline.lineup import Lineup
from nextbar.pipeline.walk_forward import Fitted, fit_folds, in_force
from nextbar.support.progress import track


@dataclass(frozen=True)
class Track:
    """One series' past forecasts of one target."""

    series: str
    origins: Array
    forecasts: dict[str, Array]  # [origin part value], by model
    outcomes: Array  # [origin part]; NaN where not known yet
    waits: Array  # [origin part]: bars until each was known


def fit_with_targets(
    lineup: Lineup, targets: Sequence[Target], panel: Panel, folds: Sequence[Fold]
) -> list[Fitted]:
    """`fit_folds`, with the targets' networks in the close's population and their states in its state."""
    prepared = [target.prepare(folds) for target in targets]
    networks = lineup.networks.fit(panel, folds, [course for courses, _ in prepared for course in courses])
    for _, states in prepared:
        networks = [shared | own for shared, own in zip(networks, states, strict=True)]
    return [
        Fitted(lineup.models, baselines.fold, {Networks.name: state} | baselines.states)
        for state, baselines in zip(networks, fit_folds(lineup.baselines, panel, folds), strict=True)
    ]


def walk_target(target: Target, fits: Sequence[Fitted], start: np.datetime64) -> list[Track]:
    """Forecast from every bar from `start` on, with the latest fit before it."""
    panel, scored = target.panel, [fitted for fitted in fits if fitted.fold.cutoff >= start]
    advance = track(f"Backtesting {target.name}", len(scored))
    pieces: dict[str, list[tuple[Array, dict[str, Array]]]] = {name: [] for name in panel.series}
    for fitted, until in in_force(scored, panel):
        for origins in origins_in_blocks(panel, fitted.fold, until):
            for name, own, forecasts in _by_series(target, fitted.states[Networks.name], origins):
                pieces[name].append((own, forecasts))
        advance(1)
    return [_joined(target, name, own) for name, own in pieces.items() if own]


def live_table(target: Target, fitted: Fitted, origins: Origins, prices: Prices) -> pd.DataFrame:
    """From one origin per series."""
    parts = []
    for name, own, forecasts in _by_series(target, fitted.states[Networks.name], origins):
        asset, keys = target.panel.series[name], _keys(target, name, own)
        if target.steps:
            keys["time"] = prices.future_times(name, target.steps[-1])[np.array(target.steps) - 1]
        parts.append(keys | _flat(target.columns(asset, own, forecasts["nextbar"])))
    return _frame(parts, prices.timezone)


def past_table(target: Target, past: Track, timezone: str | None) -> pd.DataFrame:
    """A row for each model, origin and step whose outcome is in the data."""
    asset, keys = target.panel.series[past.series], _keys(target, past.series, past.origins)
    actuals = _flat(target.actuals(asset, past.origins, past.outcomes))
    settled = np.isfinite(past.outcomes).reshape(len(keys["origin"]), -1).all(axis=1)
    parts = []
    for model, forecasts in past.forecasts.items():
        named = {"model": np.full(len(keys["origin"]), model, "O")}
        columns = keys | named | _flat(target.columns(asset, past.origins, forecasts)) | actuals
        parts.append({name: values[settled] for name, values in columns.items()})
    return _frame(parts, timezone)


def _by_series(target: Target, state: State, origins: Origins) -> Iterator[tuple[str, Array, Columns]]:
    forecasts, first = target.forecast(state, origins), 0
    for name, own in origins.items():
        yield name, own, {model: values[first : first + len(own)] for model, values in forecasts.items()}
        first += len(own)


def _joined(target: Target, name: str, pieces: list[tuple[Array, Columns]]) -> Track:
    origins = np.concatenate([own for own, _ in pieces])
    forecasts = {model: np.concatenate([own[model] for _, own in pieces]) for model in pieces[0][1]}
    outcomes, known = (own[target.rows({name: origins})] for own in target.labels)
    waits = target.panel.series[name].history.time.view(np.int64).searchsorted(known) - origins[:, None]
    return Track(name, origins, forecasts, outcomes, waits)


def _keys(target: Target, name: str, origins: Array) -> Columns:
    time, bars = target.panel.series[name].history.time, np.repeat(origins, len(target.steps) or 1)
    keys = {"series": np.full(len(bars), name, object), "origin": time[bars]}
    steps = np.tile(target.steps, len(origins))
    if target.steps:
        keys["time"] = time[np.minimum(bars + steps, len(time) - 1)]
    return keys | ({"step": steps} if len(target.steps) > 1 else {})


def _flat(columns: Columns) -> Columns:
    return {
        name: own.ravel().astype(float if own.dtype.kind == "f" else object) for name, own in columns.items()
    }


def _frame(parts: list[Columns], timezone: str | None) -> pd.DataFrame:
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    times = {name: stamped(own, timezone) for name, own in columns.items() if own.dtype.kind == "M"}
    return pd.DataFrame(columns | times)
