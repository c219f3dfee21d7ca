"""A what-if beside the forecast, for a terminal."""

from collections.abc import Sequence

import pandas as pd
from rich.console import Group

from nextbar.report.columns import Columns, Indented, number, prices_as_text
from nextbar.report.text import plain

CAUTION = "This is what went with such a change in the past: association, not cause."
_MOST_ROWS = 100


def scenario_lines(
    forecast: pd.DataFrame, scenario: pd.DataFrame, changes: Sequence[str], steps: Sequence[int]
) -> Group:
    several = forecast["series"].nunique() > 1
    rows = forecast.index[forecast["step"].isin([forecast["step"].max()] if several else steps)][:_MOST_ROWS]
    plain_median, shifted = forecast.loc[rows, "q0.5"], scenario.loc[rows]
    texts = [
        prices_as_text([median, *own], own[2] - own[1])
        for median, own in zip(plain_median, shifted[["q0.5", "q0.1", "q0.9"]].to_numpy(), strict=True)
    ]
    cells = {
        "Series": list(shifted["series"]) if several else [],
        "Step": [str(step) for step in shifted["step"]],
        "Median": [row[0] for row in texts],
        "What if": [row[1] for row in texts],
        "Difference": [
            number(ratio - 1, "+z.2%") for ratio in shifted["q0.5"] / plain_median.where(plain_median > 0)
        ],
        "80% range": [f"{row[2]} to {row[3]}" for row in texts],
    }
    table = Columns(cells, "Series", spare=("Step", "80% range"))
    return Group(plain(f"What if {', '.join(changes)}?", "bold"), table, Indented(CAUTION), "")
