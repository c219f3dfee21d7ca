"""How long jobs report their progress: to nobody, unless a caller such as the command line listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Advance = Callable[[int], object]
Display = Callable[[str, int], Advance]


def nobody(label: str, total: int) -> Advance:
    """The display that shows nothing."""
    return lambda done: None


_display: ContextVar[Display] = ContextVar("display", default=nobody)


def track(label: str, total: int) -> Advance:
    """Announce a job. The function returned counts finished units, from any thread."""
    return _display.get()(label, total)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
