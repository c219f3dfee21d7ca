"""A recipe's tables and plots, in the terminal and as one HTML page that needs no network."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Template
from rich import box
from rich.table import Column, Table

from nextbar.data.findings import format_times
from nextbar.report.text import plain

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ title }}</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #22272e; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem; overflow-wrap: anywhere } h2 { font-size: 1rem; margin: 1.6rem 0 .4rem }
p { margin: .3rem 0 } section { overflow-x: auto } figure { margin: 1.5rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .9rem; text-align: right; border-bottom: 1px solid #dde1e6 }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
</style>
<h1>{{ title }}</h1>
{% for sentence in sentences %}<p>{{ sentence }}</p>{% endfor %}
{% for heading, table in tables.items() %}<section><h2>{{ heading }}</h2><table>
<tr>{% for label in table.columns %}<th>{{ label }}</th>{% endfor %}</tr>
{% for row in cells(table) %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>{% endfor %}
</table></section>{% endfor %}
{% for chart in charts %}<figure>{{ chart | safe }}</figure>{% endfor %}
</html>
"""
_TOOLBAR = {"displaylogo": False, "responsive": True, "showSendToCloud": False}


def render_recipe(
    title: str, sentences: Sequence[str], tables: Mapping[str, pd.DataFrame], figures: Mapping[str, Any]
) -> str:
    charts = [
        figure.to_html(_TOOLBAR, full_html=False, include_plotlyjs=number == 0, div_id=f"chart-{number}")
        for number, figure in enumerate(figures.values())
    ]
    return Template(_PAGE, autoescape=True).render(
        title=title, sentences=sentences, tables=tables, charts=charts, cells=_cells
    )


def terminal_table(title: str, table: pd.DataFrame) -> Table:
    columns = (
        Column(plain(label), justify="right" if n else "left", overflow="fold")
        for n, label in enumerate(table)
    )
    shown = Table(*columns, title=plain(title, "bold"), title_justify="left", box=box.SIMPLE_HEAD)
    for row in _cells(table):
        shown.add_row(*map(plain, row))
    return shown


def _cells(table: pd.DataFrame) -> list[list[str]]:
    dates = {
        label: format_times(column.dt.tz_localize(None).to_numpy())
        for label, column in table.items()
        if column.dtype.kind == "M"
    }
    return [[_cell(value) for value in row] for row in table.assign(**dates).itertuples(index=False)]


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:,.5g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
