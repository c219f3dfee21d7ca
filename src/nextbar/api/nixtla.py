"""Forecasts in the wide table that utilsforecast evaluates and plots."""

import pandas as pd

_LEVELS = (20, 40, 60, 80, 90, 95, 98)
_KEYS = {"series": "unique_id", "time": "ds", "origin": "cutoff", "actual": "y"}


def wide_table(table: pd.DataFrame) -> pd.DataFrame:
    """From a row per model. Each model's rows are for the same forecasts, in the same order."""
    models = dict(list(table.groupby("model", sort=False)))
    first = next(iter(models.values()), table)
    columns = {new: first[old].array for old, new in _KEYS.items() if old in table}
    for model, own in models.items():
        columns[model] = own["q0.5"].array
        for level in _LEVELS:
            columns[f"{model}-lo-{level}"] = own[f"q{(100 - level) / 200}"].array
            columns[f"{model}-hi-{level}"] = own[f"q{(100 + level) / 200}"].array
    order = [key for key in ("unique_id", "cutoff", "ds") if key in columns]
    return pd.DataFrame(columns).sort_values(order, ignore_index=True)
