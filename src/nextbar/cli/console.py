"""Results go to standard output; progress, notes and errors to standard error."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from nextbar.progress import shown_by
from nextbar.report.text import plain


class _Stream:
    """A Rich console that is made on first use, so that `--help` never loads Rich."""

    def __init__(self, stderr: bool) -> None:
        self._stderr = stderr

    @cached_property
    def console(self) -> Any:
        from rich.console import Console

        return Console(stderr=self._stderr, highlight=False)

    def print(self, *renderables: Any, **options: Any) -> None:
        self.console.print(*renderables, **options)


results, messages = _Stream(stderr=False), _Stream(stderr=True)


class NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        messages.print(plain("note: ", "yellow") + plain(record.getMessage()), soft_wrap=True)


@contextmanager
def notes_shown() -> Iterator[None]:
    logger, handler = logging.getLogger("nextbar"), NoteHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


def show_error(error: Exception) -> None:
    indented = str(error).replace("\n", "\n       ")
    messages.print(plain("error: ", "bold red") + plain(indented), soft_wrap=True)


@contextmanager
def progress_bars() -> Iterator[None]:
    from rich.progress import Progress

    bars = Progress(console=messages.console, transient=True, disable=not messages.console.is_terminal)
    with bars, shown_by(lambda label, total: partial(bars.advance, bars.add_task(label, total=total))):
        yield
