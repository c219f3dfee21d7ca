"""The walk-forward backtest and its result."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from nextbar.api.job import Job, separate
from nextbar.api.reading import load_prices
from nextbar.errors import InputError
from nextbar.evaluate.ledger import keep_ledgers
from nextbar.evaluate.scores import score_table
from nextbar.evaluate.tables import overall_table
from nextbar.evaluate.verdict import Verdict, judge
from nextbar.pipeline.blocks import Block
from nextbar.pipeline.lineup import lineup
from nextbar.pipeline.tables import prediction_schema, prediction_tables, stamped
from nextbar.pipeline.walk_forward import Fitted, fit_folds, walk
from nextbar.report.files import Writer, write_csv, write_files
from nextbar.settings import make_settings

_KEPT_BYTES = 600 * 2**20  # of quantiles; a larger backtest forecasts again when they are asked for


def backtest(prices: Any, *, config: str | Path | None = None, **options: Any) -> "Backtest":
    """Forecast from every bar with models refitted as time passes, and score them against the baselines.

    `prices` is anything that `nextbar.read` takes. `options` are the settings, such as `steps`, `start`
    and `refit_every`, and the options of `read`. `config` is a TOML file of settings.
    """
    reading, given = separate(options)
    settings = make_settings(given, config)
    job = Job.of(load_prices(prices, reading), settings)
    if not job.plan.folds:
        raise InputError(
            f"the history is too short to backtest: the first {job.plan.bars_needed} bars go to training.\n"
            "Use a longer history, or shorter --steps."
        )
    models = lineup(settings, job.panel.timescale, job.plan.steps[-1])
    return Backtest(job, fit_folds(models, job.panel, job.plan.folds))


class Backtest:
    """What the models forecast from each past bar, knowing nothing later, and how that turned out."""

    def __init__(self, job: Job, fits: Sequence[Fitted]) -> None:
        self.job, self._fits = job, fits
        self._kept: list[Block] | None = []
        self.ledgers = keep_ledgers(self._first_walk())

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per series, model and step."""
        return score_table(self.ledgers)

    @cached_property
    def overall(self) -> pd.DataFrame:
        """A row per step and model, over all the series, with ratios to each baseline."""
        return overall_table(self.ledgers)

    @cached_property
    def verdict(self) -> Verdict:
        """Prints as plain words."""
        return judge(self.ledgers)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row per series, model, origin and step: the quantiles and the `actual` price."""
        empty = prediction_schema(self.job.prices.timezone).empty_table()
        return pa.concat_tables([empty, *self._tables()]).to_pandas()

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        job = self.job
        refits = stamped([fold.cutoff for fold in job.plan.folds], job.prices.timezone)
        settings = asdict(job.settings) | {"horizon": job.plan.horizon, "steps": job.plan.steps}
        summary = {
            "verdict": asdict(self.verdict),
            "series": job.plan.live.series,
            "frequency": job.prices.frequency.label,
            "refits": [time.isoformat() for time in refits],
            "notes": job.notes,
            "settings": settings,
            "versions": {
                name: version(name) for name in ("nextbar", "torch", "numba", "numpy", "pandas", "arch")
            },
        }
        return json.loads(json.dumps(summary, default=str))

    def report(self, path: str | Path) -> None:
        """Write the report: one HTML file that needs no network."""
        write_files(Path(path).parent, {Path(path).name: self.writers()["report.html"]})

    def save(self, folder: str | Path) -> None:
        """Write backtest.parquet, scores.csv, summary.json and report.html."""
        write_files(Path(folder), self.writers())

    def writers(self, forecast: pd.DataFrame | None = None) -> dict[str, Writer]:
        from nextbar.report.page import render_page

        def page(path: Path) -> None:
            path.write_text(
                render_page(self.job.prices, forecast, self.scores, self.verdict), encoding="utf-8"
            )

        return {
            "backtest.parquet": self._write_predictions,
            "scores.csv": lambda path: write_csv(self.scores, path),
            "summary.json": lambda path: path.write_text(json.dumps(self.summary, indent=2) + "\n"),
            "report.html": page,
        }

    def _first_walk(self) -> Iterator[Block]:
        size = 0
        for block in walk(self._fits, self.job.panel):
            size += sum(quantiles.nbytes for quantiles in block.quantiles.values())
            self._kept = [*self._kept, block] if self._kept is not None and size <= _KEPT_BYTES else None
            yield block

    def _tables(self) -> Iterator[pa.Table]:
        for block in walk(self._fits, self.job.panel) if self._kept is None else self._kept:
            yield from prediction_tables(block, self.job.prices.timezone)

    def _write_predictions(self, path: Path) -> None:
        schema = prediction_schema(self.job.prices.timezone)
        # Quantiles hardly ever repeat or compress, and trying costs more than the forecasts did.
        keys = [name for name in schema.names if not name.startswith("q")]
        codecs = {name: "snappy" if name in keys else "none" for name in schema.names}
        with pq.ParquetWriter(
            path, schema, use_dictionary=keys, compression=codecs, write_statistics=keys
        ) as file:
            for table in self._tables():
                file.write_table(table)
