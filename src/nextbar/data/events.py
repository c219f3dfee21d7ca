"""A list of dates that are known in advance, such as earnings or central-bank meetings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nextbar.data.cells import read_times
from nextbar.data.findings import some
from nextbar.data.layout import find_tables
from nextbar.data.options import ReadOptions
from nextbar.data.sources import open_source
from nextbar.data.times import as_strings
from nextbar.errors import InputError


def read_events(
    sources: Sequence[Any], names: Sequence[str], zone: str | None
) -> dict[str, NDArray[np.datetime64]]:
    """Sorted times by series, on the clock of their histories. Without a symbol column, a date is for all."""
    found: dict[str, list[NDArray[np.datetime64]]] = {}
    for sheets in open_source(list(sources), ReadOptions()):
        table = find_tables(next(iter(sheets.values()))())[0]
        parsed, _ = read_times(table, ReadOptions())
        times = parsed.wall
        if zone:
            timed = times != times.astype("datetime64[D]")
            local = (
                pd.DatetimeIndex(times)
                .tz_localize(zone, "NaT", "shift_forward")
                .tz_convert(None)
                .to_numpy(times.dtype)
            )
            times = np.where(timed, local if parsed.offset is None else times - parsed.offset, times)
        symbols = next((column for column in table.others if column.meaning == "series"), None)
        owners = (
            None
            if symbols is None
            else np.array([str(cell).casefold() for cell in as_strings(symbols.cells).to_pylist()])
        )
        each = {
            name: times
            if owners is None or len(set(owners)) == len(names) == 1
            else times[owners == name.casefold()]
            for name in names
        }
        if not any(map(len, each.values())):
            raise InputError(
                f"{table.grid.label} has no dates for {some(list(names))}.\nCheck its symbol column."
            )
        for name, own in each.items():
            found.setdefault(name, []).append(own[~np.isnat(own)])
    return {name: np.unique(np.concatenate(parts)) for name, parts in found.items()}
