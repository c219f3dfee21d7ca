"""Plain Plotly charts of lines and dots, in panels side by side. Every label is shown as text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from nextbar.report.charts.theme import TEMPLATE, Trace, label


class Panel(NamedTuple):
    traces: Sequence[Trace]
    x: str = ""
    y: str = ""
    title: str = ""


def chart(title: str, *panels: Panel, same_y: bool = False) -> Any:
    from plotly.subplots import make_subplots

    titles = [label(panel.title) for panel in panels]
    figure = make_subplots(cols=len(panels), subplot_titles=titles, shared_yaxes=same_y)
    for column, panel in enumerate(panels, 1):
        for trace in panel.traces:
            listed = column == 1 and trace.get("showlegend", True)
            legend_entry = {"legendgroup": trace["name"], "showlegend": listed}
            figure.add_scatter(**trace | legend_entry, row=1, col=column)
        figure.update_xaxes(title=label(panel.x), col=column)
        figure.update_yaxes(title=label(panel.y) if column == 1 else None, col=column)
    figure.update_annotations(font_size=13)
    # The legend goes above the panels' titles.
    legend = {"y": 1.1 if any(titles) else 1}
    figure.update_layout(title=label(title), template=TEMPLATE, height=400, showlegend=True, legend=legend)
    return figure
