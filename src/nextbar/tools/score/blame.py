"""The inputs that could be to blame when a result is too good to be true."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextbar.api.inputs import COLUMN
from nextbar.api.suspects import _in_words
from nextbar.data.vocabulary import ROLES
from nextbar.evaluate.ledger import LossesBySeries
from nextbar.evaluate.plausibility import Plausibility, examine
from nextbar.features.asset import Asset
from nextbar.features.drivers import driver_columns
from nextbar.tools.score.matching import Forecasts


def examine_outside(ledgers: LossesBySeries, forecasts: Forecasts) -> Plausibility:
    """What went into them is unknown, but it is likely to be a column of the prices."""

    def columns(asset: Asset) -> dict[str, NDArray[Any]]:
        with np.errstate(all="ignore"):
            each = {name: driver_columns(own, asset.timescale) for name, own in asset.history.others.items()}
        return {_in_words(COLUMN + name): np.column_stack(list(own.values())) for name, own in each.items()}

    advice = "Check that nothing later went into its inputs, scaling or training."
    if forecasts.lone_dates:
        advice += " If each date is the day the forecast was made, pass --dated origin."
    assets = {name: own.asset for name, own in forecasts.series.items()}
    added = {
        _in_words(COLUMN + name)
        for own in assets.values()
        for name in own.history.others
        if name not in ROLES
    }
    return examine(ledgers, assets, columns, added, advice=advice, known=forecasts.suspect)


def recorded_suspect(source: Any) -> str | None:
    """From a `Backtest`, or the summary in or beside one that was saved."""
    if hasattr(source, "ledgers"):
        return source.verdict.suspect
    try:
        path = Path(source[0] if isinstance(source, list | tuple) else source)
        summary = (path if path.is_dir() else path.parent) / "summary.json"
        ours = path.is_dir() or path.name == "backtest.parquet"
        return json.loads(summary.read_bytes())["verdict"]["suspect"] if ours else None
    except (OSError, ValueError, LookupError, TypeError):
        return None
