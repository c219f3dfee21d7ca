"""The targets other than the close, for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from rich.console import Group, RenderableType

from nextbar.evaluate.significance import SIGNIFICANCE
from nextbar.report.terminal.columns import Columns, number
from nextbar.report.terminal.text import plain

_MOST_SERIES = 10
# The title of each target's forecast, and the format of each column that is shown.
SHOWN = {
    "candle": (
        "Next candle, in % of the last close",
        dict.fromkeys(("open", "high", "low", "close"), "+z.2f"),
    ),
    "trend": (
        "Trend: flat is a change between the last two columns, in %",
        dict.fromkeys(("up", "flat", "down"), ".0%") | dict.fromkeys(("flat_from", "flat_to"), "+z.2f"),
    ),
    "segment": (
        "Next straight trend: slope in % a bar, duration in bars",
        {"slope": "+z.2f", "duration": ".0f"},
    ),
    "volatility": ("Volatility up to each step, in % a bar", {"volatility": "#.3g"}),
}


def target_lines(tables: Mapping[str, pd.DataFrame]) -> Group:
    lines: list[RenderableType] = []
    for name, table in tables.items():
        title, forms = SHOWN.get(name) or (name, dict.fromkeys(table.select_dtypes(float), ".3g"))
        series = table["series"].unique()
        shown = table[table["series"].isin(series[:_MOST_SERIES])]
        cells = {"Series": list(shown["series"]) if len(series) > 1 else []}
        cells["Step"] = list(map(str, shown.get("step", [])))
        for column, form in forms.items():
            cells[column.capitalize().replace("_", " ")] = [number(value, form) for value in shown[column]]
            if f"{column}_q0.1" in shown and len(forms) < 3:
                ends = shown[[f"{column}_q0.1", f"{column}_q0.9"]].to_numpy()
                cells[f"80% of {column}"] = [f"{low:{form}} to {high:{form}}" for low, high in ends]
        lines += [plain(title, "bold"), Columns(cells, "Series")]
        if len(series) > _MOST_SERIES:
            lines.append(plain(f"and {len(series) - _MOST_SERIES:,} more series in {name}.csv.", "dim"))
        lines.append("")
    return Group(*lines)


def target_score_lines(overall: Mapping[str, Sequence[Mapping[str, Any]]]) -> Group:
    """From the summary's entry for each target."""
    rows = [row for own in overall.values() for row in own if row["model"] == "nextbar"]
    if not rows:
        return Group()

    def column(name: str, form: str) -> list[str]:
        return ["" if row.get(name) is None else number(row[name], form) for row in rows]

    def finding(row: Mapping[str, Any]) -> str:
        p = row["vs_baseline_p"]
        return "cannot tell" if p is None else "yes" if p < SIGNIFICANCE else "no"

    cells = {
        "Target": [f"{row['target']} {row['part']}" for row in rows],
        "Baseline": [row["baseline"] for row in rows],
        "Score": [row["score"] for row in rows],
        "Ratio": column("vs_baseline", ".3f"),
        "Better?": list(map(finding, rows)),
        "In 80%": column("coverage_80", ".1%"),
        "Right": column("accuracy", ".1%"),
    }
    legend = "A number after a target is its step. A ratio below 1 beats the baseline; yes means by more than luck."
    if "trend" in overall:
        legend += " Trend can win by knowing when prices stay flat, with no skill at direction."
    table = Columns(cells, "Target", spare=("Score", "Right", "In 80%"))
    return Group(plain("Backtest of the other targets", "bold"), table, plain(legend, "dim"), "")
