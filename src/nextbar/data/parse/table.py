"""The table found within a grid: labelled columns, one of which holds the times."""

import re
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from nextbar.data.parse.grid import Grid, as_text
from nextbar.data.parse.numbers import is_missing, is_number
from nextbar.data.parse.times import is_written_time
from nextbar.data.vocabulary import meaning

_SAMPLE = 200
_PROBE = 12


@dataclass(frozen=True, eq=False)
class Column:
    position: int
    label: str
    cells: pa.Array
    owner: str = ""  # the series that another row of the header gives it to

    @property
    def meaning(self) -> str:
        return meaning(self.label)[0]

    @property
    def title(self) -> str:
        return self.label or f"column {self.position + 1}"

    @cached_property
    def sample(self) -> pa.Array:
        """Cells with something in them, from all along the column."""
        sample = _filled(_spread(self.cells, _SAMPLE))
        return sample if len(sample) >= _PROBE else _spread(_filled(self.cells), _SAMPLE)

    @cached_property
    def probe(self) -> list[str]:
        return [as_text(cell) for cell in _spread(self.sample, _PROBE).to_pylist()]

    @cached_property
    def kind(self) -> str:
        """One of empty, clock, time, number and text."""
        if not self.probe:
            return "empty"
        for kind, test in (("clock", _is_clock), ("time", is_written_time), ("number", is_number)):
            if sum(map(test, self.probe)) > len(self.probe) / 2:
                return kind
        return "text"


Fields = dict[str, Column]  # by their names in the tidy table


@dataclass(frozen=True)
class Table:
    grid: Grid
    time: Column
    others: list[Column]
    first_row: int  # the number in the file of the columns' first cells

    @property
    def has_header(self) -> bool:
        return any(column.label for column in self.others)

    @property
    def is_tidy(self) -> bool:
        """Whether nextbar wrote it, in which case its names are exact and its series are settled."""
        return self.time.label == "time" and {"series", "close"} <= {c.label for c in self.others}


def unescape(text: str) -> str:
    """Remove the apostrophe that stops a spreadsheet from running text as a formula."""
    return re.sub(r"^'(?=[=+\-@\t\r])", "", text)


def _is_clock(text: str) -> bool:
    return bool(re.match(r"\d{1,2}:\d\d", text))


def _spread(cells: pa.Array, most: int) -> pa.Array:
    return cells[:: len(cells) // most + 1]


def _filled(cells: pa.Array) -> pa.Array:
    return cells.filter(~is_missing(cells))
