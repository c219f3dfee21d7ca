"""A dated forecast."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nextbar.api.backtesting import Backtest, versions
from nextbar.api.inputs import WITH, amounts
from nextbar.api.phases import latest_phases
from nextbar.data.prices import Prices
from nextbar.evaluate.risk import risk_table
from nextbar.features.drivers import Covariate
from nextbar.features.panel import Panel
from nextbar.models.targets import chosen_targets
from nextbar.pipeline.saving import FittedModel
from nextbar.pipeline.tables import forecast_table
from nextbar.pipeline.targets import live_table
from nextbar.report.files import Writer, write_csv, write_files


class Forecast:
    def __init__(
        self,
        model: FittedModel,
        prices: Prices,
        panel: Panel,
        covariates: Mapping[str, Covariate],
        evidence: Backtest | None,
    ) -> None:
        self.model, self.prices, self.panel, self._covariates = model, prices, panel, covariates
        self.evidence = evidence
        """The backtest of the model that made it, unless that was loaded from a file."""
        self.block = model.live.forecast(panel)
        self.table = forecast_table(self.block, prices, model.facts["horizon"])
        """A row per series and step: `origin`, `time`, `base` and the quantiles `q0.01` to `q0.99`."""
        self.targets = {
            target.name: live_table(target, model.live.fitted, self.block.origins, prices)
            for target in chosen_targets(model.settings, panel)
        }
        """The table of each target other than the close."""

    def risk(self, above: float | Sequence[float] = ()) -> pd.DataFrame:
        """By series and step: value at risk and expected shortfall, and the chance of closing above each price."""
        return risk_table(self.block, self.table, np.atleast_1d(above).tolist())

    @cached_property
    def phases(self) -> pd.DataFrame:
        """Each series' market `phase` at its last bar, and the probability of `turbulent`."""
        return latest_phases((asset for asset, _, _ in self.block.by_series()), self.prices.timezone)

    def what_if(self, *changes: str) -> pd.DataFrame:
        """The table again, had covariates just changed: `"RATE=+1"` adds one, and `"CPI=+5%"` five per cent.

        It shows what went with such changes in the past. That is association, not cause.
        """
        shifts = {
            name: shift
            for text in changes
            for name, shift in amounts(text, self._covariates, "--what-if").items()
        }
        shifted = {WITH + name: self._covariates[name].group(shift) for name, shift in shifts.items()}
        block = self.model.live.forecast(replace(self.panel, groups={**self.panel.groups, **shifted}))
        return forecast_table(block, self.prices, self.model.facts["horizon"])

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        if self.evidence:
            return self.evidence.summary
        own = {"series": list(self.block.origins), "notes": self.prices.notes, "versions": versions()}
        return self.model.facts["evidence"] | own | {"settings": self.model.settings.described()}

    def plot(self, series: str | None = None) -> Any:
        """A Plotly fan chart after the recent prices of one series, by default the first."""
        from nextbar.report.charts import fan_chart

        return fan_chart(self.prices, self.table, series or self.table["series"].iloc[0])

    def save(self, folder: str | Path, **more: pd.DataFrame) -> None:
        """Write forecast.csv, summary.json, the backtest's files, and a CSV file for each table in `more`."""
        own: dict[str, Writer] = {
            **{
                f"{name}.csv": partial(write_csv, table)
                for name, table in {
                    "forecast": self.table,
                    "risk": self.risk(),
                    "phases": self.phases,
                    **self.targets,
                    **more,
                }.items()
            },
            "summary.json": lambda path: path.write_text(json.dumps(self.summary, indent=2) + "\n"),
        }
        write_files(Path(folder), (self.evidence.writers(self.table) if self.evidence else {}) | own)
