"""A scorecard's outcomes and a strategy's results, for a terminal."""

from typing import Any

import pandas as pd
from rich.console import Group

from nextbar.evaluate.verdict import Answer, Verdict
from nextbar.report.terminal.columns import Columns, number, prices_as_text
from nextbar.report.terminal.results import times_as_text, verdict_lines
from nextbar.report.terminal.text import plain
from nextbar.support.phrases import count
from nextbar.targets.losses import RANGES

_LATEST = 12
_MEASURES = {
    "Total return": ("total_return", "+z,.1%"),
    "Return a year": ("annual_return", "+z,.1%"),
    "Volatility a year": ("volatility", ".1%"),
    "Worst drawdown": ("max_drawdown", "z.1%"),
    "Turnover a year": ("turnover", ",.1f"),
    "Mean exposure": ("exposure", ".0%"),
    "Sharpe before costs": ("sharpe_before_costs", "z.2f"),
    "Sharpe": ("sharpe", "z.2f"),
}


def outcome_lines(outcomes: pd.DataFrame) -> Group:
    """The latest forecasts one by one, for when there are too few to average."""
    if outcomes.empty:
        return Group()
    shown = outcomes.sort_values("time", kind="stable").tail(_LATEST)
    ranged = shown["q0.1"].notna().all()
    values = shown[["actual", "q0.5", *(["q0.1", "q0.9"] if ranged else [])]].to_numpy()
    rows = [prices_as_text(row, row[-1] - row[-2] if ranged else 0) for row in values]
    within = {
        size: shown["actual"].between(shown[f"q{low}"], shown[f"q{high}"])
        for size, (low, high) in RANGES.items()
    }
    landed = ["in 80%" if a else "in 95%" if b else "outside" for a, b in zip(*within.values(), strict=True)]
    cells = {
        "Series": list(shown["series"]) if outcomes["series"].nunique() > 1 else [],
        "Date": times_as_text(shown["time"]),
        "Step": list(map(str, shown["step"])),
        "Forecast": [row[1] for row in rows],
        "80% range": [" to ".join(row[2:]) for row in rows],
        "Actual": [row[0] for row in rows],
        "Landed": landed if ranged else [],
    }
    latest = f"the latest {len(shown)} of " if len(shown) < len(outcomes) else ""
    title = f"{shown['judged'].iloc[0]}: {latest}{count(len(outcomes), 'outcome')}"
    return Group(plain(title, "bold"), Columns(cells, "Series", spare=("Step", "80% range")), "")


def trade_lines(
    performance: pd.DataFrame, times: pd.Series, settings: dict[str, Any], answer: Answer
) -> Group:
    first, last = times_as_text(times.iloc[[0, -1]])
    cells = {"": [*_MEASURES, "  95% interval"]}
    for row in performance.to_dict("records"):
        interval = " to ".join(
            filter(None, (number(row[f"sharpe_{end}"], "z.2f") for end in ("low", "high")))
        )
        heading = row["strategy"].replace("_", "-").capitalize()
        cells[heading] = [*(number(row[name], form) for name, form in _MEASURES.values()), interval]
    fill = "open, or its close where there is none" if settings["fill"] == "open" else "close"
    terms = (
        f"Filled at the next bar's {fill}, at a cost of {settings['cost']:g} basis points a trade. "
        "Cash earns nothing, and borrowing is free."
    )
    title = f"Trading on {settings['model']}, {count(settings['step'], 'bar')} ahead, from {first} to {last}"
    return Group(
        plain(title, "bold"), Columns(cells, ""), plain(terms, "dim"), "", verdict_lines(Verdict((answer,)))
    )
