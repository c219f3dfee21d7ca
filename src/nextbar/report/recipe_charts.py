"""Plain Plotly charts of lines and dots, in panels side by side. Every label is shown as text."""

import html
from collections.abc import Sequence
from typing import Any, NamedTuple

INK, GREY, BLUE, ORANGE, GREEN = "#22272e", "#9aa3ad", "#0072b2", "#e66100", "#009e73"
PALETTE = (ORANGE, GREEN, "#cc79a7", "#7a5195", "#b8860b", "#56b4e9")

Trace = dict[str, Any]


class Panel(NamedTuple):
    traces: Sequence[Trace]
    x: str = ""
    y: str = ""
    title: str = ""


def line(x: Any, y: Any, name: str, colour: str, dash: str = "solid") -> Trace:
    return {
        "x": x,
        "y": y,
        "name": name,
        "mode": "lines",
        "line": {"color": colour, "width": 1.6, "dash": dash},
    }


def dots(x: Any, y: Any, name: str, colour: str) -> Trace:
    return {
        "x": x,
        "y": y,
        "name": name,
        "mode": "markers",
        "marker": {"color": colour, "size": 5, "opacity": 0.7},
    }


def band(x: list[Any], low: list[float], high: list[float], name: str) -> Trace:
    style = {"mode": "none", "fill": "toself", "fillcolor": "rgba(0, 114, 178, 0.15)", "hoverinfo": "skip"}
    return {"x": x + x[::-1], "y": low + high[::-1], "name": name, **style}


def chart(title: str, *panels: Panel, same_y: bool = False) -> Any:
    from plotly.subplots import make_subplots

    titles = [_text(panel.title) for panel in panels]
    figure = make_subplots(cols=len(panels), subplot_titles=titles, shared_yaxes=same_y)
    for column, panel in enumerate(panels, 1):
        for trace in panel.traces:
            name = _text(trace["name"])
            figure.add_scatter(
                **trace | {"name": name}, legendgroup=name, showlegend=column == 1, row=1, col=column
            )
        figure.update_xaxes(title=_text(panel.x), col=column)
        figure.update_yaxes(title=_text(panel.y) if column == 1 else None, col=column)
    figure.update_annotations(font_size=13)
    return figure.update_layout(
        title={"text": _text(title), "x": 0, "font_size": 16},
        template="plotly_white",
        height=400,
        margin={"l": 60, "r": 20, "t": 70, "b": 50},
        showlegend=True,
    )


def _text(label: str) -> str:
    """Plotly reads some HTML in labels, including links."""
    return html.escape(label, quote=False)
