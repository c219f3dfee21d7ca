"""A dated forecast."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from nextbar.api.backtesting import Backtest
from nextbar.data.prices import Prices
from nextbar.report.files import Writer, write_csv, write_files


@dataclass(frozen=True)
class Forecast:
    table: pd.DataFrame
    """A row per series and step: `origin`, `time`, `base` and the quantiles `q0.01` to `q0.99`."""
    prices: Prices = field(repr=False)
    evidence: Backtest = field(repr=False)
    """The backtest of the model that made it."""

    def plot(self, series: str | None = None) -> Any:
        """A Plotly fan chart after the recent prices of one series, by default the first."""
        from nextbar.report.charts import fan_chart

        return fan_chart(self.prices, self.table, series or self.table["series"].iloc[0])

    def save(self, folder: str | Path) -> None:
        """Write forecast.csv and the backtest's files."""
        own: dict[str, Writer] = {"forecast.csv": lambda path: write_csv(self.table, path)}
        write_files(Path(folder), own | self.evidence.writers(self.table))
