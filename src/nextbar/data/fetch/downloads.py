"""What to download, and what the sources have in common."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, NamedTuple, TypeVar

from nextbar.support.errors import InputError
from nextbar.support.options import option

Reply = TypeVar("Reply")

PAUSES = (3, 15)  # seconds before each new try
TIMEOUT = 30  # seconds
_LONGEST_SYMBOL = 64  # characters


@dataclass(frozen=True)
class FetchOptions:
    source: Literal["yahoo", "fred"] = option(
        "yahoo", "Where symbols without a yahoo: or fred: prefix come from.", metavar="yahoo|fred"
    )
    since: str | int | date | None = option(
        None, "The first date. By default, all that there is.", metavar="DATE"
    )
    until: str | int | date | None = option(None, "The last date, which is included.", metavar="DATE")
    interval: Literal["1m", "2m", "5m", "15m", "30m", "1h", "1d", "1wk", "1mo"] = option(
        "1d", "Yahoo's bars: 1m, 2m, 5m, 15m, 30m, 1h, 1d, 1wk or 1mo.", metavar="BAR"
    )
    overwrite: bool = option(False, "Replace a file even if it holds data that the download does not.")

    @property
    def intraday(self) -> bool:
        return self.interval.endswith(("m", "h"))


class Symbol(NamedTuple):
    source: str
    name: str

    @classmethod
    def of(cls, text: Any, source: str) -> "Symbol":
        name = str(text).strip()
        prefix, colon, rest = name.partition(":")
        if colon and prefix.lower() in ("yahoo", "fred"):
            source, name = prefix.lower(), rest.strip()
        if len(name) > _LONGEST_SYMBOL or not name.isprintable() or not any(map(str.isalnum, name)):
            raise InputError(f"{name[:80]!r} is not a symbol.\nWrite one as AAPL, ^GSPC or fred:DGS10.")
        return cls(source, name)


class Unavailable(InputError):
    """The trouble is with the service and not the symbol, so its other symbols would fail too."""


class RateLimited(Unavailable):
    def __init__(self, service: str) -> None:
        super().__init__(f"{service} is limiting the rate of requests.\nTry again in a few minutes.")


def with_retries(download: Callable[[], Reply]) -> Reply:
    """Wait out a brief rate limit."""
    for pause in PAUSES:
        try:
            return download()
        except RateLimited:
            time.sleep(pause)
    return download()
