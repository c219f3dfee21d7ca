"""Match a header to rows that have more cells than it has."""

import pyarrow.compute as pc

from nextbar.data.parse.grid import Grid, as_text
from nextbar.data.parse.numbers import is_number
from nextbar.data.parse.times import CLOCK, is_time, is_written_time
from nextbar.data.vocabulary import ROLES, meaning
from nextbar.support.errors import InputError


def aligned(grid: Grid, labels: list[str], row: int, at: int, start: int, body: list[list[str]]) -> list[str]:
    """The heading of each column. `labels` is the grid's `row`, and the times are in column `at`."""
    below = row - len(grid.top)
    headed = len(labels) if below < 0 else sum(cells[below].is_valid for cells in grid.columns)
    if headed == len(labels) and grid.delimiter != " ":
        return labels
    dated = [cells for cells in body if is_time(cells[at])]
    if not dated or (headed == 1 and meaning(labels[at]) == "time"):  # a printed series heads only its dates
        return labels
    usual = [_usual(column) for column in zip(*dated, strict=True)]
    if any(usual[headed:]):
        for placed in _placements(labels[:headed], usual):
            if _fits(placed, usual, at) and _ranges_hold(placed, dated):
                return placed
        if not _fits(labels, usual, at):
            raise _too_many_cells(grid, start)
    elif grid.delimiter == " " and (misplaced := _price_over_time(labels, usual, at)):
        # The words of a heading like Stock Splits have made up for the headings that are missing.
        raise InputError(
            f"the heading {misplaced!r} in {grid.label} is over dates or times of day.\n"
            "Give every column a heading, and put quotation marks around those of several words."
        )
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
        if len(named) == len(headings) and not any(_is_value(cells[at]) for at in row_names[1:]):
            by_place = dict(zip(named, headings, strict=True))
            placements.append([by_place.get(at, "") for at in range(len(cells))])
    return placements


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell.upper() in ("AM", "PM")


def _fits(labels: list[str], cells: list[str], at: int) -> bool:
    """Whether no price is over a time, and no date is over something else."""
    # A time of day, which may be a bare number, can follow the dates.
    strict = range(at) if labels[at] else [place for place in range(len(labels)) if place != at]
    stray = any(meaning(labels[place]) == "time" and not is_written_time(cells[place]) for place in strict)
    return not stray and meaning(labels[at]) not in ROLES and not _price_over_time(labels, cells, at)


def _price_over_time(labels: list[str], cells: list[str], at: int) -> str:
    """The first such heading, other than the Price that yfinance puts in the corner of its header."""
    for place, (label, cell) in enumerate(zip(labels, cells, strict=True)):
        timed = place == at or is_written_time(cell) or CLOCK.match(cell)
        if timed and meaning(label) in ROLES and (place, label) != (0, "Price"):
            return label
    return ""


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
