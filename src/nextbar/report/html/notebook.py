"""Results in a notebook: a few kilobytes of HTML and SVG, which need no script and no network."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nextbar.evaluate.verdict import Verdict
from nextbar.report.charts.theme import Figure
from nextbar.report.html.sheets import Sheet
from nextbar.report.html.shell import templates
from nextbar.report.terminal.columns import prices_as_text

_WIDTH, _TOP, _BOTTOM = 560, 28, 220  # of the plotting area


def render_cell(
    title: str, figure: Figure | None, sheet: Sheet, verdict: Verdict, notes: Sequence[str]
) -> str:
    values = {"title": title, "sheet": sheet, "verdict": verdict, "notes": notes}
    return templates().get_template("cell.html").render(sketch=_sketch(figure) if figure else None, **values)


def _sketch(figure: Figure) -> dict[str, Any] | None:
    """The lines and bands of a figure over time, in pixels."""
    traces = [trace for trace in figure["data"] if None not in trace["y"]]
    if not traces:
        return None
    places = {time: place for place, time in enumerate(dict.fromkeys(x for own in traces for x in own["x"]))}
    values = np.concatenate([trace["y"] for trace in traces])
    low, size = values.min(), np.ptp(values) or 1

    def height(value: float) -> int:
        return round(_BOTTOM - (value - low) / size * (_BOTTOM - _TOP))

    shapes = []
    before: list[str] = []
    for trace in traces:
        across = (_WIDTH * places[time] / max(len(places) - 1, 1) for time in trace["x"])
        points = [f"{x:.0f},{height(y)}" for x, y in zip(across, trace["y"], strict=True)]
        if "fill" in trace:
            shapes.append(
                {"points": points + before[::-1], "fill": trace["fillcolor"], "name": trace["name"]}
            )
        elif trace["line"]["width"]:
            shapes.append({"points": points, "stroke": trace["line"]["color"], "name": trace["name"]})
        before = points
    ticks, shares = (
        np.linspace(low, low + size, 4),
        "%" in figure["layout"].get("yaxis", {}).get("tickformat", ""),
    )
    labels = [f"{tick:+z.1%}" for tick in ticks] if shares else prices_as_text(list(ticks), size)
    first, *_, last = [*places, *list(places)[-1:]]
    return {
        "shapes": shapes,
        "ticks": zip(map(height, ticks), labels, strict=True),
        "ends": (first, last),
        "width": _WIDTH,
    }
