"""Recognise open, high, low and close by their values, where headings are absent or unknown."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from nextbar.data.parse.table import Column, Fields

Parser = Callable[[Column], NDArray[np.float64]]


def by_shape(columns: list[Column], parse: Parser) -> Fields:
    """Recognise four prices of which one is always highest, one lowest, and the others trade places."""
    prices = np.array([parse(column)[:2000] for column in columns[:4]])
    prices = prices[:, np.isfinite(prices).all(axis=0)]
    if not prices.size:
        return {}
    on_top, beneath = (prices == prices.max(axis=0)).mean(axis=1), (prices == prices.min(axis=0)).mean(axis=1)
    high, low = int(on_top.argmax()), int(beneath.argmax())
    if high == low or min(on_top[high], beneath[low]) < 0.85:
        return {}
    first, second = (at for at in range(4) if at not in (high, low))
    moves = np.sign(prices[first] - prices[second])
    moves = moves[moves != 0]
    if columns[0].label and (len(moves) < 10 or (moves[1:] != moves[:-1]).mean() < 0.25):
        return {}
    # A bar opens near the last close. `parse` gives the values oldest first.
    as_written = np.abs(prices[first, 1:] - prices[second, :-1]).sum()
    if np.abs(prices[second, 1:] - prices[first, :-1]).sum() < 0.7 * as_written:
        first, second = second, first
    fields = dict(
        zip(("open", "high", "low", "close"), (columns[at] for at in (first, high, low, second)), strict=True)
    )
    rest = columns[4:6]
    if len(columns) == 6 and _tracks(parse(rest[0]), parse(fields["close"])):
        fields["adj_close"] = rest.pop(0)
    return fields | ({"volume": rest[0]} if rest else {})


def _tracks(values: NDArray[np.float64], close: NDArray[np.float64]) -> bool:
    both = (values > 0) & (close > 0)
    return both.sum() > 1 and bool(np.median(np.abs(np.diff(np.log(values[both] / close[both])))) < 1e-3)
