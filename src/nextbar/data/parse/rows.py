"""Which rows of a table can be used, with a finding for each one that cannot."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextbar.data.findings import Findings
from nextbar.data.parse.cells import NumberReader
from nextbar.data.parse.columns import Quote
from nextbar.data.parse.grid import as_text
from nextbar.data.parse.numbers import is_missing
from nextbar.data.parse.table import Column, Table
from nextbar.data.parse.times import Times
from nextbar.data.vocabulary import ROLES
from nextbar.support.errors import InputError

Mask = NDArray[np.bool_]


def usable_rows(table: Table, times: Times, priced: Mask, wanted: Mask, findings: Findings) -> Mask:
    label, usable = table.grid.label, ~np.isnat(times.wall)
    undated = np.flatnonzero(priced & ~usable)
    _refuse_many(table, table.time, undated, priced.sum(), "a date", "--date-order may help.")
    findings.add(label, "dropped", "a number but no valid date", undated + table.first_row)
    rest = np.flatnonzero(~priced & ~usable)
    text = rest[~is_missing(table.time.cells.take(rest))]
    findings.add(label, "dropped", "neither a date nor a price", text + table.first_row, routine=True)
    if times.span is not None and (usable & priced).any():
        counts = np.bincount(times.span[usable & priced])
        other = usable & (times.span != np.argmax(counts >= 0.1 * counts.sum()))
        rows = np.flatnonzero(other) + table.first_row
        findings.add(label, "dropped", "a figure for a longer period than the rest", rows)
        usable &= ~other
    rows = np.flatnonzero(usable & ~wanted) + table.first_row
    findings.add(label, "dropped", "another field or market segment than the shares' close", rows)
    return usable & wanted


def shifted_rows(table: Table, quote: Quote, parse: NumberReader, findings: Findings) -> Mask:
    """A short line may lack its last cell, or one in the middle, which moves the rest along."""
    final = max(quote.fields.values(), key=lambda column: column.position).cells
    shifted = np.zeros(len(final), bool)
    if final.type == pa.string() and final.null_count and {"high", "low"} <= set(quote.fields):
        close, high, low = (parse(quote.fields[role]) for role in ("close", "high", "low"))
        shifted = final.is_null().to_numpy(zero_copy_only=False) & ((close > high) | (close < low))
    rows = np.flatnonzero(shifted) + table.first_row
    findings.add(table.grid.label, "dropped", "too few cells, which no longer match the header", rows)
    return shifted


def check_numbers(
    table: Table, quote: Quote, values: dict[str, NDArray[np.float64]], usable: Mask, findings: Findings
) -> None:
    for role, column in quote.fields.items():
        if role in ROLES and len(gaps := np.flatnonzero(usable & np.isnan(values[role]))):
            bad = gaps[~is_missing(column.cells.take(gaps))]
            if role == "close":
                _refuse_many(table, column, bad, usable.sum(), "a number", "--decimal or --column may help.")
            reason = f"a value under {column.title!r} that is not a number"
            findings.add(table.grid.label, "ignored", reason, bad + table.first_row)


def _refuse_many(
    table: Table, column: Column, bad: NDArray[np.intp], total: int, what: str, fix: str
) -> None:
    """A few bad cells are slips or footers. More mean that the column has been misunderstood."""
    if len(bad) > max(3, 0.02 * total) or 0 < total == len(bad):
        raise InputError(
            f"{as_text(column.cells[int(bad[0])].as_py())[:40]!r} in row {bad[0] + table.first_row} of "
            f"{table.grid.label} is not {what}; {len(bad):,} cells of {column.title} are like that.\n"
            f"Write them all the same way. {fix}"
        )
