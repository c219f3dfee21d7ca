"""Scores of any target, part by part, against its baseline."""

from typing import Any

import numpy as np
import pandas as pd

from nextbar.evaluate.pooled import PooledLosses, geometric_mean, pools
from nextbar.evaluate.significance import holm
from nextbar.evaluate.tables import baselines, stacked
from nextbar.targets.losses import LossesBySeries
from nextbar.targets.target import Target

_COLUMNS = ["part", "model", "forecasts", "score", "loss", "baseline", "vs_baseline", "vs_baseline_p"]


def target_scores(target: Target, losses: LossesBySeries, by_series: bool) -> pd.DataFrame:
    """The p-values are one-sided, and corrected for testing each of the target's parts."""
    groups = [{name: series} for name, series in losses.items()] if by_series else [losses]
    pieces = []
    for group in groups:
        rows = [_rows(pool) for pool in pools(group)]
        by_model = np.transpose([row["vs_baseline_p"] for row in rows])
        corrected = np.transpose([holm(by_part) for by_part in by_model])
        keys = {"target": target.name, "series": next(iter(group), None), "score": target.score}
        pieces += [keys | row | {"vs_baseline_p": p} for row, p in zip(rows, corrected, strict=True)]
    rates = ["coverage_80", "coverage_95"] if target.levels else ["accuracy"]
    return stacked(pieces, ["target", *["series"] * by_series, *_COLUMNS, *rates])


def _rows(pool: PooledLosses) -> dict[str, Any]:
    """Losses and their ratios are geometric means over series; rates are over all the forecasts."""
    baseline, first = baselines(pool.models)[0], pool.series[0]
    ratios, test = pool.against(baseline)
    totals = {name: sum(series.totals[name] for series in pool.series) for name in first.totals}
    for size in pool.ranges:
        totals[f"coverage_{size}"] = sum((~series.missed(size)).sum(axis=-1) for series in pool.series)
    return {name: total / pool.forecasts for name, total in totals.items()} | {
        "part": first.parts[0],
        "model": pool.models,
        "forecasts": pool.forecasts,
        "loss": geometric_mean(pool.mean_loss),
        "baseline": baseline,
        "vs_baseline": ratios,
        "vs_baseline_p": np.where(np.array(pool.models) == baseline, np.nan, test.p_below),
    }
