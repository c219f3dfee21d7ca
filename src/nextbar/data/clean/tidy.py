"""Put a series in order, and leave out the rows that are not bars of their own."""

import numpy as np

from nextbar.data.bars import Bars
from nextbar.data.calendars.trading_days import month_day, weekday
from nextbar.data.findings import Findings
from nextbar.data.history import has_time_of_day
from nextbar.support.arrays import Times
from nextbar.support.errors import InputError
from nextbar.support.phrases import format_times

_WEEKDAYS_SEEN = 120  # before a weekend bar, to tell whether the market keeps holidays
_STUB_RANGE = 0.6  # of a usual weekday's
_MONTH = np.timedelta64(28, "D")


def sort_and_deduplicate(bars: Bars, findings: Findings) -> Bars:
    """Oldest first. Of rows with the same time the last stands, since corrections are appended."""
    if (bars.time[1:] > bars.time[:-1]).all():
        return bars
    bars = bars.take(bars.time.argsort(kind="stable"))
    repeated = np.append(bars.time[1:] == bars.time[:-1], False)
    differs = repeated & ~np.isclose(bars["close"], np.roll(bars["close"], -1), rtol=1e-6, atol=0)
    if differs.sum() > max(3, 0.02 * len(bars)):
        raise InputError(
            f"{bars.source} gives {bars.name} different prices at the same time in {differs.sum():,} places, "
            f"first at {format_times(bars.time[differs][:1])[0]}.\n"
            "Tell series apart with a column headed symbol, and give intraday bars their times."
        )
    findings.add(bars.name, "dropped", "the same time and price as another", bars.time[repeated & ~differs])
    findings.add(bars.name, "dropped", "a later row for the same time", bars.time[differs])
    return bars.without(repeated)


def without_placeholders(bars: Bars, findings: Findings) -> Bars:
    """Drop a close of exactly zero where the bars before it were nowhere near: it stands for no value."""
    close = bars["close"]
    nonzero, placeholders = np.flatnonzero(close != 0), np.zeros(len(bars), bool)
    zeros = np.flatnonzero(close == 0)
    for run in np.split(zeros, np.flatnonzero(np.diff(zeros) > 1) + 1) if len(zeros) else ():
        before = close[nonzero[: nonzero.searchsorted(run[0])][-50:]]
        steps = np.abs(np.diff(before))
        if (steps > 0).sum() >= 5 and before.min() > 0:
            placeholders[run] = before[-1] > 25 * np.median(steps[steps > 0])
    findings.add(bars.name, "dropped", "a zero in place of a price", bars.time[placeholders])
    return bars.without(placeholders)


def without_weekend_stubs(bars: Bars, findings: Findings) -> Bars:
    """Drop the hour or two that a round-the-clock, five-day market shows as a Saturday or Sunday bar.

    Each bar is judged by the kept bars before it, so neither later rows nor a second reading change it.
    """
    if has_time_of_day(bars.time[:50]).any():
        return bars
    days = bars.time.astype("datetime64[D]")
    if not (np.diff(days) == 1).any():
        return bars
    day_of_week, ranges = weekday(days), bars["high"] - bars["low"]
    weekdays, weekend = np.flatnonzero(day_of_week < 5), np.flatnonzero(day_of_week >= 5)
    saturdays = days[day_of_week == 5]
    last_saturdays = saturdays[np.diff(saturdays, append=days[-1] + 2 * _MONTH) > _MONTH]
    stubs = np.zeros(len(bars), bool)
    while len(weekend):
        at, weekend = weekend[0], weekend[1:]
        before, saturday = weekdays[: weekdays.searchsorted(at)][-_WEEKDAYS_SEEN:], day_of_week[at] == 5
        # An early Saturday may just be the start of a seven-day series.
        known = len(before) >= (15 if saturday else 3) and days[at] - days[before[-1]] <= 2
        if known and _never_closes(days[before]):
            usual = np.median(ranges[before[-20:]])
            stubs[at] = ranges[at] < _STUB_RANGE * usual if usual > 0 else not saturday
        if saturday and not stubs[at]:  # weekends are real for as long as the Saturdays keep coming
            weekend = weekend[days[weekend] > last_saturdays[last_saturdays.searchsorted(days[at])] + _MONTH]
    findings.add(bars.name, "dropped", "only a stub of weekend trading", bars.time[stubs])
    return bars.without(stubs)


def _never_closes(weekdays: Times) -> bool:
    """Exchanges keep many holidays, and their rare weekend sessions are real. Currencies keep few."""
    span = np.arange(weekdays[0], weekdays[-1])
    missed = np.setdiff1d(span[np.is_busday(span)], weekdays, assume_unique=True)
    date = month_day(missed)
    good_friday = (weekday(missed) == 4) & (date >= 320) & (date <= 423)
    return bool(((date >= 1224) | (date <= 102) | good_friday).all())
