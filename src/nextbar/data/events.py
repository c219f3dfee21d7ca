"""A list of dates that are known in advance, such as earnings or central-bank meetings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nextbar.data.parse.headers import find_tables
from nextbar.data.parse.sources import open_source
from nextbar.data.parse.table import Table, read_times
from nextbar.data.parse.times import as_strings
from nextbar.data.read_options import ReadOptions
from nextbar.support.errors import InputError
from nextbar.support.phrases import some


def read_events(
    sources: Sequence[Any], names: Sequence[str], zone: str | None
) -> dict[str, NDArray[np.datetime64]]:
    """Sorted times by series, on the clock of their histories. Without a symbol column, a date is for all."""
    found: dict[str, list[NDArray[np.datetime64]]] = {}
    for sheets in open_source(list(sources), ReadOptions()):
        table = find_tables(next(iter(sheets.values()))())[0]
        each = _by_series(_instants(table, zone), table, names)
        if not any(map(len, each.values())):
            raise InputError(
                f"{table.grid.label} has no dates for {some(list(names))}.\nCheck its symbol column."
            )
        for name, own in each.items():
            found.setdefault(name, []).append(own[~np.isnat(own)])
    return {name: np.unique(np.concatenate(parts)) for name, parts in found.items()}


def _instants(table: Table, zone: str | None) -> NDArray[np.datetime64]:
    """A time of day goes to UTC, as the prices' did. A bare date stays as it is."""
    parsed, _ = read_times(table, ReadOptions())
    wall = parsed.wall
    if not zone:
        return wall
    if parsed.offset is None:
        local = pd.DatetimeIndex(wall).tz_localize(zone, "NaT", "shift_forward")
        instants = local.tz_convert(None).to_numpy(wall.dtype)
    else:
        instants = wall - parsed.offset
    return np.where(wall != wall.astype("datetime64[D]"), instants, wall)


def _by_series(
    times: NDArray[np.datetime64], table: Table, names: Sequence[str]
) -> dict[str, NDArray[np.datetime64]]:
    symbols = next((column for column in table.others if column.meaning == "series"), None)
    if symbols is None:
        return dict.fromkeys(names, times)
    owners = np.array([str(cell).casefold() for cell in as_strings(symbols.cells).to_pylist()])
    if len(set(owners)) == len(names) == 1:  # a lone series is often named after its file
        return dict.fromkeys(names, times)
    return {name: times[owners == name.casefold()] for name in names}
