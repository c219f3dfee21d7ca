"""The recipes' plots: the posts' own, and those that show what these hide."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nextbar.data.history import stamped
from nextbar.features.trailing import Floats
from nextbar.recipes.examples import Series
from nextbar.recipes.scoring import Assessment
from nextbar.report.charts.recipe_charts import Panel, chart
from nextbar.report.charts.theme import BLUE, GREEN, GREY, INK, ORANGE, PALETTE, band, dots, line

_LATEST = 200  # predictions in a close-up
_MOST_DOTS = 5000


def test_prices(assessment: Assessment, name: str) -> Any:
    test = _of(assessment.test, name)
    traces = [
        line(test["time"], test["actual"], "actual", INK),
        line(test["time"], test["recipe"], "recipe", ORANGE),
    ]
    return chart(f"{name}: predicted and actual prices in the test", Panel(traces, y="Price"))


def test_changes(assessment: Assessment, name: str) -> Any:
    test = _of(assessment.test, name).tail(_LATEST)
    shown = {"actual": GREY, "recipe": ORANGE} | ({"nextbar": BLUE} if "nextbar" in test else {})
    traces = [line(test["time"], test[key] - test["no_change"], key, colour) for key, colour in shown.items()]
    title = f"{name}: the last {len(test)} predictions, as changes from the last price known"
    return chart(title, Panel(traces, y="Change in price"))


def test_scatter(assessment: Assessment, name: str) -> Any:
    test = _of(assessment.test, name).tail(_MOST_DOTS)

    def panel(title: str, actual: pd.Series, predicted: pd.Series) -> Panel:
        ends = [actual.min(), actual.max()]
        traces = [dots(actual, predicted, "recipe", ORANGE), line(ends, ends, "perfect", GREY, dash="dash")]
        return Panel(traces, "Actual", "Predicted", title)

    return chart(
        f"{name}: predicted against actual",
        panel("Prices", test["actual"], test["recipe"]),
        panel(
            "Changes from the last price known",
            *(test[key] - test["no_change"] for key in ("actual", "recipe")),
        ),
    )


def forecast(
    assessment: Assessment,
    series: Series,
    zone: str | None,
    groups: Mapping[str, Sequence[str]] | None = None,
) -> Any:
    """A panel for each group of the forecast's columns."""
    ahead = _of(assessment.forecast, series.name)
    recent = slice(-max(36, 3 * len(ahead)), None)
    times, base = [ahead["origin"].iloc[0], *ahead["time"]], ahead["base"].iloc[0]
    shared = [
        line(stamped(series.time[recent], zone), series.level[recent] / series.shares[-1], "actual", INK)
    ]
    if "nextbar" in ahead:
        low, high = ([base, *ahead[f"nextbar_q{level}"]] for level in (0.1, 0.9))
        shared += [
            *band(times, low, high, "nextbar, 80% range"),
            line(times, [base, *ahead["nextbar"]], "nextbar", BLUE),
        ]
    panels = []
    for title, columns in (groups or {"": ["recipe"]}).items():
        paths = [
            line(
                times, [base, *ahead[column]], f"run {n + 1}" if groups else column, PALETTE[n % len(PALETTE)]
            )
            for n, column in enumerate(columns)
        ]
        panels.append(Panel([*shared, *paths], y="Price", title=title))
    return chart(f"{series.name}: the forecast past the end of the data", *panels, same_y=True)


def fit(fitted: pd.DataFrame) -> Any:
    fitted = fitted.tail(_MOST_DOTS)
    traces = [
        dots(fitted["time"], fitted[key], key, colour)
        for key, colour in (("actual", BLUE), ("recipe", ORANGE))
    ]
    return chart(
        "The last run's fit, one bar ahead, to prices that it was trained on", Panel(traces, y="Price")
    )


def replay(fitted: pd.DataFrame, unaided: Floats) -> Any:
    shown = fitted.head(len(unaided))
    traces = [
        line(shown["time"], shown["actual"], "actual", INK),
        dots(shown["time"], shown["recipe"], "fed the actual prices", ORANGE),
        line(shown["time"], unaided, "fed its own predictions", GREEN),
    ]
    return chart("A replay from the middle of the series", Panel(traces, y="Price"))


def losses(curves: Mapping[str, Floats], unit: str) -> Any:
    traces = [
        line(np.arange(1, len(curve) + 1), curve, name, PALETTE[n % len(PALETTE)])
        for n, (name, curve) in enumerate(curves.items())
    ]
    return chart("Training loss", Panel(traces, unit, "Mean squared error")).update_yaxes(
        type="log", exponentformat="power"
    )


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
    for n, (name, own) in enumerate(lines.items()):
        colour, dash = (INK, "dash") if n == len(lines) - 1 else (PALETTE[n], "solid")
        traces.append(line(ends, own["intercept"] + own["slope"] * ends, name, colour, dash))
    return chart("The fitted lines", Panel(traces, *labels))


def _of(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table[table["series"] == name]
