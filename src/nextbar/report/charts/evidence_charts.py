"""Charts of the backtest over all the series."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from nextbar.evaluate.significance import SIGNIFICANCE
from nextbar.features.trailing import Floats
from nextbar.report.charts.price_charts import MOST_POINTS, spaced, time_axis, time_labels
from nextbar.report.charts.theme import BLUE, GREY, PALETTE, Figure, Trace, label, line, rounded
from nextbar.report.wording import input_name, model_name

_COLOURS = dict(zip(("random_walk", "garch", "linear", "ets", "theta"), PALETTE, strict=False))
_MAIN_RIVALS = ("random_walk", "garch")
_MOST_CURVES, _CURVE_POINTS = 6, 25


def advantage_chart(advantage: pd.DataFrame, unit: str, timezone: str | None) -> Figure:
    """From one step's rows of the advantage table."""
    data = []
    for name, own in advantage.groupby("baseline", sort=False):
        shown = own.iloc[spaced(len(own), MOST_POINTS)]
        times = time_labels(shown["origin"].to_numpy(), timezone)
        width = 2 if name in _MAIN_RIVALS else 1
        data.append(
            line(
                times, rounded(shown["advantage"], 3), model_name(name), _COLOURS.get(name, GREY), width=width
            )
        )
    saved = {"title": {"text": "Loss saved so far"}, "tickformat": ".1~%", "hoverformat": "+.2%"}
    return {"data": data, "layout": {"xaxis": time_axis(unit), "yaxis": saved, "hovermode": "x unified"}}


def calibration_chart(calibration: pd.DataFrame) -> Figure:
    """From one step's rows of the calibration table. The gap is drawn, since it is too small to see on a diagonal."""
    data: list[Trace] = []
    for name, own in calibration.groupby("model", sort=False):
        if name in ("nextbar", *_MAIN_RIVALS):
            gap = rounded(100 * (own["share"] - own["level"]), 2)
            trace = line(own["level"].tolist(), gap, model_name(name), _COLOURS.get(name, BLUE), width=1)
            data.append(
                trace | {"mode": "lines+markers", "line": {"color": BLUE, "width": 2}}
                if name == "nextbar"
                else trace
            )
    reach = max(5, 1.1 * max(abs(gap) for trace in data for gap in trace["y"]))
    layout = {
        "xaxis": {
            "title": {"text": "Share of outcomes promised below"},
            "tickformat": ".1~%",
            "zeroline": False,
        },
        "yaxis": {
            "title": {"text": "Found minus promised, points"},
            "range": [-reach, reach],
            "hoverformat": "+.1f",
        },
        "hovermode": "x unified",
    }
    return {"data": data, "layout": layout}


def inputs_chart(importance: pd.DataFrame) -> Figure:
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": rounded(importance["rise"]),
        "y": [label(input_name(group)) for group in importance["group"]],
        "error_x": {"array": rounded(importance["margin"]), "color": "#52606d", "thickness": 1, "width": 3},
        "marker": {"color": [BLUE if p < SIGNIFICANCE else "#c5cdd6" for p in importance["p"]]},
        "hovertemplate": "%{x:+.2%}<extra></extra>",
    }
    layout = {
        "xaxis": {"title": {"text": "Change in loss without it"}, "tickformat": ".2~%", "showgrid": True},
        "yaxis": {"type": "category", "autorange": "reversed", "dtick": 1, "ticklabelstandoff": 6},
        "height": max(300, 80 + 22 * len(importance)),
        "bargap": 0.4,
    }
    return {"data": [bars], "layout": layout}


def training_chart(training: Mapping[str, Floats]) -> Figure:
    dates, data = list(training), []
    shown = spaced(len(dates), _MOST_CURVES)
    for place, opacity in zip(shown, np.linspace(1, 0.25, len(shown))[::-1], strict=True):
        losses = training[dates[place]]
        # One batch's loss is mostly the luck of its draw, so neighbours are averaged.
        pieces = np.array_split(losses, min(max(len(losses) // 8, 4), _CURVE_POINTS, len(losses)))
        ends = np.cumsum([len(piece) for piece in pieces]).tolist()
        means = rounded([piece.mean() for piece in pieces], 3)
        data.append(line(ends, means, dates[place], f"rgba(21, 101, 168, {opacity:.2f})"))
    axes = {"xaxis": {"title": {"text": "Training step"}}, "yaxis": {"title": {"text": "Training loss"}}}
    return {"data": data, "layout": axes | {"showlegend": True}}
