"""How much larger moves are at times that are known in advance: the time of day, weekends and events.

Each bar falls in one slot of each of these three tables, and a slot's factor is learned from its past
bars. A forecast uses the factors as they stood at its origin, and the times that were expected then: the
calendar's from the last bar, and from earlier ones those that usually followed the same time of the week.
The real later times would show an outage coming.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from nextbar.data.calendars.trading_days import weekday
from nextbar.data.history import History
from nextbar.features.timescales import Timescale
from nextbar.features.trailing import Floats, average, compact, lagged
from nextbar.support.jit import kernel

Times = NDArray[np.datetime64]

_HOUR = np.timedelta64(3600, "s")
_BREAK, _LONGEST_SESSION, _SLOT = 3 * _HOUR, 20 * _HOUR, _HOUR // 4
_MEMORY = np.array([60.0, 200.0, 16.0])  # halflife of each table, in visits to a slot
_DOUBT = np.array([1.0, 10.0, 1.5])  # visits before a slot is trusted as much as "no different"
_SMALLEST, _LARGEST = 0.1, 15.0
_EXCEPTIONS = 2  # times in a row that the weekly habit may be broken, as by holidays, and still stand
_PERIODS = {"intraday": "M8[us]", "monthly": "M8[M]", "quarterly": "M8[M]", "yearly": "M8[Y]"}  # else days
_MICROSECONDS_A_DAY = 86_400_000_000
_NO_TIMES = np.empty(0, "M8[us]")


@dataclass(frozen=True)
class Schedule:
    """What is known ahead of time."""

    bar: np.timedelta64 = 24 * _HOUR  # the usual gap between bars
    future: Callable[[str, int], Times] | None = None  # the times of a series' next bars
    events: Mapping[str, Times] = field(default_factory=dict)  # sorted, by series
    holidays: Mapping[str, Times] = field(default_factory=dict)  # likewise, for placing events
    zoned: bool = False  # whether times are true instants

    def __reduce__(self) -> tuple[Any, ...]:
        """Only a live forecast needs the calendar, which would take every series' prices along to a worker."""
        return Schedule, (self.bar, None, self.events, self.holidays, self.zoned)


@dataclass(frozen=True)
class VolatilitySeasonality:
    history: History
    change: Floats
    timescale: Timescale
    schedule: Schedule

    @property
    def announced(self) -> bool:
        """Whether it holds more than weekends, so that a fair baseline must allow for it too."""
        return self.timescale.unit == "intraday" or self.history.name in self.schedule.events

    @cached_property
    def factor(self) -> Floats:
        """[bar]: its usual size against an ordinary bar's, as known before it."""
        return compact(self._walk(len(self.history), len(self.history), (1,))[0])

    def bars_ahead(self, origins: NDArray[np.int64], steps: Sequence[int]) -> Floats:
        """[origin step]: how many ordinary bars' worth of variance the next bars hold. Origins are in order."""
        return self._walk(origins[0], origins[-1] + 1, steps)[1][origins - origins[0]]

    def _walk(self, first: int, last: int, steps: Sequence[int]) -> tuple[Floats, Floats]:
        """The factor of each bar up to `last`, and the variance ahead of each from `first`."""
        name, unit, schedule = self.history.name, self.timescale.unit, self.schedule
        time = self.history.time[:last]
        if not self.announced and (
            not self.timescale.daily_or_faster or np.is_busday(time.astype("M8[D]")).all()
        ):
            return np.ones(last), np.tile(np.array(steps, float), (last - first, 1))
        if schedule.future and first < last == len(self.history):
            time = np.concatenate([time, schedule.future(name, max(steps))])

        slots, place = np.zeros((len(time), 3), np.int64), np.zeros((len(time), 2), np.int64)
        if unit == "intraday":
            opens, clock = _session_clock(time, schedule.bar)
            slots[:, 0], place[:, 1] = np.where(opens, 1, 2 + clock // _SLOT), clock // schedule.bar
        if self.timescale.daily_or_faster:
            place[:, 0] = weekday(time)
            slots[:, 1] = place[:, 0] >= 5

        def ticks(times: Times) -> NDArray[np.int64]:
            return times.astype(_PERIODS.get(unit, "M8[D]")).astype(np.int64)

        events = schedule.events.get(name, _NO_TIMES)
        all_day = (events == events.astype("M8[D]")) & (unit == "intraday")
        dates = (events[~all_day], events[all_day], schedule.holidays.get(name, _NO_TIMES))
        size = np.abs(self.change[:last])
        with np.errstate(all="ignore"):
            ratio = size / lagged(average(size, max(60.0, 48 * _HOUR / schedule.bar)))
        return _learn(ratio, slots, place, ticks(time), *map(ticks, dates), first, np.array(steps))


def _session_clock(time: Times, bar: np.timedelta64) -> tuple[NDArray[np.bool_], NDArray[np.timedelta64]]:
    """Which bars follow a break, and their times of day. Short sessions count from their open, since summer
    time moves the clock."""
    opens = np.append(True, np.diff(time) >= bar + _BREAK)
    starts = np.flatnonzero(opens)
    session = np.cumsum(opens) - 1
    since_open = time - time[starts][session]
    follows_short = np.append(False, since_open[starts[1:] - 1] < _LONGEST_SESSION)[session]
    return opens, np.where(
        follows_short & (since_open < _LONGEST_SESSION), since_open, time - time.astype("M8[D]")
    )


_INTEGERS, _TABLE = numba.int64[::1], numba.int64[:, ::1]


@kernel(
    numba.float64[::1], _TABLE, _TABLE, _INTEGERS, _INTEGERS, _INTEGERS, _INTEGERS, numba.int64, _INTEGERS
)
def _learn(
    ratio: Any,
    slots: Any,
    place: Any,
    time: Any,
    moments: Any,
    days: Any,
    holidays: Any,
    first: int,
    steps: Any,
) -> Any:
    """Slot 0 is the ordinary bar, whose factor stays at one. `place` is a bar's weekday and number in its day.

    Events are at `moments` or last whole `days`. Any `time` beyond the last `ratio` is the calendar's.
    """
    width, decay = max(slots.max(), 2) + 1, 0.5 ** (1 / _MEMORY)
    sums, visits, factors = np.zeros((3, width)), np.zeros((3, width)), np.ones((3, width))
    # By place, a past bar of the kind that usually comes next. The last row is for any day of the week.
    usual, trust = np.zeros((2, 8, place[:, 1].max() + 1), np.int64)
    realised, ahead = np.empty(len(ratio)), np.empty((len(ratio) - first, len(steps)))
    for bar in range(len(ratio)):
        before = max(bar - 1, 0)
        slots[bar, 2] = _event_slot(moments, days, time[before], time[bar], slots[before, 2])
        realised[bar] = factors[0, slots[bar, 0]] * factors[1, slots[bar, 1]] * factors[2, slots[bar, 2]]
        for table in range(3 if ratio[bar] < np.inf else 0):
            slot = slots[bar, table]
            own = min(ratio[bar] * factors[table, slot] / realised[bar], _LARGEST)
            sums[table, slot] = decay[table] * sums[table, slot] + own
            visits[table, slot] = decay[table] * visits[table, slot] + 1
            if slot:
                ordinary = (sums[table, 0] + 1) / (visits[table, 0] + 1)
                shrunk = (sums[table, slot] / ordinary + _DOUBT[table]) / (
                    visits[table, slot] + _DOUBT[table]
                )
                factors[table, slot] = min(max(shrunk, _SMALLEST), _LARGEST)
        for day in (place[before, 0], 7):
            _vote(usual[day], trust[day], place[before, 1], bar, time)

        calendar = bar == len(ratio) - 1 and len(time) > len(ratio)
        total, taken, like, when, event = 0.0, 0, bar, time[bar], slots[bar, 2]
        for column in range(len(steps) if bar >= first else 0):
            while taken < steps[column]:
                previous, shut = when, True
                while shut:
                    if calendar:
                        like = min(like + 1, len(time) - 1)
                    else:
                        like = usual[place[like, 0], place[like, 1]] or usual[7, place[like, 1]] or like
                    when += max(time[like] - time[max(like - 1, 0)], 1)
                    shut = not calendar and _between(holidays, when - 1, when)
                event = _event_slot(moments, days, previous, when, event)
                total += (factors[0, slots[like, 0]] * factors[1, slots[like, 1]] * factors[2, event]) ** 2
                taken += 1
            ahead[bar - first, column] = total
    return realised, ahead


@register_jitable
def _vote(usual: Any, trust: Any, place: int, bar: int, time: Any) -> None:
    """A running majority of the gaps that have followed a place."""
    held = usual[place]
    if held and time[held] - time[held - 1] == time[bar] - time[bar - 1]:
        usual[place], trust[place] = bar, min(trust[place] + 1, _EXCEPTIONS)
    elif trust[place]:
        trust[place] -= 1
    else:
        usual[place] = bar


@register_jitable
def _event_slot(moments: Any, days: Any, previous: int, time: int, last_slot: int) -> int:
    """1 for a bar that holds an event, and 2 for the bar after, since news often comes after the close."""
    if _between(moments, previous, time) or _between(days, time - _MICROSECONDS_A_DAY, time):
        return 1
    return 2 if last_slot == 1 else 0


@register_jitable
def _between(times: Any, after: int, until: int) -> bool:
    """Whether any of these sorted times is in the span. Numba takes far longer to compile `searchsorted`."""
    low, high = 0, len(times)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if times[middle] <= after else (low, middle)
    return low < len(times) and times[low] <= until
