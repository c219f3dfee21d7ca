"""The page's tables, as text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nextbar.evaluate.significance import SIGNIFICANCE
from nextbar.report.charts.price_charts import time_labels
from nextbar.report.terminal.answers import chance_as_text
from nextbar.report.terminal.columns import number, prices_as_text
from nextbar.report.wording import model_name, span

_BETTER = "★"


@dataclass(frozen=True)
class Sheet:
    cells: Mapping[str, Sequence[str]]  # by heading; a column of blanks is left out
    words: int = 1  # how many leading columns are aligned as text
    strong: Sequence[int] = ()  # rows
    keys: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # what a column sorts by

    @property
    def headings(self) -> list[str]:
        return [heading for heading, cells in self.cells.items() if any(cells)]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(self.cells[heading] for heading in self.headings), strict=True))


def forecast_sheet(rows: pd.DataFrame, unit: str) -> Sheet:
    """Of one series, at a few steps."""
    levels = np.column_stack([rows[name] for name in ("base", "q0.5", "q0.1", "q0.9", "q0.025", "q0.975")])
    texts = prices_as_text(list(levels.flat), (levels[:, 3] - levels[:, 2]).min())
    cells = {
        "Ahead": [span(step, unit) for step in rows["step"]],
        "Date": dates(rows["time"]),
        "Last": texts[::6],
        "Median": texts[1::6],
        "Change": _formatted(_change(levels[:, 1], levels[:, 0]), "+z.2%"),
        "80% range": _between(texts[2::6], texts[3::6]),
        "95% range": _between(texts[4::6], texts[5::6]),
    }
    return Sheet(cells, words=2)


def risk_sheet(rows: pd.DataFrame, unit: str) -> Sheet:
    losses = {
        "var_95": "Value at risk, 95%",
        "var_99": "Value at risk, 99%",
        "es_97.5": "Expected shortfall, 97.5%",
    }
    cells = {"Ahead": [span(step, unit) for step in rows["step"]]}
    if rows["base"].iloc[0] > 0:
        cells |= {heading: _formatted(rows[name], "z.2%") for name, heading in losses.items()}
    for name in rows:
        if name.startswith("above_"):
            cells[f"Chance above {name.removeprefix('above_')}"] = list(map(chance_as_text, rows[name]))
    return Sheet(cells if len(cells) > 1 else {})


def scenario_sheet(rows: pd.DataFrame, shifted: pd.DataFrame, unit: str) -> Sheet:
    plain, changed = forecast_sheet(rows, unit).cells, forecast_sheet(shifted, unit).cells
    cells = {
        "Ahead": plain["Ahead"],
        "Median as things are": plain["Median"],
        "Median with the change": changed["Median"],
        "Difference": _formatted(_change(shifted["q0.5"], rows["q0.5"]), "+z.2%"),
        "80% range with the change": changed["80% range"],
    }
    return Sheet(cells)


def score_sheet(scores: pd.DataFrame, keys: Mapping[str, Sequence[str]], full: bool = False) -> Sheet:
    """From rows of the overall table or of the scores, which `keys` name."""
    cells = {
        **keys,
        "Forecasts": [] if full else _formatted(scores["forecasts"], ","),
        "Loss": _formatted(scores["pinball"], "#.4g") if full else [],
        "Against random walk": _ratios(scores, "vs_random_walk"),
        "Against GARCH": _ratios(scores, "vs_garch"),
        "In 80% range": _formatted(scores["coverage_80"], ".1%"),
        "In 95% range": _formatted(scores["coverage_95"], ".1%"),
        "Direction right": _formatted(scores["hit_rate"], ".1%"),
        "Usual direction": _formatted(scores["base_rate"], ".1%"),
    }
    return Sheet(cells, words=len(keys), strong=[0] if full else [])


def model_sheet(overall: pd.DataFrame) -> Sheet:
    """Every model at one step."""
    return score_sheet(overall, {"Model": list(map(model_name, overall["model"]))}, full=True)


def target_score_sheet(scores: pd.DataFrame, unit: str) -> Sheet:
    rows = scores[scores["model"] == "nextbar"]
    parts = [f"{span(int(part), unit)} ahead" if str(part).isdigit() else part for part in rows["part"]]
    cells = {
        "Target": [f"{name.capitalize()}, {part}" for name, part in zip(rows["target"], parts, strict=True)],
        "Against baseline": _ratios(rows, "vs_baseline"),
        "In 80% range": _formatted(rows.get("coverage_80", []), ".1%"),
        "Called right": _formatted(rows.get("accuracy", []), ".1%"),
        "Forecasts": _formatted(rows["forecasts"], ","),
        "Baseline": list(map(model_name, rows["baseline"])),
    }
    return Sheet(cells)


def overview_sheet(names: Sequence[str], ahead: pd.DataFrame | None, scores: pd.DataFrame | None) -> Sheet:
    """A row per series, from one row of each table for each."""
    cells: dict[str, Sequence[str]] = {"Series": names}
    keys: dict[str, Sequence[Any]] = {}

    def add(heading: str, values: Any, texts: Sequence[str]) -> None:
        cells[heading], keys[heading] = texts, _formatted(values, ".6g")

    if ahead is not None:
        rows = ahead.set_index("series").loc[list(names)]
        texts = [prices_as_text(pair) for pair in rows[["base", "q0.5"]].to_numpy()]
        change, low, high = (_change(rows[name], rows["base"]) for name in ("q0.5", "q0.1", "q0.9"))
        if rows["origin"].nunique() > 1:
            cells["As of"] = [text.strip() for text in dates(rows["origin"])]
        add("Last", rows["base"], [last for last, _ in texts])
        add("Median", rows["q0.5"], [median for _, median in texts])
        add("Change", change, _formatted(change, "+z.2%"))
        add("80% range", high - low, _between(_formatted(low, "+z.1%"), _formatted(high, "+z.1%")))
    if scores is not None:
        rows = scores.set_index("series").reindex(names)
        add("Against random walk", rows["vs_random_walk"], _ratios(rows, "vs_random_walk"))
        add("Against GARCH", rows["vs_garch"], _ratios(rows, "vs_garch"))
        add("In 80% range", rows["coverage_80"], _formatted(rows["coverage_80"], ".1%"))
    return Sheet(cells, keys=keys)


def dates(times: pd.Series) -> list[str]:
    return time_labels(times.to_numpy("datetime64[us]"), times.array.tz)


def _formatted(values: Any, form: str) -> list[str]:
    return [number(value, form) for value in values]


def _ratios(scores: pd.DataFrame, name: str) -> list[str]:
    texts = zip(_formatted(scores[name], ".3f"), scores[f"{name}_p"], strict=True)
    return [f"{_BETTER} {text}" if p < SIGNIFICANCE and float(text or 2) <= 1 else text for text, p in texts]


def _change(after: Any, before: Any) -> Any:
    return np.asarray(after) / np.where(before > 0, before, np.nan) - 1


def _between(lows: Sequence[str], highs: Sequence[str]) -> list[str]:
    return [low and f"{low} to {high}" for low, high in zip(lows, highs, strict=True)]
