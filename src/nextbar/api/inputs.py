"""From the settings that name features, covariates and events to the panel that holds them."""

import logging
import math
import runpy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextbar.data.events import read_events
from nextbar.data.prices import Prices
from nextbar.data.reader import load_as_given
from nextbar.data.vocabulary import fold
from nextbar.features.asset import Asset
from nextbar.features.drivers import Covariate, column_group, column_is_late
from nextbar.features.functions import FeatureFunction
from nextbar.features.groups import DEFAULT_GROUPS, GROUPS, Group
from nextbar.features.panel import Panel
from nextbar.features.regimes import PHASES
from nextbar.features.seasonality import Schedule
from nextbar.features.timescales import TIMESCALES
from nextbar.features.timing import SHARED_BARS
from nextbar.settings import Settings, describe
from nextbar.support.errors import InputError
from nextbar.support.phrases import format_times, some

logger = logging.getLogger(__name__)

ALL_GROUPS = GROUPS | {"phases": PHASES}
MOST_COVARIATES = 50
# A group's name tells a saved model what it needs again.
WITH, COLUMN, FUNCTION = "with ", "column ", "function "


def make_panel(prices: Prices, settings: Settings, covariates: Mapping[str, Covariate]) -> Panel:
    groups = input_groups(prices, settings, covariates)
    events = read_events(settings.events, list(prices.bars), prices.timezone) if settings.events else {}
    holidays = {name: prices.holidays(name) for name in events}
    schedule = Schedule(prices.frequency.step, prices.future_times, events, holidays, bool(prices.timezone))
    return Panel.of(prices.histories, TIMESCALES[prices.frequency.unit], groups, schedule)


def input_groups(prices: Prices, settings: Settings, covariates: Mapping[str, Covariate]) -> dict[str, Group]:
    outside = {WITH + name: covariates[name].group() for name in sorted(covariates)}
    return choose_groups(prices, settings.features, settings.lag) | outside


def choose_groups(prices: Prices, features: tuple[Any, ...], lags: Sequence[str] = ()) -> dict[str, Group]:
    """Names replace the default groups. Functions, and names after + or -, change them."""
    replaces = any(isinstance(item, str) and item[:1] not in "+-" and ".py:" not in item for item in features)
    groups = {} if replaces else dict(DEFAULT_GROUPS)
    for item in features:
        if isinstance(item, str) and item.startswith("-"):
            if groups.pop(item[1:], None) is None:
                raise InputError(
                    f"--features cannot leave out {item[1:]!r}.\nThe groups in use are {', '.join(groups)}."
                )
        else:
            name, group = _group(prices, item.removeprefix("+") if isinstance(item, str) else item, lags)
            if name.startswith(FUNCTION):
                name += "'" * sum(taken.rstrip("'") == name for taken in groups)
            groups[name] = group
    # In one order however they were listed, so that the order changes no forecast.
    return {name: groups[name] for name in [*ALL_GROUPS, *sorted(groups)] if name in groups}


def _group(prices: Prices, item: Any, lags: Sequence[str]) -> tuple[str, Group]:
    if isinstance(item, str) and ".py:" in item:
        item = _function_in_file(*item.rsplit(":", 1))
    if callable(item):
        return FUNCTION + describe(item), FeatureFunction(
            item, describe(item), len(prices.bars), column_lags(prices, lags)
        ).group
    if item in ALL_GROUPS:
        return item, ALL_GROUPS[item]
    columns = {
        fold(spelling): column
        for bars in prices.bars.values()
        for column in bars.values
        for spelling in (bars.mapping.get(column, column), column)
    }
    if not isinstance(item, str) or fold(item) not in columns:
        raise InputError(
            f"the feature {item!r} is neither a group nor a column of the prices.\n"
            f"Groups: {', '.join(ALL_GROUPS)}. Columns: {some(sorted(set(columns.values())), most=20)}."
        )
    column = columns[fold(item)]
    return COLUMN + column, column_group(column, column_lags(prices, lags).get(column))


def column_lags(prices: Prices, lags: Sequence[str]) -> dict[str, float]:
    columns = {fold(column): column for bars in prices.bars.values() for column in bars.values}
    return {columns[name]: _days(text) for text in lags if (name := fold(text.rpartition("=")[0])) in columns}


def _days(text: str) -> float:
    try:
        if 0 <= (days := float(text.rpartition("=")[2])) <= 3650:
            return days
    except ValueError:
        pass
    raise InputError(f"--lag cannot be {text!r}.\nGive from 0 to 3650 days.")


def timing_notes(panel: Panel, covariates: Mapping[str, Covariate], lags: Mapping[str, float]) -> list[str]:
    """Which inputs are delayed at the last bar, or for much of the history."""

    def often(delayed: NDArray[np.bool_]) -> bool:
        return bool(delayed[-1] or delayed[SHARED_BARS:].sum() > 0.25 * len(delayed))

    notes = []
    for name, covariate in covariates.items():
        if covariate.lag is None and any(often(~covariate.simultaneous(asset)) for asset in panel):
            notes.append(
                f"The covariate {name} is used {covariate.usual_delay}, since nothing shows that it is known "
                f"sooner. --lag {name}=DAYS changes that, and 0 is at once."
            )
    functions = any(group.startswith(FUNCTION) for group in panel.groups)
    for name in dict.fromkeys(column for asset in panel for column in asset.history.others):
        if (
            (functions or COLUMN + name in panel.groups)
            and name not in lags
            and any(often(column_is_late(asset, name)) for asset in panel)
        ):
            notes.append(
                f"The column {name} is used a day late, since it moves like a market that closes at another time. "
                f"If it is known by each bar's close, pass --lag {name}=0."
            )
    if "market" in panel.groups and panel.timescale.daily_or_faster and len(panel.series) > 1:
        delayed = [
            name
            for name, own in panel.markets.items()
            if len(own.delayed) > SHARED_BARS and often(own.delayed)
        ]
        if delayed:
            notes.append(
                f"Not shown to close with the other series, and so seeing them late: {some(delayed)}."
            )
    return notes


def _function_in_file(path: str, name: str) -> Any:
    try:
        function = runpy.run_path(path).get(name)
    except Exception as error:
        raise InputError(f"cannot load {path}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise InputError(f"{path} has no function {name!r}.")
    return function


def load_covariates(prices: Prices, settings: Settings) -> dict[str, Covariate]:
    covariates, times = read_covariates(settings), [history.time[[0, -1]] for history in prices.histories]
    first, last = np.min(times), np.max(times)
    for text in sorted(settings.lag, key=lambda text: "=" in text):
        if not column_lags(prices, [text]) or fold(text.rpartition("=")[0]) in map(fold, covariates):
            for name in amounts(text, covariates, "--lag"):
                covariates[name] = replace(covariates[name], lag=_days(text))
    for name, covariate in covariates.items():
        span = covariate.asset.history.time[[0, -1]]
        start, end = format_times(span)
        if span[0] > last or span[1] < first:
            logger.info(
                f"The covariate {name} runs from {start} to {end}, outside the prices, and has no effect."
            )
        elif last - span[1] > 4 * max(covariate.bar, prices.frequency.step, 2 * Schedule.bar):
            logger.info(f"The covariate {name} ends on {end}, and is held at that value afterwards.")
    return {name: replace(own, zoned=own.zoned and bool(prices.timezone)) for name, own in covariates.items()}


def read_covariates(settings: Settings) -> dict[str, Covariate]:
    covariates: dict[str, Covariate] = {}
    for source in settings.covariates:
        outside = load_as_given(source)
        file = Path(source).name.partition(".")[0] if isinstance(source, str | PathLike) else ""
        if len(covariates) + len(outside.histories) > MOST_COVARIATES:
            raise InputError(
                f"--with gives more than {MOST_COVARIATES} series.\nKeep only the columns that matter."
            )
        for history in outside.histories:
            name, frequency = history.name, outside.frequencies[history.name]
            name = (file or name) if name in covariates else name
            if name in covariates:
                raise InputError(f"two covariates are called {name}.\nRename a file or a column.")
            asset = Asset.of(history, TIMESCALES[frequency.unit])
            covariates[name] = Covariate(asset, frequency.step, bool(outside.timezone), file)
    return covariates


def amounts(text: str, covariates: Mapping[str, Covariate], flag: str) -> dict[str, float]:
    """Read `NAME=1.5`, with a covariate's name or its file's, or a bare `1.5`. `5%` is of the latest value."""
    wanted, _, amount = text.rpartition("=")
    names = [
        name for name in covariates if not wanted or fold(wanted) in (fold(name), fold(covariates[name].file))
    ]
    if not names:
        choices = (
            f"They are {some(list(covariates), most=10)}." if covariates else "Add one with --with FILE."
        )
        raise InputError(f"{flag} {text} names no covariate.\n{choices}")
    if len(names) > 1 and flag == "--what-if":
        raise InputError(
            f"--what-if {text} could mean {some(names)}.\nName one, as in --what-if {names[0]}={amount}."
        )
    try:
        number = float(amount.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{flag} cannot be {text!r}.\nWrite a number, or NAME=NUMBER.")
    units = {
        name: abs(covariates[name].asset.history.close[-1]) / 100 if amount.endswith("%") else 1
        for name in names
    }
    return {name: number * unit for name, unit in units.items()}
