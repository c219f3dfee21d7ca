"""Charts of one series. Earlier prices are in today's units, so that a split is no cliff."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nextbar.data.history import stamped
from nextbar.features.asset import Asset
from nextbar.features.phases import Phases
from nextbar.report.charts.theme import BLUE, GREY, INK, Figure, Trace, band, dots, line, rounded
from nextbar.targets.losses import ForecastLosses

LATEST, MOST_DOTS, MOST_POINTS = 250, 500, 500
_FEWEST_RECENT, _MOST_RECENT = 60, 400
_HOVER = {"hovermode": "x unified"}


def fan_chart(asset: Asset, ahead: pd.DataFrame, timezone: str | None, candles: bool = True) -> Figure:
    """`ahead` is the series' rows of a forecast."""
    history, recent = asset.history, slice(-min(max(_FEWEST_RECENT, 3 * len(ahead)), _MOST_RECENT), None)
    factor, coming = asset.shares[recent] / asset.shares[-1], ahead["time"].to_numpy("datetime64[us]")
    times = time_labels(np.concatenate([history.time[recent], coming]), timezone)
    past, future = times[: len(factor)], times[len(factor) - 1 :]
    bars = {key: getattr(history, key)[recent] * factor for key in ("open", "high", "low", "close")}
    whole = np.isfinite(sum(bars.values()))
    prices = line(past, rounded(bars["close"]), "Price", INK)
    if candles and whole.mean() > 0.8:
        # A bar that has only its close is drawn as a dash.
        prices = {key: rounded(np.where(whole, own, bars["close"])) for key, own in bars.items()}
        prices |= {"type": "candlestick", "x": past, "name": "Price", "showlegend": False}
        for way, fill in (("increasing", "white"), ("decreasing", "#52606d")):
            prices[way] = {"line": {"color": "#52606d", "width": 1}, "fillcolor": fill}
    paths = {
        level: rounded(np.append(history.close[-1], ahead[f"q{level}"]))
        for level in (0.025, 0.1, 0.5, 0.9, 0.975)
    }
    ranges = _ranges(future, *(paths[level] for level in (0.025, 0.1, 0.9, 0.975)))
    divide = {
        "type": "line",
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "line": {"color": GREY, "width": 1, "dash": "dot"},
    }
    layout = {
        "xaxis": _bar_axis() | {"rangeslider": {"visible": False}},
        "yaxis": {"side": "right"},
        "height": 360,
        "shapes": [divide | {"x0": len(past) - 1, "x1": len(past) - 1}],
    }
    return {
        "data": [prices, *ranges, line(future, paths[0.5], "Median", BLUE, width=2)],
        "layout": layout | _HOVER,
    }


def past_chart(own: ForecastLosses, asset: Asset, timezone: str | None) -> Figure:
    """The latest forecasts at one step, each on the date that it was for."""
    origins, step = own.bar[-LATEST:], own.steps[0]
    moves = np.vstack([own.bounds[:, -LATEST:], own.median[:1, -LATEST:]]).T[:, None]
    prices = asset.prices(origins, moves)[:, 0].T * (asset.shares[origins] / asset.shares[-1])
    times = time_labels(asset.history.time[origins + step], timezone)
    *bounds, median = (rounded(row, 3) for row in prices)
    actual = rounded(asset.level[origins + step] / asset.shares[-1], 3)
    data = [
        *_ranges(times, *bounds),
        line(times, median, "Median", BLUE, width=1),
        line(times, actual, "Actual", INK),
    ]
    return {"data": data, "layout": {"xaxis": _bar_axis()} | _HOVER}


def returns_chart(own: ForecastLosses) -> Figure:
    rows = spaced(len(own), MOST_DOTS)
    predicted, actual = 100 * own.median[0, rows], 100 * own.outcome[rows]
    ends = rounded([actual.min(), actual.max()], 2)
    hover = {"hovertemplate": "actual %{x}%, predicted %{y}%<extra></extra>"}
    data = [
        dots(rounded(actual, 3), rounded(predicted, 2), "Forecasts", BLUE) | hover,
        line(ends, ends, "A perfect forecast", GREY, "dash", 1) | {"hoverinfo": "skip"},
    ]
    axes = {"xaxis": "Actual return", "yaxis": "Predicted return"}
    return {
        "data": data,
        "layout": {key: {"title": {"text": text}, "ticksuffix": "%"} for key, text in axes.items()},
    }


def phase_chart(asset: Asset, timezone: str | None) -> Figure | None:
    chance = Phases.of(asset).turbulent
    known = np.flatnonzero(np.isfinite(chance))
    if len(known) < 2:
        return None
    places = spaced(len(known), MOST_POINTS)
    bars, starts = known[places], np.append(0, places[:-1] + 1)
    # Each point stands for the bars since the one before, so that a short spell is not skipped.
    shares = np.add.reduceat(chance[known], starts) / (places + 1 - starts)
    times, level = time_labels(asset.history.time[bars], timezone), asset.level[bars] / asset.shares[-1]
    logs = bool(level.min() > 0 and level.max() > 8 * level.min())
    shade = line(times, rounded(shares, 1), "Chance of turbulence", "#e8a468", width=0)
    shade |= {"fill": "tozeroy", "fillcolor": "rgba(217, 101, 15, 0.22)"}
    prices = [float(f"{value:.4g}") for value in level] if logs else rounded(level, 3)
    price = line(times, prices, "Price, on a log scale" if logs else "Price", INK, width=1.3) | {
        "yaxis": "y2"
    }
    layout = {
        "xaxis": time_axis(asset.timescale.unit),
        "yaxis": {"side": "right", "range": [0, 1], "tickformat": ".0%", "showgrid": False, "dtick": 0.5},
        "yaxis2": {"overlaying": "y", "side": "left", "tickmode": "auto", "nticks": 6}
        | ({"type": "log", "minorloglabels": "complete"} if logs else {}),
    }
    return {"data": [shade, price], "layout": layout | _HOVER}


def time_labels(times: NDArray[np.datetime64], timezone: str | None) -> list[str]:
    """On the file's clock, no finer than they need be, and distinct even in the hour that autumn repeats."""
    wall = stamped(times, timezone).tz_localize(None).to_numpy() if timezone else times
    unit: Any = next(unit for unit in ("D", "m", "s", "us") if (wall == wall.astype(f"M8[{unit}]")).all())
    labels = [text.replace("T", " ") for text in np.datetime_as_string(wall, unit).tolist()]
    if len(set(labels)) < len(labels):
        return [
            text + " " * again
            for text, again in zip(labels, pd.Index(labels).duplicated().tolist(), strict=True)
        ]
    return labels


def time_axis(unit: str) -> dict[str, Any]:
    return _bar_axis() if unit == "intraday" else {"type": "date"}


def spaced(size: int, most: int) -> NDArray[np.int64]:
    """Evenly spread places, with the first and the last."""
    return np.linspace(0, size - 1, min(size, most)).round().astype(np.int64)


def _bar_axis() -> dict[str, Any]:
    """A place for each bar, and none for nights and weekends."""
    return {"type": "category", "nticks": 7, "tickangle": 0}


def _ranges(times: list[str], lowest: Any, low: Any, high: Any, highest: Any) -> list[Trace]:
    return [*band(times, lowest, highest, "95% range", 0.12), *band(times, low, high, "80% range", 0.24)]
