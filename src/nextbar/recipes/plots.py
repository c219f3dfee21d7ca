"""The recipes' plots: those of the posts, and the same as changes in price, where skill would show."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from nextbar.data.history import stamped
from nextbar.recipes.examples import Series
from nextbar.recipes.scoring import Assessment
from nextbar.report.charts.recipe_charts import Panel, chart
from nextbar.report.charts.theme import BLUE, GREEN, GREY, INK, ORANGE, PALETTE, band, dots, line
from nextbar.support.arrays import Floats

_COLOURS = {"actual": INK, "recipe": ORANGE}
_LATEST = 200  # predictions in a close-up
_MOST_DOTS = 5000  # in one chart


def test_prices(assessment: Assessment, name: str) -> Any:
    test = _of(assessment.test, name)
    traces = [line(test["time"], test[key], key, colour) for key, colour in _COLOURS.items()]
    return chart(f"{name}: predicted and actual prices in the test", Panel(traces, y="Price"))


def test_changes(assessment: Assessment, name: str) -> Any:
    test = _of(assessment.test, name).tail(_LATEST)
    shown = {"actual": GREY, "recipe": ORANGE} | ({"nextbar": BLUE} if "nextbar" in test else {})
    traces = [line(test["time"], test[key] - test["no_change"], key, colour) for key, colour in shown.items()]
    title = f"{name}: the last {len(test)} predictions, as changes from the last price known"
    return chart(title, Panel(traces, y="Change in price"))


def test_scatter(assessment: Assessment, name: str) -> Any:
    test = _of(assessment.test, name).tail(_MOST_DOTS)

    def panel(title: str, table: pd.DataFrame) -> Panel:
        actual, predicted = table["actual"], table["recipe"]
        ends = [actual.min(), actual.max()]
        traces = [dots(actual, predicted, "recipe", ORANGE), line(ends, ends, "perfect", GREY, dash="dash")]
        return Panel(traces, "Actual", "Predicted", title)

    changes = test[["actual", "recipe"]].sub(test["no_change"], axis=0)
    panels = panel("Prices", test), panel("Changes from the last price known", changes)
    return chart(f"{name}: predicted against actual", *panels)


def forecast(
    assessment: Assessment, series: Series, groups: Mapping[str, Sequence[str]] | None = None
) -> Any:
    """A panel for each group of the forecast's columns."""
    ahead = _of(assessment.forecast, series.name)
    recent = slice(-max(36, 3 * len(ahead)), None)
    times, base = [ahead["origin"].iloc[0], *ahead["time"]], ahead["base"].iloc[0]
    past = stamped(series.time[recent], assessment.prices.timezone)
    shared = [line(past, series.level[recent] / series.shares[-1], "actual", INK)]
    if "nextbar" in ahead:
        low, high = ([base, *ahead[f"nextbar_q{level}"]] for level in (0.1, 0.9))
        shared += band(times, low, high, "nextbar, 80% range")
        shared.append(line(times, [base, *ahead["nextbar"]], "nextbar", BLUE))
    panels = []
    for title, columns in (groups or {"": ["recipe"]}).items():
        paths = [
            line(times, [base, *ahead[column]], f"run {n}" if groups else column, colour)
            for n, (column, colour) in enumerate(zip(columns, cycle(PALETTE)), 1)
        ]
        panels.append(Panel([*shared, *paths], y="Price", title=title))
    return chart(f"{series.name}: the forecast past the end of the data", *panels, same_y=True)


def fit(fitted: pd.DataFrame) -> Any:
    shown, colours = fitted.tail(_MOST_DOTS), {"actual": BLUE, "recipe": ORANGE}
    traces = [dots(shown["time"], shown[key], key, colour) for key, colour in colours.items()]
    title = "The last run's fit, one bar ahead, to prices that it was trained on"
    return chart(title, Panel(traces, y="Price"))


def replay(fitted: pd.DataFrame, recursive: Floats) -> Any:
    shown = fitted.head(len(recursive))
    traces = [
        line(shown["time"], shown["actual"], "actual", INK),
        dots(shown["time"], shown["recipe"], "fed the actual prices", ORANGE),
        line(shown["time"], recursive, "fed its own predictions", GREEN),
    ]
    return chart("A replay from the middle of the series", Panel(traces, y="Price"))


def losses(curves: Mapping[str, Floats], unit: str) -> Any:
    traces = [
        line(np.arange(1, len(curve) + 1), curve, name, colour)
        for (name, curve), colour in zip(curves.items(), cycle(PALETTE))
    ]
    figure = chart("Training loss", Panel(traces, unit, "Mean squared error"))
    return figure.update_yaxes(type="log", exponentformat="power")


def descent(paths: Mapping[str, Floats], answer: Mapping[str, float]) -> Any:
    """Each path has rows of epochs, slopes and intercepts."""
    last = max(path[0, -1] for path in paths.values())
    panels = []
    for row, key in enumerate(("slope", "intercept"), 1):
        traces = [line(path[0], path[row], name, PALETTE[n]) for n, (name, path) in enumerate(paths.items())]
        traces.append(line([0, last], [answer[key]] * 2, "Least squares", INK, dash="dash"))
        panels.append(Panel(traces, "Epoch", title=key.capitalize()))
    return chart("The path to the least-squares answer", *panels)


def lines_through(
    x: Floats, y: Floats, lines: Mapping[str, Mapping[str, float]], labels: Sequence[str]
) -> Any:
    spacing, ends = len(x) // _MOST_DOTS + 1, np.array([x.min(), x.max()])
    traces = [dots(x[::spacing], y[::spacing], "points", GREY)]
    for n, (name, fitted) in enumerate(lines.items()):
        colour, dash = (INK, "dash") if n == len(lines) - 1 else (PALETTE[n], "solid")
        traces.append(line(ends, fitted["intercept"] + fitted["slope"] * ends, name, colour, dash))
    return chart("The fitted lines", Panel(traces, *labels))


def _of(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table[table["series"] == name]
