"""Price files and frames to one tidy table."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nextbar.data.history import History
from nextbar.data.options import ReadOptions
from nextbar.data.prices import Prices
from nextbar.errors import InputError


def load(source: Any, options: ReadOptions = ReadOptions()) -> Prices:  # noqa: B008
    tables = []
    for item in source if isinstance(source, list | tuple) else [source]:
        if isinstance(item, pd.DataFrame):
            tables.append(_tidy(item.reset_index(), "prices"))
            continue
        path = Path(item)
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        for file in sorted(f for f in path.iterdir() if f.is_file()) if path.is_dir() else [path]:
            tables.append(_tidy(pd.read_csv(file), file.name.split(".")[0]))
    table = pd.concat(tables, ignore_index=True)
    if options.until:
        table = table[table["time"] <= pd.Timestamp(options.until)]
    if options.since:
        table = table[table["time"] >= pd.Timestamp(options.since)]
    return Prices(table, [_history(str(name), bars) for name, bars in table.groupby("series")], [])


def _tidy(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    frame = frame.rename(columns=lambda label: str(label).lower().replace(" ", "_"))
    frame = frame.rename(columns={"date": "time", "ds": "time", "price": "close", "y": "close"})
    frame = frame.rename(columns={"unique_id": "series"})
    dayfirst = "/" in str(frame["time"].iloc[0])
    frame["time"] = pd.to_datetime(frame["time"], dayfirst=dayfirst).astype("datetime64[us]")
    frame["series"] = frame.get("series", name)
    kept = [
        c for c in ("series", "time", "close", "open", "high", "low", "adj_close", "volume") if c in frame
    ]
    return frame[kept].dropna(subset="close").sort_values("time")


def _history(name: str, bars: pd.DataFrame) -> History:
    close, open_, high, low, volume, adjusted = (
        bars.reindex(columns=["close", "open", "high", "low", "volume", "adj_close"]).to_numpy(float).T
    )
    factor = adjusted / close
    adjustment = np.nan_to_num(np.r_[1.0, factor[1:] / factor[:-1]], nan=1.0)
    open_, high, low = (np.where(high > low, values, np.nan) for values in (open_, high, low))
    volume = np.where(volume > 0, volume, np.nan)
    return History(name, bars["time"].to_numpy(), close, open_, high, low, volume, adjustment)
