"""The recipes' data, through the shared reader."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nextbar.api.reading import load_prices
from nextbar.data.parse.grid import Grid, as_text
from nextbar.data.parse.numbers import decimal_mark, is_missing, parse_numbers, unclear_cell
from nextbar.data.parse.sources import open_source
from nextbar.data.prices import Prices
from nextbar.data.read_options import ReadOptions
from nextbar.data.reader import load
from nextbar.recipes.examples import Series
from nextbar.support.arrays import Floats
from nextbar.support.errors import InputError
from nextbar.support.options import flag, validate
from nextbar.support.phrases import count, some

logger = logging.getLogger(__name__)

_HEADER_ROWS = 30  # searched for the columns' names
_FOR_ANY_TABLE = {"decimal", "sheet", "encoding"}


@dataclass(frozen=True)
class Dataset:
    prices: Prices
    series: list[Series]


def read_series(source: Any, **options: Any) -> list[Series]:
    """Takes what `nextbar.read` takes."""
    return [Series.of(history) for history in load_prices(source, options).histories]


def read_one(source: Any, reading: Mapping[str, Any]) -> Dataset:
    prices = load_prices(source, dict(reading))
    if len(prices.bars) > 1:
        raise InputError(
            f"this recipe takes one series, and there are {len(prices.bars):,}.\n"
            f"Choose with --series: {some(list(prices.bars), most=12)}."
        )
    return Dataset(prices, read_series(prices))


def read_again(table: pd.DataFrame, reading: Mapping[str, Any]) -> Prices:
    """A tidy table whose notes have been given already."""
    return load(table, ReadOptions(calendar=reading.get("calendar")))


def read_columns(source: Any, names: Sequence[str], reading: Mapping[str, Any]) -> list[Floats]:
    """Named columns of numbers from one table, which needs no dates. Rows with a gap are left out."""
    if others := sorted(set(reading) - _FOR_ANY_TABLE):
        raise InputError(
            f"{flag(others[0])} is for prices, and --x and --y read plain columns.\nLeave it out."
        )
    options = validate(ReadOptions, reading)
    files = list(open_source(source, options))
    if len(files) != 1:
        raise InputError(f"--x and --y read one table, and there are {len(files)}.\nGive one file.")
    grid = next(iter(files[0].values()))()
    named = zip(_under(grid, names), names, strict=True)
    columns = [_numbers(cells, name, options.decimal) for cells, name in named]
    whole = np.isfinite(columns).all(axis=0)
    if not whole.all():
        logger.info(f"Left out {count(int((~whole).sum()), 'row')} without a number in both columns.")
    return [column[whole] for column in columns]


def _under(grid: Grid, names: Sequence[str]) -> list[pa.Array]:
    """The cells below the first row that has all these headings."""
    body = zip(*(map(as_text, column[:_HEADER_ROWS].to_pylist()) for column in grid.columns), strict=True)
    rows = [*grid.top, *map(list, body)]
    for number, row in enumerate(rows):
        for spell in (str.strip, lambda text: text.strip().casefold()):
            labels = list(map(spell, row))
            if all(spell(name) in labels for name in names):
                first = max(0, number + 1 - len(grid.top))
                return [grid.columns[labels.index(spell(name))][first:] for name in names]
    headings = max(rows, key=lambda row: sum(map(bool, row)), default=[])
    raise InputError(
        f"{grid.label} has no columns headed {names[0]!r} and {names[1]!r}.\n"
        f"Choose from {some(list(filter(None, headings)), most=12)}."
    )


def _numbers(cells: pa.Array, name: str, decimal: str | None) -> Floats:
    if cells.type == pa.string() and not (decimal := decimal or decimal_mark(cells)):
        # Other cells of the column with no mark at all cannot settle what 1,234 means; 1.234 is plain.
        unclear = unclear_cell(cells)
        if unclear and "," in unclear:
            raise InputError(
                f"{unclear!r} under {name!r} could be read two ways.\nPass --decimal . or --decimal ,"
            )
    values = parse_numbers(cells, decimal or ".")
    if np.isfinite(values).sum() <= (~is_missing(cells)).sum() / 2:
        raise InputError(f"the column {name!r} does not hold numbers.\nChoose another.")
    return values
