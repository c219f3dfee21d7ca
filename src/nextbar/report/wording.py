"""Names and sentences for readers who have not seen the code."""

import numpy as np
import pandas as pd

from nextbar.evaluate.importance import Importance
from nextbar.evaluate.significance import SIGNIFICANCE
from nextbar.support.phrases import count, some
from nextbar.targets.losses import ForecastLosses

_MODELS = {
    "nextbar": "nextbar",
    "network": "Networks alone",
    "random_walk": "Random walk",
    "garch": "GARCH",
    "linear": "Linear",
    "ets": "ETS",
    "theta": "Theta",
    "har": "HAR",
    "frequencies": "Past frequencies",
}
_INPUTS = {
    "returns": "Recent returns",
    "volatility": "Recent volatility",
    "ranges": "High-low ranges",
    "candle": "Candle shape",
    "earnings": "Earnings rhythm",
    "market": "Market average",
    "zscores": "Distance from averages",
    "delivery": "Delivered volume",
    "phases": "Market phase",
}
_PERIODS = {"weekly": "week", "monthly": "month", "quarterly": "quarter", "yearly": "year"}


def model_name(name: str) -> str:
    return _MODELS.get(name, name.replace("_", " ").capitalize())


def input_name(group: str) -> str:
    """A group that the user added is named by its kind, a space, and the user's own name."""
    return _INPUTS.get(group) or group.partition(" ")[2] or group.capitalize()


def span(step: int, unit: str) -> str:
    return count(step, _PERIODS.get(unit, "bar"))


def returns_sentence(own: ForecastLosses) -> str:
    predicted, actual = own.median[0], own.outcome
    if len(own) < 3 or not np.ptp(predicted) or not np.ptp(actual):
        return ""
    correlation = pd.DataFrame(np.column_stack([predicted, actual])).corr("spearman").iloc[0, 1]
    return f"Over {count(len(own), 'forecast')}, the rank correlation of the two is {correlation:z.2f}."


def importance_sentence(importance: Importance) -> str:
    table = importance.table
    if table["p"].isna().all():
        return "There are too few forecasts to tell these differences from noise."
    clear = table[table["p"] < SIGNIFICANCE]
    if clear.empty:
        return "No group mattered by itself: every difference is within noise."

    def named(rows: pd.DataFrame) -> str:
        return some([input_name(group) for group in rows["group"]], most=8)

    findings = {"Clearly helped": clear[clear["rise"] > 0], "Clearly hurt": clear[clear["rise"] < 0]}
    sentences = [f"{finding}: {named(rows)}." for finding, rows in findings.items() if len(rows)]
    return " ".join(sentences + ["The other differences are within noise."] * (len(clear) < len(table)))
