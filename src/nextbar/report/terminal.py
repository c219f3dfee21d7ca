"""Forecasts and scores as terminal tables."""

import math

import pandas as pd
from rich import box
from rich.table import Table

from nextbar.data.findings import format_times
from nextbar.report.text import plain


def forecast_lines(forecast: pd.DataFrame, steps: tuple[int, ...]) -> Table:
    several = forecast["series"].nunique() > 1
    shown = (
        forecast[forecast["step"] == forecast["step"].max()]
        if several
        else forecast[(forecast["step"] <= 5) | forecast["step"].isin(steps)]
    )
    table = Table("Series", "Date", "Step", "Median", "80% range", "95% range", box=box.SIMPLE_HEAD)
    dates = format_times(shown["time"].dt.tz_localize(None).to_numpy())
    for date, row in zip(dates, shown.to_dict("records"), strict=True):
        places = max(0, 4 - math.floor(math.log10(abs(row["base"]) or 1)))
        median, *ends = (f"{row[f'q{level}']:,.{places}f}" for level in (0.5, 0.1, 0.9, 0.025, 0.975))
        table.add_row(
            plain(row["series"]), date, str(row["step"]), median, " to ".join(ends[:2]), " to ".join(ends[2:])
        )
    return table


def score_lines(scores: pd.DataFrame) -> Table:
    table = Table("Step", "Model", "Pinball loss", "In 80% range", "In 95% range", box=box.SIMPLE_HEAD)
    for (step, model), own in scores.groupby(["step", "model"], sort=False) if len(scores) else []:
        means = own[["pinball", "coverage_80", "coverage_95"]].mean()
        table.add_row(
            str(step), model, f"{means.iloc[0]:.6f}", f"{means.iloc[1]:.1%}", f"{means.iloc[2]:.1%}"
        )
    return table
