"""The backtest of one target other than the close."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa

from nextbar.api.job import Job
from nextbar.evaluate.plausibility import Plausibility
from nextbar.evaluate.targets import score_target
from nextbar.models.targets.base import Target
from nextbar.pipeline.targets import past_table, walk_target
from nextbar.pipeline.walk_forward import Fitted
from nextbar.support.serialise import write_csv, write_parquet
from nextbar.support.writing import Writer


class TargetBacktest:
    """What `Backtest.targets` holds for each name."""

    def __init__(self, target: Target, job: Job, fits: Sequence[Fitted], gate: Plausibility) -> None:
        self._target, self._timezone = target, job.prices.timezone
        self._tracks = walk_target(target, fits, job.plan.start)
        scores, overall = map(gate.scores, score_target(target, self._tracks))
        self.scores = scores
        """A row per series, part and model."""
        self.overall = overall
        """A row per part and model, over all the series."""

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row per series, model, origin and any step: the forecast, and the outcome in the `actual` columns."""
        return pd.concat(self._tables(), ignore_index=True)

    def write_predictions(self, path: Path) -> None:
        tables = (pa.Table.from_pandas(table, preserve_index=False) for table in self._tables())
        first = next(tables)
        figures = [field.name for field in first.schema if pa.types.is_floating(field.type)]
        write_parquet(chain([first], tables), first.schema, figures, path)

    def _tables(self) -> Iterator[pd.DataFrame]:
        """One for each series with an outcome, or an empty one if there is none."""
        found = False
        for past in self._tracks:
            if len(table := past_table(self._target, past, self._timezone)):
                found = True
                yield table
        if not found:
            yield pd.DataFrame(columns=["series", "origin", "model", "actual"])


def target_writers(targets: Mapping[str, TargetBacktest]) -> dict[str, Writer]:
    def scores(path: Path) -> None:
        tables = [own.scores for own in targets.values()]
        write_csv(pd.concat([table for table in tables if len(table)] or tables[:1]), path)

    each = {f"{name}_backtest.parquet": own.write_predictions for name, own in targets.items()}
    return {**each, "target_scores.csv": scores} if targets else {}
