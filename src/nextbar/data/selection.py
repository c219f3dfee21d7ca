"""Apply the options that choose series and dates, and that declare splits."""

import difflib
import re
from contextlib import suppress
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from nextbar.data.bars import Bars
from nextbar.data.read_options import ReadOptions
from nextbar.data.vocabulary import GIVEN_SPLIT
from nextbar.support.errors import InputError
from nextbar.support.phrases import some

_SPLIT = re.compile(
    r"(?:(?P<series>.+):)?(?P<date>\d{4}-\d\d-\d\d):(?P<new>\d*\.?\d+)(?:(?:[:/]|-for-)(?P<old>\d*\.?\d+))?"
)


def choose_series(names: list[str], wanted: tuple[str, ...] | str) -> list[str]:
    """In order of name, so that the order of rows, columns and files makes no difference."""
    chosen = {name for text in _several(wanted) for name in _named(names, text)}
    return sorted(chosen or names, key=lambda name: (name.casefold(), name))


def _named(names: list[str], text: str) -> list[str]:
    if text in names:
        return [text]
    if found := [name for name in names if name.casefold() == text.strip().casefold()]:
        return found
    if "," in text and all(parts := text.split(",")):
        return [name for part in parts for name in _named(names, part)]
    choices = difflib.get_close_matches(text, names) or sorted(names)
    raise InputError(f"there is no series {text!r}.\nChoose from {some(choices, len(names), most=12)}.")


def within_dates(series: list[Bars], options: ReadOptions) -> list[Bars]:
    kept = []
    for bars in series:
        start = bars.time.searchsorted(moment_of(options.since, "--since", bars.zone)) if options.since else 0
        stop = len(bars)
        if options.until:
            until = moment_of(options.until, "--until", bars.zone, end=True)
            stop = int(bars.time.searchsorted(until, "right"))
        if start < stop:
            kept.append(bars.take(slice(start, stop)))
    if not kept:
        first, last = min(bars.time[0] for bars in series), max(bars.time[-1] for bars in series)
        raise InputError(
            f"--since and --until leave no bars.\n"
            f"The prices run from {first.astype('datetime64[D]')} to {last.astype('datetime64[D]')}."
        )
    return kept


def moment_of(value: str | date, flag: str, zone: str | None, end: bool = False) -> np.datetime64:
    """The start of a year, month or day, or its `end`; in UTC if there is a zone."""
    text = str(value).strip()
    try:
        if not re.match(r"\d{4}($|-|\d{4}$)", text):
            raise ValueError(text)  # 01/02/2024 would be a guess
        moment = pd.Timestamp(text)
        if end and ":" not in text:
            moment = pd.Period(text).end_time.floor("us")
        if zone and moment.tz is None:
            moment = moment.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    except ValueError:
        raise InputError(f"{flag} cannot be {text!r}.\nWrite a date as 2024-01-31.") from None
    return np.datetime64(moment.tz_convert(None) if zone else moment.tz_localize(None), "us")


def with_given_splits(series: list[Bars], options: ReadOptions, remarks: list[str]) -> list[Bars]:
    """Record each --split at the first bar on or after its date."""
    by_name = {bars.name: bars for bars in series}
    for text in _several(options.split):
        wanted, day, ratio = _parse_split(text)
        if wanted is None and len(series) > 1:
            raise InputError(
                f"--split {text} does not say which series split.\nWrite {series[0].name}:{text}."
            )
        for name in _named(list(by_name), wanted or series[0].name):
            bars = by_name[name]
            if bars.time[0] < day <= bars.time[-1]:
                ratios = bars[GIVEN_SPLIT].copy()
                ratios[bars.time.searchsorted(day)] = ratio
                by_name[name] = replace(bars, values=bars.values | {GIVEN_SPLIT: ratios})
            else:
                remarks.insert(0, f"--split {text} is outside the dates of {name}, so it changes nothing.")
    return list(by_name.values())


def _parse_split(text: str) -> tuple[str | None, np.datetime64, float]:
    """The series if one is named, the date, and the new shares for each old one."""
    match = _SPLIT.fullmatch(text.strip())
    with suppress(ValueError, ZeroDivisionError):
        if match and (ratio := float(match["new"]) / float(match["old"] or 1)) > 0:
            return match["series"], np.datetime64(match["date"], "us"), ratio
    raise InputError(f"--split cannot be {text!r}.\nWrite 2020-08-31:4 for four new shares for each old one.")


def _several(values: tuple[str, ...] | str) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(map(str, values))
