"""Whether newer prices suit a fitted model, and which of its series they continue."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from nextbar.api.inputs import COLUMN, FUNCTION, WITH
from nextbar.api.job import Job
from nextbar.data.prices import Prices
from nextbar.features.panel import Panel
from nextbar.pipeline.live import Live
from nextbar.pipeline.saving import FittedModel
from nextbar.settings import Settings
from nextbar.support.errors import InputError
from nextbar.support.phrases import count, format_times, some

logger = logging.getLogger(__name__)

# The groups that use each column of a file.
_USERS = {
    "high": ("ranges", "candle"),
    "low": ("ranges", "candle"),
    "open": ("candle",),
    "volume": ("volume",),
}
_RECENT = 250  # bars


def facts_of(job: Job) -> dict[str, Any]:
    """What a later forecast must match. It holds no prices and no paths."""
    panel, histories = job.panel, [job.panel.series[name].history for name in job.plan.live.series]
    relied_on = [
        column
        for column, groups in _USERS.items()
        if any(group in panel.groups for group in groups)
        and all(np.isfinite(getattr(history, column)[-_RECENT:]).mean() > 0.5 for history in histories)
    ]
    return {
        "unit": job.prices.frequency.unit,
        "frequency": job.prices.frequency.label,
        "horizon": job.plan.horizon,
        "groups": list(panel.groups),
        "columns": relied_on
        + [name.removeprefix(COLUMN) for name in panel.groups if name.startswith(COLUMN)],
        "events": bool(job.settings.events),
    }


def settings_for(model: FittedModel, prices: Prices) -> Settings:
    """The settings that rebuild the model's inputs from these prices, if they can."""
    facts, settings = model.facts, model.settings
    if prices.frequency.label != facts["frequency"]:
        raise InputError(
            f"the model was trained on {facts['frequency']} bars, but these are {prices.frequency.label}.\n"
            f"Use {facts['frequency']} prices, or train a new model."
        )
    for name, bars in prices.bars.items():
        if missing := [column for column in facts["columns"] if column not in bars.values]:
            raise InputError(
                f"the model uses the columns {', '.join(missing)}, which {name} lacks.\n"
                "Use a file that has them, or train a new model on this one."
            )
    if facts["events"] != bool(settings.events):
        raise InputError(
            "the model was trained with event dates.\nPass them again, with the coming ones, using --events."
            if facts["events"]
            else "the model was trained without event dates.\nLeave out --events, or train a new model."
        )
    named = [name.removeprefix(COLUMN) for name in facts["groups"] if not name.startswith((WITH, FUNCTION))]
    functions = [item for item in settings.features if callable(item) or ".py:" in item]
    return replace(settings, features=(*named, *functions))


def check_inputs(model: FittedModel, panel: Panel) -> None:
    for prefix, what, flag in ((WITH, "covariates", "--with"), (FUNCTION, "feature functions", "--features")):
        wanted, given = (
            [n.removeprefix(prefix) for n in names if n.startswith(prefix)]
            for names in (model.facts["groups"], panel.groups)
        )
        if wanted != given:
            raise InputError(
                f"the model's {what} are {some(wanted) or 'none'}, but it was given {some(given) or 'none'}.\n"
                f"Pass the same ones with {flag}; a model's file does not hold them."
            )


def live_for(live: Live, panel: Panel) -> Live:
    """The last fold, with a lone series renamed if the prices show that it is the same one."""
    fitted = live.fitted.fold.series
    if len(fitted) == 1:
        mark = live.marks[fitted[0]]
        same = [
            name
            for name, asset in panel.series.items()
            if name == fitted[0] or (mark.distinctive and mark.matches(asset))
        ]
        if len(panel.series) == 1 and panel.times[-1] < mark.time:
            same = list(panel.series)  # whichever it is, it ends too early, which is said below
        if len(panel.series) > 1 or not same:
            raise InputError(
                f"the model was trained on {fitted[0]} alone, and these prices hold {some(list(panel.series))}.\n"
                f"{'Choose it with --series' if same else 'Give prices that overlap its own'}, or train on several."
            )
        live = live.renamed(same[0])
    for name, asset in panel.series.items():
        if name in live.marks and asset.history.time[-1] < live.marks[name].time:
            end, trained = format_times(np.array([asset.history.time[-1], live.marks[name].time]))
            raise InputError(
                f"{name} ends on {end}, but the model has seen prices up to {trained}, so this would be no forecast.\n"
                "Use newer prices, or `backtest` for past forecasts."
            )
    short = [name for name, asset in panel.series.items() if len(asset) < live.bars_needed]
    if len(short) == len(panel.series):
        raise InputError(
            f"{some(short)} is too short: this model needs {count(live.bars_needed, 'bar')}.\nUse a longer history."
        )
    if short:
        logger.info(f"Left out for having fewer than {live.bars_needed} bars: {some(short)}.")
    if new := [
        name for name, asset in panel.series.items() if name not in short and not live.continues(asset)
    ]:
        logger.info(
            f"Not continuing the model's own prices, and so forecast by the networks alone: {some(new)}."
        )
    return live
