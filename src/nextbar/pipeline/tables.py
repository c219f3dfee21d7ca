"""Forecasts as the tables that users get: in prices, with dates."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from nextbar.data.history import stamped
from nextbar.data.prices import Prices
from nextbar.pipeline.blocks import Block
from nextbar.settings import LEVELS, QUANTILE_COLUMNS


def forecast_table(block: Block, prices: Prices, horizon: int) -> pd.DataFrame:
    """A row per series and step, from a block with one origin per series."""
    series = list(block.by_series())
    quantiles = [
        asset.prices(own, block.quantiles["nextbar"][rows, :horizon])[0] for asset, own, rows in series
    ]
    columns = {
        "series": np.repeat(np.array(list(block.origins), object), horizon),
        "origin": stamped(
            np.repeat([asset.history.time[own[0]] for asset, own, _ in series], horizon), prices.timezone
        ),
        "time": stamped(
            np.concatenate([prices.future_times(name, horizon) for name in block.origins]), prices.timezone
        ),
        "step": np.tile(np.arange(1, horizon + 1), len(series)),
        "base": np.repeat([asset.history.close[own[0]] for asset, own, _ in series], horizon),
    }
    return pd.DataFrame(columns | dict(zip(QUANTILE_COLUMNS, np.concatenate(quantiles).T, strict=True)))


def prediction_schema(timezone: str | None) -> pa.Schema:
    time = pa.timestamp("us", timezone)
    keys = [
        ("series", pa.string()),
        ("origin", time),
        ("time", time),
        ("step", pa.int64()),
        ("base", pa.float64()),
    ]
    quantiles = [(name, pa.float64()) for name in QUANTILE_COLUMNS]
    return pa.schema([*keys, *quantiles, ("model", pa.string()), ("actual", pa.float64())])


def prediction_tables(block: Block, timezone: str | None) -> Iterator[pa.Table]:
    """One table per model, with a row for each origin and step whose outcome is in the data."""
    steps, keys, settled = np.array(block.fold.steps), [], []
    for asset, own, _ in block.by_series():
        history, actuals = asset.history, asset.actuals(own, steps)
        settled.append(~np.isnan(actuals))
        row, column = np.nonzero(settled[-1])
        origin, step = own[row], steps[column]
        keys.append(
            (
                history.time[origin],
                history.time[origin + step],
                step,
                history.close[origin],
                actuals[settled[-1]],
            )
        )
    *dated, actual = map(np.concatenate, zip(*keys, strict=True))
    names = pa.array(list(block.origins)).take(
        np.repeat(np.arange(len(settled)), [own.sum() for own in settled])
    )
    for model, moves in block.quantiles.items():
        quantiles, first = np.empty((len(LEVELS), len(actual))), 0
        for (asset, own, rows), kept in zip(block.by_series(), settled, strict=True):
            last = first + kept.sum()
            quantiles[:, first:last] = asset.prices(own, moves[rows])[kept].T
            first = last
        columns = [names, *dated, *quantiles, pa.repeat(model, len(actual)), actual]
        yield pa.table(columns, schema=prediction_schema(timezone))
