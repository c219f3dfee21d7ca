"""Scores of the targets other than the close, each against its own baseline."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nextbar.evaluate.pool import geometric_mean
from nextbar.evaluate.scores import ratio
from nextbar.evaluate.significance import diebold_mariano, holm
from nextbar.models.targets.base import Array, Columns, Target
from nextbar.pipeline.targets import Track

_COLUMNS = ("part", "model", "forecasts", "score", "loss", "baseline", "vs_baseline", "vs_baseline_p")


class _Marks(NamedTuple):
    """Of one series and part."""

    time: Array
    measures: Columns  # [model origin]
    overlap: int  # how many origins share some of one outcome


def score_target(target: Target, tracks: Sequence[Track]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row per series, part and model; and a row per part and model over all the series.

    The p-values are one-sided, and corrected for testing each of the target's parts.
    """
    marks = {past.series: _marks(target, past) for past in tracks}
    each = [{"series": name} | row for name, own in marks.items() for row in _rows(target, [own])]
    return _table(target, each, "series"), _table(target, _rows(target, list(marks.values())))


def _marks(target: Target, past: Track) -> dict[str, _Marks]:
    measures = target.measures(np.stack(list(past.forecasts.values())), past.outcomes)
    time, marks = target.panel.series[past.series].history.time[past.origins], {}
    for part, name in enumerate(target.parts):
        if (settled := np.isfinite(past.outcomes[:, part])).any():
            own = {measure: values[:, settled, part] for measure, values in measures.items()}
            marks[name] = _Marks(time[settled], own, math.ceil(past.waits[settled, part].mean()))
    return marks


def _rows(target: Target, series: Sequence[dict[str, _Marks]]) -> list[dict[str, Any]]:
    by_part = {part: [own[part] for own in series if part in own] for part in target.parts}
    scores = {part: _pooled(own) for part, own in by_part.items() if own}
    rows = []
    for index, model in enumerate(("nextbar", "network", target.baseline)):
        chances = holm([own["vs_baseline_p"][index] for own in scores.values()])
        for (part, own), p in zip(scores.items(), chances, strict=True):
            figures = {name: values[index] for name, values in own.items()}
            tested = {"vs_baseline_p": math.nan if model == target.baseline else p}
            rows.append({"part": part, "model": model} | figures | tested)
    return sorted(rows, key=lambda row: target.parts.index(row["part"]))


def _pooled(series: Sequence[_Marks]) -> Columns:
    """[model]. Losses and their ratios are geometric means over series; rates are over all the forecasts."""
    losses = np.array([own.measures["loss"].mean(axis=1, dtype=float) for own in series])
    # In units of each series' usual loss, so that none dominates.
    weights = np.nan_to_num(ratio(1, np.median(losses, axis=1)))
    differences = [
        (own.measures["loss"] - own.measures["loss"][-1]) * weight
        for own, weight in zip(series, weights, strict=True)
    ]
    test = diebold_mariano([own.time for own in series], differences, max(own.overlap for own in series))
    forecasts = sum(len(own.time) for own in series)
    rates: dict[str, Any] = {
        name: sum(own.measures[name].sum(axis=1) for own in series) / forecasts for name in series[0].measures
    }
    return rates | {
        "forecasts": np.full(losses.shape[1], forecasts),
        "loss": geometric_mean(losses),
        "vs_baseline": geometric_mean(ratio(losses, losses[:, -1:])),
        "vs_baseline_p": test.p_below,
    }


def _table(target: Target, rows: list[dict[str, Any]], *keys: str) -> pd.DataFrame:
    table = pd.DataFrame(rows).assign(target=target.name, score=target.score, baseline=target.baseline)
    return table.reindex(columns=list(dict.fromkeys(["target", *keys, *_COLUMNS, *table.columns])))
