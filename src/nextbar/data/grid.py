"""A rectangle of cells, before anything is known about what they mean."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nextbar.data import limits
from nextbar.errors import InputError

# Files of digits give too little text to tell one single-byte code page from another.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_DELIMITERS = "\t;|, "  # commas and spaces come last because they also occur inside numbers
_SAMPLE_BYTES = 2**20
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Grid:
    label: str  # the source, as messages name it
    name: str  # for a series that the cells leave unnamed
    columns: list[pa.Array]  # text, or a frame's own types; null where a line ended early
    top: list[list[str]] = field(default_factory=list)  # a frame's column labels, as rows above the cells
    delimiter: str = ""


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
        return pa.array(column)
    codes, distinct = pd.factorize(column.astype(str) if column.dtype == object else column)
    texts = pa.array([*map(as_text, distinct), ""], pa.string())
    return texts.take(np.where(column.isna(), len(distinct), codes))


def from_text(data: bytes, label: str, name: str, encoding: str | None) -> Grid:
    data = _as_utf8(data, label, encoding)
    if not data or data.isspace():
        raise InputError(f"{label} is empty.")
    delimiter, width = _dialect(data[:_SAMPLE_BYTES].decode(errors="ignore"), label)
    limits.enforce("columns", width, label)
    mark = delimiter.encode()
    if delimiter == " ":
        data = re.sub(rb"(?m)^ +| +(?=[ \r\n]|\Z)", b"", data)
    elif b'"' in data:
        data = data.replace(mark + b' "', mark + b'"')  # Arrow sees a quote only at the start of a cell
    lines = data.count(b"\n") or data.count(b"\r")
    limits.enforce("rows", lines, label)
    try:
        columns = _split(data, delimiter, width, label)
    except (pa.ArrowInvalid, csv.Error) as error:
        raise InputError(f"{label} is not a table of text: {str(error)[:80]}.") from error
    if len(columns[0]) < lines:
        _refuse_open_quote(columns, label)
    return Grid(label, name, columns, delimiter=delimiter)


def _as_utf8(data: bytes, label: str, encoding: str | None) -> bytes:
    try:
        if encoding:
            return data.decode(encoding).lstrip("\ufeff").encode()
        if match := charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best():
            return str(match).lstrip("\ufeff").encode()
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r}.\nPass --encoding a name like cp1250.") from None
    except UnicodeError:
        pass
    raise InputError(
        f"{label} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}.\n"
        "If it is a table in another encoding, name that with --encoding."
    )


def _dialect(sample: str, label: str) -> tuple[str, int]:
    """The delimiter and the usual number of cells. `csv.Sniffer` is misled by titles and decimal commas."""
    lines = [
        line.strip(" ") for line in re.split(r"[\r\n]+", sample)[:_SAMPLE_ROWS] if re.search(r"\d", line)
    ]
    shapes = {}
    for delimiter in _DELIMITERS:
        try:
            rows = [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines]
        except csv.Error:
            continue
        if widths := Counter(len(row) for row in rows if len(row) > 1):
            shapes[delimiter] = (widths.total(), widths.most_common(1)[0][0])
    for delimiter, (split_lines, width) in shapes.items():
        if split_lines >= 0.5 * len(lines):
            return delimiter, width
    raise InputError(
        f"{label} has no rows with a date and a price; it starts {sample.strip()[:40]!r}.\n"
        "Separate columns with commas, semicolons, tabs or bars."
    )


def _split(data: bytes, delimiter: str, width: int, label: str) -> list[pa.Array]:
    """Arrow splits the lines of the usual width; titles, footers and other odd lines are put back after."""
    odd: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        odd[row.number - 1] = next(csv.reader(io.StringIO(row.text, newline=""), delimiter=delimiter), [])
        return "skip"

    names = [str(position) for position in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        # Arrow numbers the rows only when it reads on one thread.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    if not odd:
        return [column.combine_chunks() for column in table.columns]
    total = len(table) + len(odd)
    if total - 1 in odd and not data.endswith((b"\n", b"\r")):
        odd[total - 1] = odd[total - 1][:-1]  # a download that broke off, perhaps within a number
    order = np.concatenate([np.delete(np.arange(total), list(odd)), list(odd)]).argsort(kind="stable")
    extra = list(itertools.zip_longest(*odd.values()))
    limits.enforce("columns", len(extra), label)
    columns = []
    for usual, cells in itertools.zip_longest(table.columns, extra):
        chunks = [pa.nulls(len(table), pa.string())] if usual is None else usual.chunks
        columns.append(
            pa.concat_arrays([*chunks, pa.array(cells or [None] * len(odd), pa.string())]).take(order)
        )
    return columns


def _refuse_open_quote(columns: list[pa.Array], label: str) -> None:
    """A stray quotation mark swallows the rows after it into one cell."""
    for column in columns:
        row = pc.index(pc.match_substring_regex(column, r"[\r\n][^\r\n]*\d[,;\t|]"), True).as_py()
        if row >= 0:
            raise InputError(f"{label} has a quotation mark in row {row + 1} that is not closed.\nRemove it.")
