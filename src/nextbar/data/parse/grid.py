"""A rectangle of cells, before anything is known about what they mean."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nextbar.data import limits
from nextbar.data.parse.dates import YEARS


@dataclass(frozen=True)
class Grid:
    label: str  # the source, as messages name it
    name: str  # for a series that the cells leave unnamed
    columns: list[pa.Array]  # text, floats or timestamps; null where a line ended early
    top: list[list[str]] = field(default_factory=list)  # rows of labels above the columns
    delimiter: str = ""  # empty unless it came from text


def as_text(cell: Any) -> str:
    if cell is None or cell != cell:
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def from_rows(rows: Sequence[Sequence[Any]], label: str, name: str) -> Grid:
    columns = [
        pa.array([as_text(cell) for cell in column], pa.string()) for column in zip(*rows, strict=True)
    ]
    return Grid(label, name, columns)


def from_frame(data: pd.DataFrame | pd.Series, label: str, name: str) -> Grid:
    """Lay a frame out as `to_csv` would, but keep the types of its columns."""
    frame = data.to_frame("close" if data.name is None else data.name) if data.ndim == 1 else data
    limits.enforce("rows", len(frame), label)
    limits.enforce("columns", frame.shape[1], label)
    index, labels = frame.index, frame.columns
    levels = [] if isinstance(index, pd.RangeIndex) and not index.name else range(index.nlevels)
    columns = [_as_array(index.get_level_values(level)) for level in levels]
    columns += [_as_array(column) for _, column in frame.items()]
    if list(labels) == list(range(len(labels))):
        return Grid(label, name, columns)
    stub = [as_text(index.names[level]) for level in levels]
    top = [[as_text(cell) for cell in labels.get_level_values(level)] for level in range(labels.nlevels)]
    if labels.nlevels == 1:
        return Grid(label, name, columns, [stub + top[0]])
    top = [[as_text(title)] * len(stub) + row for title, row in zip(labels.names, top, strict=True)]
    return Grid(label, name, columns, [*top, stub + [""] * len(labels)])


def _as_array(values: pd.Series | pd.Index) -> pa.Array:
    column = pd.Series(values, copy=False)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind in "iuf":
        return pa.array(column.to_numpy(float, na_value=np.nan), from_pandas=True)
    if column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype):
        years = (
            column.to_numpy(f"datetime64[{column.dt.unit}]").astype("datetime64[Y]").astype(np.int64) + 1970
        )
        return pa.array(column, mask=(years < YEARS.start) | (years >= YEARS.stop))
    codes, distinct = pd.factorize(column.astype(str) if column.dtype == object else column)
    texts = pa.array([*map(as_text, distinct), ""], pa.string())
    return texts.take(np.where(column.isna(), len(distinct), codes))
