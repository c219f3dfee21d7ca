"""How much larger moves are at times that are known in advance: the time of day, weekends and events.

Each bar falls in one slot of each of these three tables, and a slot's factor is learned from its past
bars. A forecast uses the factors as they stood at its origin, and no time later than its own.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from nextbar.data.history import History
from nextbar.engine.cpu.jit import kernel
from nextbar.features.timescales import Timescale
from nextbar.features.trailing import Floats, average, compact, lagged

Times = NDArray[np.datetime64]

_HOUR = np.timedelta64(3600, "s")
_BREAK, _LONGEST_SESSION, _SLOT = 3 * _HOUR, 20 * _HOUR, _HOUR // 4
_MEMORY = np.array([60.0, 200.0, 16.0])  # halflife of each table, in visits to a slot
_DOUBT = np.array([1.0, 10.0, 1.5])  # visits before a slot is trusted as much as "no different"
_SMALLEST, _LARGEST = 0.1, 15.0


@dataclass(frozen=True)
class Schedule:
    """What is known ahead of time."""

    bar: np.timedelta64 = 24 * _HOUR  # the usual gap between bars
    future: Callable[[str, int], Times] | None = None  # the times of a series' next bars
    events: Mapping[str, Times] = field(default_factory=dict)  # sorted, by series

    def __reduce__(self) -> tuple[Any, ...]:
        """Only a live forecast needs the calendar, which would take every series' prices along to a worker."""
        return Schedule, (self.bar, None, self.events)


@dataclass(frozen=True)
class Pattern:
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
        return compact(self._walk(self.history.time, len(self.history), len(self.history), (1,))[0])

    def bars_ahead(self, origins: NDArray[np.int64], steps: Sequence[int]) -> Floats:
        """[origin step]: how many ordinary bars' worth of variance the next bars hold. Origins are in order."""
        history, future = self.history, self.schedule.future
        time = history.time[: origins[-1] + 1 + max(steps)]
        if future and origins[0] == len(history) - 1:
            time = np.concatenate([time, future(history.name, max(steps))])
        return self._walk(time, origins[0], origins[-1] + 1, steps)[1][origins - origins[0]]

    def _walk(self, time: Times, first: int, last: int, steps: Sequence[int]) -> tuple[Floats, Floats]:
        unit, slots = self.timescale.unit, np.zeros((last + max(steps), 3), np.int64)
        time = time[: len(slots)]
        if unit == "intraday":
            slots[: len(time), 0] = _time_of_day(time, self.schedule.bar)
        if self.timescale.brisk:
            slots[: len(time), 1] = ~np.is_busday(time.astype("datetime64[D]"))
        if (events := self.schedule.events.get(self.history.name)) is not None:
            slots[: len(time), 2] = _near_events(time, events, unit)
        if not slots.any():
            return np.ones(last), np.tile(np.array(steps, float), (last - first, 1))
        size = np.abs(self.change[:last])
        with np.errstate(all="ignore"):
            ratio = size / lagged(average(size, max(60.0, 48 * _HOUR / self.schedule.bar)))
        return _learn(ratio, slots, 0.5 ** (1 / _MEMORY), _DOUBT, first, np.array(steps))


def _time_of_day(time: Times, bar: np.timedelta64) -> NDArray[np.int64]:
    """The first bar after a break has its own slot. Short sessions count from their open, not by the clock,
    which summer time moves."""
    opens = np.append(True, np.diff(time) >= bar + _BREAK)
    starts = np.flatnonzero(opens)
    session = np.cumsum(opens) - 1
    since_open = time - time[starts][session]
    follows_short = np.append(False, since_open[starts[1:] - 1] < _LONGEST_SESSION)[session]
    clock = np.where(follows_short & (since_open < _LONGEST_SESSION), since_open, time - time.astype("M8[D]"))
    return np.where(opens, 1, 2 + clock // _SLOT)


def _near_events(time: Times, events: Times, unit: str) -> NDArray[np.int64]:
    """1 for the bars that hold an event, and 2 for the bar after, since news often comes after the close."""
    if unit != "intraday":
        period = {"monthly": "M8[M]", "yearly": "M8[Y]"}.get(unit, "M8[D]")
        time, events = time.astype(period), events.astype(period)
    whole_days = (events == events.astype("M8[D]")) & (unit == "intraday")
    passed = events[~whole_days].searchsorted(time, side="right")
    during = (np.diff(passed, prepend=passed[0]) > 0) | np.isin(time.astype("M8[D]"), events[whole_days])
    return np.where(during, 1, 2 * np.append(False, during[:-1]))


@kernel(
    numba.float64[::1],
    numba.int64[:, ::1],
    numba.float64[::1],
    numba.float64[::1],
    numba.int64,
    numba.int64[::1],
)
def _learn(ratio: Any, slots: Any, decay: Any, doubt: Any, first: int, steps: Any) -> Any:
    """Slot 0 is the ordinary bar, whose factor stays at one."""
    tables, width = slots.shape[1], slots.max() + 1
    sums, visits = np.zeros((tables, width)), np.zeros((tables, width))
    factors = np.ones((tables, width))
    realised, ahead = np.empty(len(ratio)), np.empty((len(ratio) - first, len(steps)))
    for bar in range(len(ratio)):
        realised[bar] = factors[0, slots[bar, 0]] * factors[1, slots[bar, 1]] * factors[2, slots[bar, 2]]
        for table in range(tables if ratio[bar] < np.inf else 0):
            slot = slots[bar, table]
            own = min(ratio[bar] * factors[table, slot] / realised[bar], _LARGEST)
            sums[table, slot] = decay[table] * sums[table, slot] + own
            visits[table, slot] = decay[table] * visits[table, slot] + 1
            if slot:
                ordinary = (sums[table, 0] + 1) / (visits[table, 0] + 1)
                shrunk = (sums[table, slot] / ordinary + doubt[table]) / (visits[table, slot] + doubt[table])
                factors[table, slot] = min(max(shrunk, _SMALLEST), _LARGEST)
        total, later = 0.0, bar
        for column in range(len(steps) if bar >= first else 0):
            while later < bar + steps[column]:
                later += 1
                total += (
                    factors[0, slots[later, 0]] * factors[1, slots[later, 1]] * factors[2, slots[later, 2]]
                ) ** 2
            ahead[bar - first, column] = total
    return realised, ahead
