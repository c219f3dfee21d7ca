"""Results go to standard output; progress, notes and errors to standard error."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from nextbar.report.terminal.text import plain
from nextbar.support.progress import shown_by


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


def say(message: str) -> None:
    messages.print(plain(message), soft_wrap=True)


def show_error(error: Exception | str) -> None:
    indented = str(error).replace("\n", "\n       ")
    messages.print(plain("error: ", "bold red") + plain(indented), soft_wrap=True)


@contextmanager
def progress_bars() -> Iterator[None]:
    from rich.progress import Progress

    bars = Progress(console=messages.console, transient=True, disable=not messages.console.is_terminal)
    with bars, shown_by(lambda label, total: partial(bars.advance, bars.add_task(label, total=total))):
        yield


class _GuardedOutput(io.RawIOBase):
    """Keeps a failed write's error instead of raising it, and discards whatever follows."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._raw = getattr(stream.buffer, "raw", stream.buffer)  # `python -u` has no buffer between
        self.error: OSError | None = None

    def as_text(self) -> io.TextIOWrapper:
        # Redirected output on Windows has a code page that lacks most characters.
        buffer = io.BufferedWriter(self)
        return io.TextIOWrapper(buffer, self._stream.encoding, "replace", line_buffering=True)

    def write(self, data: Any) -> int:
        if not self.error:
            try:
                return self._raw.write(data)
            except OSError as error:
                self.error = error
        return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._raw.fileno()

    def isatty(self) -> bool:
        return self._raw.isatty()


@contextmanager
def guarded_streams() -> Iterator[None]:
    """Let a command finish, and write its files, whatever becomes of its standard streams."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:  # closed, so the next file to be opened would take its place
            null = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(null, True)
            setattr(sys, name, os.fdopen(null, "w" if descriptor else "r", closefd=False))
    output = _GuardedOutput(sys.stdout)
    sys.stdout, sys.stderr = output.as_text(), _GuardedOutput(sys.stderr).as_text()
    try:
        yield
    finally:
        sys.stdout.flush()
        # A reader that leaves, as `head` does, has what it wanted. A full disk has lost the results.
        if (error := output.error) and not isinstance(error, BrokenPipeError):
            show_error(f"cannot write to standard output: {error.strerror}.\nRedirect it elsewhere.")
            sys.exit(2)
