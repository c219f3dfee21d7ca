"""The forecasts of the targets other than the close, as tables for the page."""

from collections.abc import Mapping

import pandas as pd

from nextbar.report.html.sheets import Sheet
from nextbar.report.terminal.columns import number
from nextbar.report.terminal.other_targets import SHOWN
from nextbar.report.wording import span


def target_sheets(tables: Mapping[str, pd.DataFrame], series: str, unit: str) -> dict[str, Sheet]:
    """By title."""
    found = {}
    for name, table in tables.items():
        title, forms = SHOWN[name]
        rows = table[table["series"] == series]
        if "step" in rows:
            cells = {"Ahead": [span(step, unit) for step in rows["step"]]}
            for column, form in forms.items():
                cells[column.capitalize().replace("_", " ")] = [number(value, form) for value in rows[column]]
                cells["80% range"] = _ranges(rows, column, form)
        else:
            cells = {
                "Part": [column.capitalize().replace("_", " ") for column in forms],
                "Forecast": [number(rows[column].iloc[0], form) for column, form in forms.items()],
                "80% range": [_ranges(rows, column, form)[0] for column, form in forms.items()],
            }
        found[title] = Sheet(cells)
    return found


def _ranges(rows: pd.DataFrame, column: str, form: str) -> list[str]:
    if f"{column}_q0.1" not in rows:
        return [""] * len(rows)
    ends = zip(rows[f"{column}_q0.1"], rows[f"{column}_q0.9"], strict=True)
    return [f"{low:{form}} to {high:{form}}" for low, high in ends]
