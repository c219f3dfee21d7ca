"""Terminal tables that never wrap or cut a number: they give up their least needed columns instead."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.text import Text

from nextbar.report.terminal.text import plain

_GAP = "  "
_SHORTEST_NAME = 12
_MOST_DIGITS = 9


@dataclass(frozen=True)
class Columns:
    cells: Mapping[str, Sequence[str]]  # by heading; a column of blanks is left out
    names: str  # the heading of users' text, which is shortened to fit
    spare: Sequence[str] = ()  # headings to leave out where there is no room, in that order
    bold: Sequence[int] = ()  # rows

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        columns = {
            heading: [plain(cell.replace("\n", " ")).plain for cell in (heading, *cells)]
            for heading, cells in self.cells.items()
            if any(cells)
        }
        widths = {heading: max(map(cell_len, cells)) for heading, cells in columns.items()}
        full = widths.get(self.names, 0)

        def room() -> int:
            return options.max_width - sum(widths.values()) - len(_GAP) * (len(widths) - 1)

        if full:
            widths[self.names] = min(full, _SHORTEST_NAME)
        for heading in self.spare:
            if room() < 0:
                widths.pop(heading, None)
        if full:
            widths[self.names] = min(full, max(len(self.names), widths[self.names] + room()))
        for row, cells in enumerate(zip(*(columns[heading] for heading in widths), strict=True)):
            padded = (
                _shortened(cell, width) if heading == self.names else cell.rjust(width)
                for cell, (heading, width) in zip(cells, widths.items(), strict=True)
            )
            style = "dim" if not row else "bold" if row - 1 in self.bold else ""
            yield Text(_GAP.join(padded).rstrip(), style)


@dataclass(frozen=True)
class Indented:
    text: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        for line in plain(self.text).wrap(console, options.max_width - len(_GAP)):
            yield Text(_GAP + line.plain.rstrip())


def _shortened(name: str, width: int) -> str:
    """Cut from the middle, since long names often differ only at one end."""
    kept = width - 1
    shown = name
    while cell_len(shown) > width:
        shown, kept = f"{name[: kept - kept // 3]}…{name[len(name) - kept // 3 :]}", kept - 1
    return shown + " " * (width - cell_len(shown))


def prices_as_text(values: Sequence[float], spread: float = math.inf) -> list[str]:
    """Prices of one series, all with the digits that show a difference of `spread`, and at least four."""
    size = _exponent(max(map(abs, values)))
    needed = size - _exponent(spread) + 2 if 0 < spread < math.inf else 0
    digits = min(max(5 if 0 <= size < 7 else 4, needed), _MOST_DIGITS)
    if -4 < size < 7:
        return [f"{value:z,.{max(0, digits - 1 - size)}f}" for value in values]
    return [f"{value / 10.0**size:z.{digits - 1}f}e{size}" for value in values]


def number(value: float, form: str) -> str:
    """Blank where there is none."""
    return format(value, form) if math.isfinite(value) else ""


def _exponent(value: float) -> int:
    return math.floor(math.log10(value)) if 0 < value < math.inf else 0
