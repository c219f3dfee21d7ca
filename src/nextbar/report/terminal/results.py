"""The forecast, the scores and the verdict, for a terminal."""

from collections.abc import Sequence

import pandas as pd
from rich.console import Group, RenderableType

from nextbar.evaluate.scores import NO_CHANGE
from nextbar.evaluate.significance import SIGNIFICANCE
from nextbar.evaluate.verdict import NO, YES, Verdict
from nextbar.report.terminal.columns import Columns, Indented, number, prices_as_text
from nextbar.report.terminal.text import plain
from nextbar.support.phrases import count

_FIRST_STEPS = 5
_MOST_SERIES = 100
_MOST_STEPS = 4
_RIVALS = {"random_walk": "vs walk", "garch": "vs GARCH", NO_CHANGE: "vs no change"}


def forecast_lines(forecast: pd.DataFrame, steps: Sequence[int]) -> Group:
    """One series step by step, or many at the horizon."""
    horizon, several = int(forecast["step"].max()), forecast["series"].nunique() > 1
    shown = forecast[forecast["step"].isin([horizon] if several else [*range(_FIRST_STEPS + 1), *steps])]
    rest, shown = len(shown) - _MOST_SERIES, shown.sort_values(["series", "step"]).head(_MOST_SERIES)
    dates, origins = times_as_text(shown["time"]), times_as_text(shown["origin"])
    levels = shown[["base", "q0.5", "q0.1", "q0.9", "q0.025", "q0.975"]].to_numpy()
    spreads = levels[:, 3] - levels[:, 2]
    if several:
        rows = [prices_as_text(row, spread) for row, spread in zip(levels, spreads, strict=True)]
        keys = {"Series": list(shown["series"]), "Date": dates if len(set(dates)) > 1 else []}
        title = f"Forecast {count(horizon, 'bar')} ahead" + ("" if keys["Date"] else f", for {dates[0]}")
    else:
        texts = prices_as_text(levels.ravel(), spreads.min())
        rows = [texts[first : first + 6] for first in range(0, len(texts), 6)]
        keys = {"Date": dates, "Step": list(map(str, shown["step"]))}
        title = f"{shown['series'].iloc[0]}: forecast from {rows[0][0]} on {origins[0]}"
    last, median, *ends = zip(*rows, strict=True)
    cells = {
        "Last": last if several else [],
        "Median": median,
        "Change": [f"{row[1] / row[0] - 1:+z.2%}" if row[0] > 0 else "" for row in levels],
        "80% range": _ranges(*ends[:2]),
        "95% range": _ranges(*ends[2:]),
    }
    zone = f" ({forecast['time'].dt.tz})" if forecast["time"].dt.tz else ""
    table = Columns({**keys, **cells}, "Series", spare=("Change", "Step", "Last", "95% range"))
    more = [plain(f"and {rest:,} more series: --out DIR writes them all.", "dim")] if rest > 0 else []
    return Group(plain(title + zone, "bold"), table, *more, "")


def score_lines(overall: pd.DataFrame, title: str = "Backtest") -> Group:
    """From the overall table: each model beside the baselines, at a few steps."""
    if overall.empty:
        return Group()
    steps = overall["step"].unique()
    if len(steps) > _MOST_STEPS:
        overall = overall[overall["step"].isin(steps[[0, len(steps) // 2, -1]])]
    first, ranged = ~overall["step"].duplicated(), NO_CHANGE not in set(overall["model"])

    def column(name: str, form: str) -> list[str]:
        return [number(value, form) for value in overall[name]]

    def starred(name: str) -> list[str]:
        stars = ("*" if p < SIGNIFICANCE else " " for p in overall[f"{name}_p"])
        return [text and text + star for text, star in zip(column(name, ".3f"), stars, strict=True)]

    cells = {
        "Step": [str(step) if top else "" for step, top in zip(overall["step"], first, strict=True)],
        "Model": list(overall["model"]),
        "Loss": column("pinball" if ranged else "mae", "#.4g"),
        **{label: starred(f"vs_{name}") for name, label in _RIVALS.items() if f"vs_{name}" in overall},
        "In 80%": column("coverage_80", ".1%"),
        "In 95%": column("coverage_95", ".1%"),
        "Up/down": column("hit_rate", ".1%"),
        "R²": column("r2", "z.3f"),
        "Rank IC": column("rank_ic", "z.3f"),
    }
    tops = [row for row, top in enumerate(first) if top]
    legend = (
        f"Ratios are of the {'pinball loss' if ranged else 'mean absolute error'} of log returns: below 1 beats "
        "the baseline, and * means by more than luck. Up/down is how often the direction was right."
    )
    return Group(
        plain(f"{title}: scored on {count(int(overall['forecasts'].max()), 'past forecast')}", "bold"),
        Columns(cells, "Model", spare=("Loss", "R²", "Rank IC", "Up/down"), bold=tops),
        plain(legend, "dim"),
        "",
    )


def verdict_lines(verdict: Verdict) -> Group:
    lines: list[RenderableType] = []
    for own in verdict.answers:
        colour = {YES: "green", NO: "red"}.get(own.answer.split(",")[0], "yellow")
        lines.append(plain(own.question, "bold") + plain(f" {own.answer}.", colour))
        lines.append(Indented(own.reason))
    return Group(*lines)


def times_as_text(times: pd.Series) -> list[str]:
    """On their own clock, and no finer than they need be."""
    wall = times.dt.tz_localize(None)
    clock = " %H:%M:%S" if wall.dt.second.any() else " %H:%M" if (wall != wall.dt.normalize()).any() else ""
    return list(wall.dt.strftime(f"%Y-%m-%d{clock}"))


def _ranges(lows: Sequence[str], highs: Sequence[str]) -> list[str]:
    return [f"{low} to {high}" for low, high in zip(lows, highs, strict=True)]
