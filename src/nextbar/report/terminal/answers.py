"""What is asked of a forecast beyond its ranges, for a terminal: risk, phases and what-ifs."""

from collections.abc import Sequence

import pandas as pd
from rich.console import Group

from nextbar.report.terminal.columns import Columns, Indented, number, prices_as_text
from nextbar.report.terminal.text import plain

CAUTION = (
    "This is what went with such a change in the past: association, not cause. "
    "It rests on few episodes, and pooling more series steadies it."
)
_MOST_ROWS, _WATCH_LIST = 100, 20


def scenario_lines(
    forecast: pd.DataFrame, scenario: pd.DataFrame, changes: Sequence[str], steps: Sequence[int]
) -> Group:
    several, rows = _rows_to_show(forecast, steps)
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


def risk_lines(risk: pd.DataFrame, steps: Sequence[int]) -> Group:
    """For many series, only where a level was asked about: the terminal already has their ranges."""
    (several, rows), levels = _rows_to_show(risk, steps), [name for name in risk if name.startswith("above_")]
    shown = risk.loc[rows]
    if (several and not levels and len(shown) > _WATCH_LIST) or ((shown["base"] <= 0).all() and not levels):
        return Group()
    losses = {"var_95": "VaR 95%", "var_99": "VaR 99%", "es_97.5": "Shortfall 97.5%"}
    cells = {
        "Series": list(shown["series"]) if several else [],
        "Step": [str(step) for step in shown["step"]],
        **{heading: [number(loss, "z.2%") for loss in shown[name]] for name, heading in losses.items()},
        **{
            f"Above {name.removeprefix('above_')}": [chance_as_text(chance) for chance in shown[name]]
            for name in levels
        },
    }
    table = Columns(cells, "Series", spare=list(losses.values())[::-1])
    return Group(plain("Risk of a holding, as a loss from the last close", "bold"), table, "")


def phase_lines(phases: pd.DataFrame) -> Group:
    """From each series' latest phase."""
    if len(phases) == 1:
        name, chance = phases["phase"].iloc[0], phases["turbulent"].iloc[0]
        text = f"{name} ({chance_as_text(max(chance, 1 - chance))} likely)"
    else:
        text = ", ".join(f"{number} series {name}" for name, number in phases["phase"].value_counts().items())
    return Group(plain("Market phase: ", "bold") + plain(text), "") if len(phases) else Group()


def chance_as_text(chance: float) -> str:
    """The quantiles end at one in a hundred, so no finer claim is made."""
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"


def _rows_to_show(table: pd.DataFrame, steps: Sequence[int]) -> tuple[bool, pd.Index]:
    several = table["series"].nunique() > 1
    return several, table.index[table["step"].isin([table["step"].max()] if several else steps)][:_MOST_ROWS]
