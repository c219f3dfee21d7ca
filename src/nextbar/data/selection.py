"""Apply the options that choose series and dates, and that declare splits."""

import difflib
import re
from datetime import date

import numpy as np
import pandas as pd

from nextbar.data.bars import Bars
from nextbar.data.clean.splits import parse_split, with_given_split
from nextbar.data.read_options import ReadOptions
from nextbar.support.errors import InputError
from nextbar.support.phrases import some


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
            stop = int(bars.time.searchsorted(moment_of(options.until, "--until", bars.zone), "right"))
        if start < stop:
            kept.append(bars.take(slice(start, stop)))
    if not kept:
        first, last = min(bars.time[0] for bars in series), max(bars.time[-1] for bars in series)
        raise InputError(
            f"--since and --until leave no bars.\n"
            f"The prices run from {first.astype('datetime64[D]')} to {last.astype('datetime64[D]')}."
        )
    return kept


def moment_of(value: str | date, flag: str, zone: str | None) -> np.datetime64:
    """A year, month or day counts in full, at either end."""
    text = str(value).strip()
    try:
        if not re.match(r"\d{4}($|-|\d{4}$)", text):
            raise ValueError(text)  # 01/02/2024 would be a guess
        moment = pd.Timestamp(text)
        if flag == "--until" and ":" not in text:
            moment = pd.Period(text).end_time.floor("us")
        if zone and moment.tz is None:
            moment = moment.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    except ValueError:
        raise InputError(f"{flag} cannot be {text!r}.\nWrite a date as 2024-01-31.") from None
    return np.datetime64(moment.tz_convert(None) if zone else moment.tz_localize(None), "us")


def with_given_splits(series: list[Bars], options: ReadOptions, remarks: list[str]) -> list[Bars]:
    by_name = {bars.name: bars for bars in series}
    for text in _several(options.split):
        split = parse_split(text)
        if split.series is None and len(series) > 1:
            raise InputError(
                f"--split {text} does not say which series split.\nWrite {series[0].name}:{text}."
            )
        for name in _named(list(by_name), split.series) if split.series else list(by_name):
            if by_name[name].time[0] < split.day <= by_name[name].time[-1]:
                by_name[name] = with_given_split(by_name[name], split)
            else:
                remarks.insert(0, f"--split {text} is outside the dates of {name}, so it changes nothing.")
    return list(by_name.values())


def _several(values: tuple[str, ...] | str) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(map(str, values))
