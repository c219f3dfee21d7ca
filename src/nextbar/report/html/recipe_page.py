"""A recipe's tables and plots, as one HTML page that needs no network."""

import html
import json
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from nextbar.report.html.rendering import render
from nextbar.report.table_cells import frame_cells


def render_recipe(
    title: str, sentences: Sequence[str], tables: Mapping[str, pd.DataFrame], figures: Mapping[str, Any]
) -> str:
    views = {name: json.loads(figure.to_json()) for name, figure in figures.items()}
    # As a heading a title can wrap, which on a phone it must.
    headings = {name: html.unescape(view["layout"].pop("title")["text"]) for name, view in views.items()}
    cells = {heading: frame_cells(table) for heading, table in tables.items()}
    values = {"title": title, "sentences": sentences, "tables": cells, "headings": headings}
    return render("recipe.html", {"shared": views}, **values)
