"""Gather what the report and a notebook show of a forecast or a backtest."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nextbar.data.prices import Prices
from nextbar.evaluate.importance import input_importance
from nextbar.evaluate.tables import advantage_table, calibration_table
from nextbar.evaluate.verdict import Answer, Verdict
from nextbar.models.networks import Networks
from nextbar.pipeline.walk_forward import Fitted
from nextbar.report.charts.price_charts import time_labels
from nextbar.report.command import command_line, feature_without_folders, without_folders
from nextbar.report.html.contents import Ahead, Contents, Record
from nextbar.report.html.page import render_page
from nextbar.settings import Settings, describe
from nextbar.support.errors import InputError
from nextbar.support.phrases import some
from nextbar.support.serialise import from_records

if TYPE_CHECKING:
    from nextbar.api.backtesting import Backtest
    from nextbar.api.forecast import Forecast

_MOST_FILES = 5  # named in a Python call


def write_page(contents: Contents, path: Path) -> None:
    path.write_text(render_page(contents), encoding="utf-8")


def backtest_contents(result: "Backtest", series: str | Sequence[str] = ()) -> Contents:
    job = result.job
    if not result.ledgers:
        raise InputError("the history was too short to backtest.\nWrite the forecast's report instead.")
    call = f"result = nextbar.backtest({_arguments(*_reading(job.prices), *_settings(job.settings))})"
    return Contents(
        prices=job.prices,
        assets={name: job.panel.series[name] for name in result.ledgers},
        steps=list(job.plan.steps),
        training=_training(result.scored_fits, job.prices),
        command=command_line() or _script(call),
        record=_record(result),
        chosen=checked_series(series, result.ledgers),
        **_from_summary(result.summary),
    )


def forecast_contents(
    forecast: "Forecast", risk: pd.DataFrame, scenario: pd.DataFrame | None, series: str | Sequence[str] = ()
) -> Contents:
    evidence, live = forecast.evidence, forecast.model.live
    assets = {name: forecast.panel.series[name] for name in forecast.block.origins}
    unseen = [name for name, asset in assets.items() if not live.continues(asset)]
    summary = forecast.summary
    if evidence and evidence.job.prices is not forecast.prices:
        summary = summary | {"notes": forecast.prices.notes}
    return Contents(
        prices=forecast.prices,
        assets=assets,
        steps=sorted(live.blender.steps),
        training=_training([*(evidence.scored_fits if evidence else ()), live.fitted], forecast.prices),
        command=command_line() or _forecast_script(forecast, risk, scenario),
        ahead=Ahead(forecast.table, risk, scenario, forecast.targets, unseen),
        record=_record(evidence) if evidence else None,
        chosen=checked_series(series, assets),
        **_from_summary(summary),
    )


def checked_series(series: str | Sequence[str], known: Collection[str]) -> list[str]:
    wanted = [series] if isinstance(series, str) else list(dict.fromkeys(series))
    for name in wanted:
        if name not in known:
            raise InputError(
                f"there is no series {name!r} here.\nChoose from {some(sorted(known), most=10)}."
            )
    return wanted


def verdict_in(summary: dict[str, Any]) -> Verdict:
    """A summary is all that a saved model keeps of its backtest."""
    own = summary["verdict"]
    return Verdict(**own | {"answers": tuple(Answer(**answer) for answer in own["answers"])})


def _from_summary(summary: dict[str, Any]) -> dict[str, Any]:
    return {
        "verdict": verdict_in(summary),
        "overall": from_records(summary["overall"]),
        "target_scores": from_records([row for rows in summary["targets"].values() for row in rows]),
        "notes": summary["notes"],
        "versions": summary["versions"],
    }


def _record(result: "Backtest") -> Record | None:
    if result.overall.empty:
        return None
    ledgers, panel = result.ledgers, result.job.panel
    return Record(
        series={name: (ledger, panel.series[name]) for name, ledger in ledgers.items()},
        scores=result.scores,
        by_phase=result.by_phase,
        advantage=advantage_table(ledgers),
        calibration=calibration_table(ledgers),
        importance=input_importance(result.scored_fits, panel),
        refits=len(result.scored_fits),
    )


def _training(fits: Sequence[Fitted], prices: Prices) -> dict[str, Any]:
    dates = time_labels(np.array([fitted.fold.cutoff for fitted in fits]), prices.timezone)
    return {date: own.states[Networks.name]["training_loss"] for date, own in zip(dates, fits, strict=True)}


def _forecast_script(forecast: "Forecast", risk: pd.DataFrame, scenario: pd.DataFrame | None) -> str:
    evidence, reading = forecast.evidence, _arguments(*_reading(forecast.prices))
    if not evidence:
        call = f"model = nextbar.load(model_file)\nresult = model.predict({reading})"
    else:
        newer = evidence.job.prices is not forecast.prices
        fitted = _arguments(*_reading(evidence.job.prices, "earlier_prices")) if newer else reading
        call = f"model = nextbar.Forecaster({_arguments(*_settings(forecast.model.settings))})\n"
        call += f"model.fit({fitted})\nresult = model.predict({reading if newer else ''})"
    questions = {
        "above": [float(name.removeprefix("above_")) for name in risk if name.startswith("above_")],
        "what_if": [] if scenario is None else scenario.attrs.get("changes", []),
    }
    return _script(call, *(f"{name}={value!r}" for name, value in questions.items() if value))


def _script(call: str, *questions: str) -> str:
    return f"import nextbar\n\n{call}\nresult.report({_arguments(repr('report.html'), *questions)})"


def _reading(prices: Prices, variable: str = "prices") -> list[str]:
    """Anything but a few files is left as a variable."""
    paths, options = prices.request
    files = [without_folders(path) for path in paths]
    source = repr(files[0]) if len(files) == 1 else repr(files) if 1 < len(files) <= _MOST_FILES else variable
    return [source, *(f"{name}={_literal(value, name)}" for name, value in options.items())]


def _settings(settings: Settings) -> list[str]:
    """Those that differ from the defaults."""
    given = {own.name: getattr(settings, own.name) for own in fields(settings)}
    changed = {
        name: value for name, value in given.items() if describe(value) != describe(getattr(Settings, name))
    }
    return [f"{name}={_literal(value, name)}" for name, value in changed.items()]


def _literal(value: Any, name: str) -> str:
    """Python's own text for a value. A function is given by its name, and a frame by the setting's."""
    if isinstance(value, tuple | list):
        return f"[{_arguments(*(_literal(item, name) for item in value))}]"
    if isinstance(value, PurePath) or (isinstance(value, str) and name in ("covariates", "events")):
        return repr(without_folders(str(value)))
    if callable(value):
        return describe(value)
    if name in ("covariates", "events"):
        return name
    return repr(feature_without_folders(value) if name == "features" else describe(value))


def _arguments(*arguments: str) -> str:
    return ", ".join(arguments)
