"""A dated forecast."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nextbar.api.backtesting import Backtest, versions
from nextbar.api.inputs import WITH, amounts
from nextbar.api.nixtla import wide_table
from nextbar.api.phases import latest_phases
from nextbar.data.parse.sources import input_files
from nextbar.data.prices import Prices
from nextbar.features.drivers import Covariate
from nextbar.features.panel import Panel
from nextbar.models.targets import chosen_targets
from nextbar.pipeline.saving import FittedModel
from nextbar.pipeline.tables import forecast_table
from nextbar.pipeline.targets import live_table
from nextbar.risk.measures import risk_table
from nextbar.support.ownership import REPORT
from nextbar.support.phrases import count, some
from nextbar.support.serialise import write_csv, write_json
from nextbar.support.writing import Writer, write_file, write_folder


class Forecast:
    """Quantiles of each series' coming prices, from its last bar. `Forecaster.predict` makes one."""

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
        table = forecast_table(block, self.prices, self.model.facts["horizon"])
        table.attrs["changes"] = [  # for headings
            f"{name}={text.rpartition('=')[2]}"
            for text in changes
            for name in amounts(text, self._covariates, "--what-if")
        ]
        return table

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        if self.evidence:
            return self.evidence.summary
        own = {"series": list(self.block.origins), "notes": self.prices.notes, "versions": versions()}
        return self.model.facts["evidence"] | own | {"settings": self.model.settings.described()}

    def __repr__(self) -> str:
        columns = ["series", "time", "base", "q0.1", "q0.5", "q0.9"]
        horizon, series = self.model.facts["horizon"], sorted(self.block.origins)
        rows = self.table.loc[self.table["step"] == horizon, columns].to_string(index=False, max_rows=10)
        return f"<Forecast of {some(series)}: {count(horizon, 'bar')} ahead>\n{rows}"

    def _repr_html_(self) -> str:
        from nextbar.api.notebook import forecast_cell

        return forecast_cell(self)

    def to_utilsforecast(self) -> pd.DataFrame:
        """`unique_id, ds, cutoff`, the median as `nextbar`, and ranges such as `nextbar-lo-80`."""
        return wide_table(self.table.assign(model="nextbar"))

    def plot(self, series: str | None = None) -> Any:
        """A Plotly fan chart after the recent prices of one series, by default the first by name."""
        from nextbar.api.reporting import checked_series
        from nextbar.report.charts.price_charts import fan_chart
        from nextbar.report.charts.theme import as_plotly

        (name,) = checked_series([min(self.block.origins) if series is None else series], self.block.origins)
        rows = self.table[self.table["series"] == name]
        return as_plotly(fan_chart(self.panel.series[name], rows, self.prices.timezone), name)

    def report(
        self,
        path: str | Path,
        *,
        above: float | Sequence[float] = (),
        what_if: str | Sequence[str] = (),
        series: str | Sequence[str] = (),
    ) -> None:
        """Write one HTML file that needs no network. `series` chooses which of a large panel get charts."""
        changes = [what_if] if isinstance(what_if, str) else what_if
        scenario = self.what_if(*changes) if changes else None
        page = partial(self._write_page, self.risk(above), scenario, series)
        write_file(path, page, REPORT)

    def save(self, folder: str | Path, **more: pd.DataFrame) -> None:
        """Write summary.json, report.html, the backtest's files, and the tables as CSV.

        Those are forecast.csv, risk.csv, phases.csv, and one for each target and each of `more`.
        """
        tables = {"forecast": self.table, "risk": self.risk(), "phases": self.phases, **self.targets, **more}
        own: dict[str, Writer] = {
            **{f"{name}.csv": partial(write_csv, table) for name, table in tables.items()},
            "summary.json": lambda path: write_json(self.summary, path),
            "report.html": partial(self._write_page, tables["risk"], tables.get("scenario"), ()),
        }
        settings = self.model.settings
        inputs = input_files(self.prices.request[0], settings.covariates, settings.events)
        if self.evidence:
            write_folder(folder, self.evidence.writers() | own, ["forecast", "backtest"], inputs)
        else:
            write_folder(folder, own, ["forecast"], inputs)

    def _write_page(
        self, risk: pd.DataFrame, scenario: pd.DataFrame | None, series: str | Sequence[str], path: Path
    ) -> None:
        from nextbar.api.reporting import forecast_contents, write_page

        write_page(forecast_contents(self, risk, scenario, series), path)
