"""Scores by series, model and step."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from nextbar.evaluate.ledger import Ledger
from nextbar.settings import LEVELS

RANGES = {80: (0.1, 0.9), 95: (0.025, 0.975)}


def score_table(ledgers: Mapping[str, Ledger]) -> pd.DataFrame:
    rows = []
    for name, ledger in ledgers.items():
        for column, step in enumerate(ledger.steps):
            settled = ~np.isnan(ledger.outcome[:, column])
            if not settled.any():
                continue
            pinball, rank = (
                ledger.pinball[settled, column].mean(axis=0, dtype=float),
                ledger.rank[settled, column],
            )
            for m, model in enumerate(ledger.models):
                row = {
                    "series": name,
                    "model": model,
                    "step": step,
                    "forecasts": settled.sum(),
                    "pinball": pinball[m],
                }
                for size, (low, high) in RANGES.items():
                    row[f"coverage_{size}"] = np.mean(
                        (rank[:, m] > LEVELS.index(low)) & (rank[:, m] <= LEVELS.index(high))
                    )
                rows.append(row)
    return pd.DataFrame(rows)
