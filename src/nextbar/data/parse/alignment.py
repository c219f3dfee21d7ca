"""Match a header to rows that have more cells than it has."""

import pyarrow.compute as pc

from nextbar.data.parse.grid import Grid, as_text
from nextbar.data.parse.numbers import is_number
from nextbar.data.parse.times import CLOCK, is_time, is_written_time
from nextbar.data.vocabulary import ROLES, meaning
from nextbar.support.errors import InputError


def aligned(grid: Grid, labels: list[str], row: int, at: int, start: int, body: list[list[str]]) -> list[str]:
    """The heading of each column. `labels` is the grid's `row`, and the times are in column `at`."""
    if row < len(grid.top):
        return labels
    headed = sum(cells[row - len(grid.top)].is_valid for cells in grid.columns)
    dated = [cells for cells in body if is_time(cells[at])]
    if headed == len(labels) or not dated:
        return labels
    usual = [_usual(column) for column in zip(*dated, strict=True)]
    if any(usual[headed:]):
        for placed in _placements(labels[:headed], usual):
            if _fits(placed, usual, at) and _ranges_hold(placed, dated):
                return placed
        if not _fits(labels, usual, at):
            raise _too_many_cells(grid, start)
    for cells in grid.columns[headed:]:
        extra = pc.index(pc.match_substring_regex(cells[start:], r"^\s*[\d.]+\s*$"), True).as_py()
        if extra >= 0 and is_time(as_text(grid.columns[at][start + extra].as_py())):
            raise _too_many_cells(grid, start + extra)
    return labels


def _usual(cells: tuple[str, ...]) -> str:
    """A cell that stands for its column; empty if most are."""
    filled = [cell for cell in cells if cell]
    return max(filled, key=is_number) if len(filled) > len(cells) / 2 else ""


def _placements(headings: list[str], cells: list[str]) -> list[list[str]]:
    """Row names have no heading in R or pandas, and nor has a time of day that a space cut from its date."""
    width = max(at for at, cell in enumerate(cells) if cell) + 1
    clocks = [at for at in range(1, width) if CLOCK.match(cells[at]) and is_written_time(cells[at - 1])]
    placements = []
    for skipped in (clocks, []):
        places = [at for at in range(width) if at not in skipped]
        row_names, named = places[: -len(headings)], places[-len(headings) :]
        if len(named) == len(headings) and not any(is_number(cells[at]) for at in row_names[1:]):
            by_place = dict(zip(named, headings, strict=True))
            placements.append([by_place.get(at, "") for at in range(len(cells))])
    return placements


def _fits(labels: list[str], cells: list[str], at: int) -> bool:
    """Whether no price is over a date or a time of day, and no date is over something else."""
    for place, (label, cell) in enumerate(zip(labels, cells, strict=True)):
        timed = place == at or is_written_time(cell)
        if meaning(label) in ROLES and (timed or CLOCK.match(cell)):
            return False
        if meaning(label) == "time" and not timed and not (place > at and labels[at]):
            return False
    return True


def _ranges_hold(labels: list[str], rows: list[list[str]]) -> bool:
    """Whether the close is mostly between the low and the high, where these are headed and plain numbers."""
    roles = [meaning(label) for label in labels]
    try:
        bars = [[float(row[roles.index(role)]) for role in ("low", "close", "high")] for row in rows]
    except ValueError:
        return True
    return sum(bar == sorted(bar) for bar in bars) >= len(bars) / 2


def _too_many_cells(grid: Grid, row: int) -> InputError:
    return InputError(
        f"row {row + 1} of {grid.label} has more cells than the header.\n"
        f"Give every column a heading, and put quotation marks around cells that contain {grid.delimiter!r}."
    )
