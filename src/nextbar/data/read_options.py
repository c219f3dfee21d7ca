"""What to take from a price file, and the answers to what a file cannot say for itself."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from nextbar.support.options import option


@dataclass(frozen=True)
class ReadOptions:
    column: str | None = option(None, "The column to forecast, in place of the close.", metavar="NAME")
    series: tuple[str, ...] | str = option((), "Keep only this series. Repeat for more.", metavar="NAME")
    since: str | date | None = option(None, "Ignore bars before this date.", metavar="DATE")
    until: str | date | None = option(None, "Ignore bars after this date.", metavar="DATE")
    resample: str | None = option(
        None,
        "Build longer bars from finer ones or from trades: 5min, hourly, 4h, daily, weekly, monthly and so on.",
        metavar="PERIOD",
    )
    split: tuple[str, ...] | str = option(
        (),
        "A split that the prices still show, as 2020-08-31:4, or AAPL:2020-08-31:4 among several series. "
        "A ratio of 1 says that there was none.",
        metavar="DATE:RATIO",
    )
    returns: Literal["fraction", "percent", "log", "gross", "no"] | None = option(
        None,
        "The values are returns, to be compounded: fraction (0.01), percent (1), log or gross (1.01). "
        "Or they are not: no. By default their look decides.",
        metavar="KIND",
    )
    calendar: str | None = option(
        None, "Trading days to come: an exchange such as XNYS, or 24/5 or 24/7.", metavar="NAME"
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = option(
        None, "How to read 01/02/03, where the file does not show it.", metavar="dmy|mdy|ymd"
    )
    decimal: Literal[".", ","] | None = option(
        None, "The decimal mark, where the file does not show it.", metavar="MARK"
    )
    sheet: str | None = option(None, "The sheet of a workbook, or the file in a zip.", metavar="NAME")
    encoding: str | None = option(None, "The text encoding, such as cp1250.", metavar="NAME")
