"""Results go to standard output; progress, notes and errors to standard error."""

import logging

from rich.console import Console

from nextbar.report.text import plain

results = Console(highlight=False)
messages = Console(stderr=True, highlight=False)


class NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        messages.print(plain("note: ", "yellow") + plain(record.getMessage()), soft_wrap=True)


def show_error(error: Exception) -> None:
    indented = str(error).replace("\n", "\n       ")
    messages.print(plain("error: ", "bold red") + plain(indented), soft_wrap=True)
