"""Results go to standard output; progress, notes and errors to standard error."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console

from nextbar.progress import shown_by
from nextbar.report.text import plain

results = Console(highlight=False)
messages = Console(stderr=True, highlight=False)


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

    bars = Progress(console=messages, transient=True, disable=not messages.is_terminal)
    with bars, shown_by(lambda label, total: partial(bars.advance, bars.add_task(label, total=total))):
        yield
