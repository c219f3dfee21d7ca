"""The walk-forward backtest and its result."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from nextbar.api.job import Job
from nextbar.api.nixtla import wide_table
from nextbar.api.phases import scores_by_phase
from nextbar.api.reading import load_prices
from nextbar.api.suspects import examine_backtest
from nextbar.api.targets import TargetBacktest, target_writers
from nextbar.data.history import stamped
from nextbar.data.parse.sources import input_files
from nextbar.data.prices import Prices
from nextbar.data.read_options import ReadOptions
from nextbar.evaluate.ledger import keep_ledgers
from nextbar.evaluate.scores import score_table
from nextbar.evaluate.tables import overall_table
from nextbar.evaluate.verdict import Verdict, judge
from nextbar.models.targets import Target, chosen_targets
from nextbar.pipeline.blending import Blender
from nextbar.pipeline.blocks import Block
from nextbar.pipeline.tables import prediction_schema, prediction_tables
from nextbar.pipeline.targets import fit_with_targets
from nextbar.pipeline.walk_forward import Fitted, blended, walk
from nextbar.settings import QUANTILE_COLUMNS, Settings, make_settings
from nextbar.support.options import take
from nextbar.support.ownership import REPORT
from nextbar.support.parallel import using
from nextbar.support.phrases import count, some
from nextbar.support.serialise import records, write_csv, write_json, write_parquet
from nextbar.support.writing import Writer, write_file, write_folder

_KEPT_BYTES = 400 * 2**20  # of quantiles; a larger backtest forecasts again when they are asked for


def backtest(prices: Any, *, config: str | Path | None = None, **options: Any) -> "Backtest":
    """Forecast from every bar with models refitted as time passes, and score them against the baselines.

    `prices` is anything that `nextbar.read` takes. `options` are the settings, such as `steps`, `start`
    and `refit_every`, and the options of `read`. `config` is a TOML file of settings.
    """
    reading = take(ReadOptions, options)
    settings = make_settings(options, config)
    return run_backtest(load_prices(prices, reading), settings)


def run_backtest(prices: Prices, settings: Settings) -> "Backtest":
    job = Job.of(prices, settings)
    if not job.plan.folds:
        raise job.plan.too_short("backtest")
    targets = chosen_targets(settings, job.panel)
    with using(settings.ray):
        return Backtest(job, fit_with_targets(job.lineup, targets, job.panel, job.plan.folds), targets)


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("nextbar", "torch", "numba", "numpy", "pandas", "arch")}


class Backtest:
    """What the models forecast from each past bar, knowing nothing later, and how that turned out."""

    def __init__(self, job: Job, fits: Sequence[Fitted], targets: Sequence[Target] = ()) -> None:
        self.job, self._fits = job, fits
        self._kept: list[Block] | None = []
        self.blender = job.lineup.blender(job.plan)
        self.ledgers = keep_ledgers(self._first_walk())
        self._gate = examine_backtest(self.ledgers, job.prices, job.panel, job.covariates, job.settings)
        self.targets = {target.name: TargetBacktest(target, job, fits, self._gate) for target in targets}
        """The `predictions` and `scores` of each target other than the close."""

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per series, model and step."""
        return self._gate.scores(score_table(self.ledgers))

    @cached_property
    def overall(self) -> pd.DataFrame:
        """A row per step and model, over all the series, with ratios to each baseline."""
        return self._gate.scores(overall_table(self.ledgers))

    @cached_property
    def by_phase(self) -> pd.DataFrame:
        """The overall table again for each market phase, as it was known at the origin."""
        return self._gate.scores(scores_by_phase(self.ledgers, self.job.panel.series))

    @cached_property
    def verdict(self) -> Verdict:
        """Prints as plain words."""
        return self._gate.verdict(judge(self.ledgers))

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row per series, model, origin and step: the quantiles and the `actual` price."""
        empty = prediction_schema(self.job.prices.timezone).empty_table()
        return pa.concat_tables([empty, *self._tables()]).to_pandas()

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        job = self.job
        refits = stamped([fitted.fold.cutoff for fitted in self.scored_fits], job.prices.timezone)
        return self.digest | {
            "series": list(job.plan.live.series),
            "refits": [time.isoformat() for time in refits],
            "notes": job.notes,
            "settings": job.settings.described()
            | {"horizon": job.plan.horizon, "steps": list(job.plan.steps)},
            "versions": versions(),
        }

    @property
    def digest(self) -> dict[str, Any]:
        """The verdict and the overall scores as plain JSON, which a saved model keeps."""
        return {
            "verdict": json.loads(json.dumps(asdict(self.verdict))),
            "overall": records(self.overall),
            "targets": {name: records(own.overall) for name, own in self.targets.items()},
            "frequency": self.job.prices.frequency.label,
        }

    @property
    def scored_fits(self) -> list[Fitted]:
        """Those from the start on. Earlier ones only give the blend a record."""
        return [fitted for fitted in self._fits if fitted.fold.cutoff >= self.job.plan.start]

    def __repr__(self) -> str:
        forecasts = int(self.overall["forecasts"].max()) if len(self.overall) else 0
        steps = ", ".join(map(str, self.job.plan.steps))
        scope = f"{count(forecasts, 'forecast')} at steps {steps}"
        return f"<Backtest of {some(sorted(self.ledgers))}: {scope}>\n{self.verdict}"

    def _repr_html_(self) -> str:
        from nextbar.api.notebook import backtest_cell

        return backtest_cell(self)

    def to_utilsforecast(self) -> pd.DataFrame:
        """`unique_id, ds, cutoff, y`, and each model's median and ranges, as `garch` and `garch-lo-80`."""
        return wide_table(self.predictions)

    def report(self, path: str | Path, *, series: str | Sequence[str] = ()) -> None:
        """Write one HTML file that needs no network. `series` chooses which of a large panel get charts."""
        write_file(path, partial(self._write_page, series=series), REPORT)

    def save(self, folder: str | Path) -> None:
        """Write backtest.parquet, scores.csv, phase_scores.csv, summary.json, report.html and any targets' files."""
        prices, settings = self.job.prices, self.job.settings
        inputs = input_files(prices.request[0], settings.covariates, settings.events)
        write_folder(folder, self.writers(), ["backtest"], inputs)

    def writers(self) -> dict[str, Writer]:
        """What `save` writes, by file name, so that a forecast can write it along with its own."""
        return {
            "backtest.parquet": self._write_predictions,
            "scores.csv": lambda path: write_csv(self.scores, path),
            "phase_scores.csv": lambda path: write_csv(self.by_phase, path),
            "summary.json": lambda path: write_json(self.summary, path),
            "report.html": self._write_page,
            **target_writers(self.targets),
        }

    def _write_page(self, path: Path, series: str | Sequence[str] = ()) -> None:
        from nextbar.api.reporting import backtest_contents, write_page

        write_page(backtest_contents(self, series), path)

    def _walk(self, blender: Blender) -> Iterator[Block]:
        blocks = (blended(block, blender) for block in walk(self._fits, self.job.panel))
        return (block for block in blocks if block.fold.cutoff >= self.job.plan.start)

    def _first_walk(self) -> Iterator[Block]:
        """It gives the blender its record, and keeps the blocks unless they grow too large."""
        size = 0
        for block in self._walk(self.blender):
            size += sum(quantiles.nbytes for quantiles in block.quantiles.values())
            self._kept = [*self._kept, block] if self._kept is not None and size <= _KEPT_BYTES else None
            yield block

    def _tables(self) -> Iterator[pa.Table]:
        again = self.job.lineup.blender(self.job.plan)
        for block in self._walk(again) if self._kept is None else self._kept:
            yield from prediction_tables(block, self.job.prices.timezone)

    def _write_predictions(self, path: Path) -> None:
        write_parquet(self._tables(), prediction_schema(self.job.prices.timezone), QUANTILE_COLUMNS, path)
