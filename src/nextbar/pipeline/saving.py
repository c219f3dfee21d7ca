"""A fitted model: all that forecasting from newer prices needs, and its form in an archive."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nextbar.features.timescales import TIMESCALES
from nextbar.models.protocol import Fold
from nextbar.pipeline.archive import Arrays, damaged, read_archive, write_archive
from nextbar.pipeline.blending import Blender, Pace, Record
from nextbar.pipeline.lineup import Lineup
from nextbar.pipeline.live import Live, Mark
from nextbar.pipeline.walk_forward import Fitted
from nextbar.settings import Settings, make_settings
from nextbar.support.errors import InputError

_KIND = "forecaster"
# Where and how a model was trained, or what it was trained on: a later forecast brings its own.
_NOT_SAVED = ("device", "ray", "tensorboard", "covariates", "events", "features", "start")


@dataclass(frozen=True)
class FittedModel:
    settings: Settings
    live: Live
    facts: dict[str, Any]  # plain JSON: see `api.compatibility.facts_of`

    def save(self, path: Path) -> None:
        live, fold = self.live, self.live.fitted.fold
        arrays: Arrays = {"cutoff": np.asarray(fold.cutoff)}
        for model, state in live.fitted.states.items():
            arrays |= {f"{model}/{key}": values for key, values in state.items()}
        records = [live.blender.record(name) for name in fold.series]
        arrays |= _stacked("blend", records) | _stacked("mark", [live.marks[name] for name in fold.series])
        metadata = {
            "settings": {
                name: value for name, value in self.settings.described().items() if name not in _NOT_SAVED
            },
            "facts": self.facts,
            "series": fold.series,
            "steps": live.blender.steps,
            "priors": live.blender.priors,
            "pace": live.blender.pace._asdict(),
            "bars_needed": live.bars_needed,
        }
        write_archive(path, _KIND, metadata, arrays)

    @classmethod
    def load(cls, path: str | Path, **given: Any) -> "FittedModel":
        """`given` are the settings that are not saved."""
        metadata, arrays = read_archive(path, _KIND)
        if fixed := [name for name in given if name not in _NOT_SAVED]:
            raise InputError(f"a saved model's {fixed[0]} cannot be changed.\nTrain a new model.")
        try:
            settings = make_settings(metadata["settings"] | given)
            series, steps = tuple(metadata["series"]), tuple(metadata["steps"])
            lineup = Lineup.of(settings, TIMESCALES[metadata["facts"]["unit"]], steps[-1])
            fold = Fold(arrays["cutoff"].flat[0], series, tuple(range(1, steps[-1] + 1)))
            fitted = Fitted(
                lineup.models, fold, {model.name: _under(model.name, arrays) for model in lineup.models}
            )
            blender = Blender(metadata["priors"], steps, Pace(**metadata["pace"]))
            blender.records = dict(zip(series, _unstacked("blend", Record, arrays), strict=True))
            arrays.setdefault("mark/changes", np.full(arrays["mark/rose"].shape, np.nan, np.float16))
            marks = dict(zip(series, _unstacked("mark", Mark, arrays), strict=True))
            return cls(settings, Live(fitted, blender, marks, metadata["bars_needed"]), metadata["facts"])
        except (KeyError, IndexError, TypeError) as error:
            raise damaged(path) from error


def _stacked(prefix: str, rows: list[Any]) -> Arrays:
    """Named tuples, one for each series, as an array for each field."""
    return {f"{prefix}/{field}": np.stack([getattr(row, field) for row in rows]) for field in rows[0]._fields}


def _unstacked(prefix: str, kind: Any, arrays: Arrays) -> list[Any]:
    return [kind(*row) for row in zip(*(arrays[f"{prefix}/{field}"] for field in kind._fields), strict=True)]


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {
        key.removeprefix(f"{prefix}/"): values
        for key, values in arrays.items()
        if key.startswith(f"{prefix}/")
    }
