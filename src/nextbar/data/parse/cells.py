"""Read a table's cells as times and numbers, settling what one cell alone leaves open."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nextbar.data.parse import numbers
from nextbar.data.parse.dates import refuse_swapped
from nextbar.data.parse.table import Column, Table
from nextbar.data.parse.times import Times, as_strings, parse_times, with_clock
from nextbar.data.read_options import ReadOptions
from nextbar.data.vocabulary import MONTHS, fold
from nextbar.support.errors import InputError


def read_times(table: Table, options: ReadOptions) -> tuple[Times, list[Column]]:
    """Each row's time, and the columns that it was put together from."""
    used, cells, label = [table.time], table.time.cells, table.grid.label
    if table.time.meaning == "year" or all(len(text) == 4 for text in table.time.probe):
        used += _within_year(table)
        if len(used) > 1:
            parts = [as_strings(column.cells) for column in used]
            if fold(used[1].label) == "quarter":
                parts[1] = pc.replace_substring_regex(parts[1], r"^(\d)$", r"Q\1")
            cells = pc.binary_join_element_wise(*parts, " ")
    times = parse_times(cells, options.date_order, label)
    refuse_swapped(times.wall, label)
    clock = next((column for column in table.others if column not in used and _is_clock(column, table)), None)
    if clock and not (times.wall > times.wall.astype("datetime64[D]")).any():
        return with_clock(times, clock.cells, label), [*used, clock]
    return times, used


def _within_year(table: Table) -> list[Column]:
    """The columns of months or quarters, and of days, that go with a column of years."""

    def is_month(column: Column) -> bool:
        named = bool(column.probe) and all(fold(text) in MONTHS for text in column.probe)
        return named or column.meaning == "month" or fold(column.label) == "period"

    months = [column for column in table.others if is_month(column)]
    months.sort(key=lambda column: fold(column.label) == "quarter")
    days = [column for column in table.others if column.meaning == "day" and column.kind == "number"]
    return months[:1] + days[:1] if months else []


def _is_clock(column: Column, table: Table) -> bool:
    if column.meaning in ("time", "hour") and column.kind == "number":
        return fold(column.label) not in ("period", "week") and all(
            text.isdecimal() and len(text) <= 6 for text in column.probe
        )
    beside = column.position == table.time.position + 1
    return (beside or column.meaning in ("time", "hour")) and column.kind == "clock"


class NumberReader:
    """Parses each column once, with the decimal mark that it or else its neighbours show."""

    def __init__(self, table: Table, columns: list[Column], decimal: str | None) -> None:
        self._table, self._columns, self._decimal = table, columns, decimal
        self._parsed: dict[int, NDArray[np.float64]] = {}

    def __call__(self, column: Column) -> NDArray[np.float64]:
        if column.position not in self._parsed:
            self._parsed[column.position] = numbers.parse_numbers(column.cells, self._mark(column))
        return self._parsed[column.position]

    def _mark(self, column: Column) -> str:
        if self._decimal or column.cells.type != pa.string():
            return self._decimal or "."
        if shown := numbers.decimal_mark(column.sample):
            return shown
        unclear = numbers.unclear_cell(column.sample)
        if unclear is None:
            return self._neighbours_mark or "."
        shown = numbers.decimal_mark(column.cells) or self._neighbours_mark
        if shown := shown or numbers.mark_by_size(column.cells):
            return shown
        # Where the comma is the decimal mark, spreadsheets separate cells with semicolons.
        delimiter = self._table.grid.delimiter
        if delimiter == "," or (delimiter != ";" and "." in unclear):
            return "."
        raise InputError(
            f"{unclear!r} in {self._table.grid.label} could have a decimal mark or a thousands mark.\n"
            "Say which is the decimal mark with --decimal . or --decimal ,"
        )

    @cached_property
    def _neighbours_mark(self) -> str | None:
        if self._table.grid.delimiter and any(pa.types.is_floating(c.cells.type) for c in self._columns):
            return "."
        samples = [c.sample for c in self._columns if c.cells.type == pa.string() and c.kind == "number"]
        return numbers.decimal_mark(pa.concat_arrays(samples)) if samples else None
