"""A recipe's tables and plots, in the terminal and as one HTML page that needs no network."""

import html
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from rich import box
from rich.table import Column, Table

from nextbar.report.html.sheets import Sheet
from nextbar.report.html.shell import render
from nextbar.report.terminal.text import plain
from nextbar.support.phrases import format_times


def render_recipe(
    title: str, sentences: Sequence[str], tables: Mapping[str, pd.DataFrame], figures: Mapping[str, Any]
) -> str:
    views = {name: json.loads(figure.to_json()) for name, figure in figures.items()}
    # As a heading a title can wrap, which on a phone it must.
    headings = {name: html.unescape(view["layout"].pop("title")["text"]) for name, view in views.items()}
    sheets = {
        heading: Sheet(dict(zip(map(str, table), zip(*_cells(table), strict=True), strict=False)))
        for heading, table in tables.items()
    }
    return render(
        "recipe.html", {"shared": views}, title=title, sentences=sentences, sheets=sheets, headings=headings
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
