"""The files that a job has read, so that its results never replace one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from nextbar.errors import InputError

_read: ContextVar[list[Path] | None] = ContextVar("read", default=None)


@contextmanager
def keeping_inputs(earlier: Iterable[str] = ()) -> Iterator[None]:
    """Protect the files read within this block, and those that were read `earlier`."""
    token = _read.set([*(_read.get() or ()), *map(Path, earlier)])
    try:
        yield
    finally:
        _read.reset(token)


def note_read(path: Path) -> None:
    if (paths := _read.get()) is not None:
        paths.append(path)


def check_not_an_input(target: Path) -> None:
    if target.exists() and any(path.exists() and path.samefile(target) for path in _read.get() or ()):
        raise InputError(
            f"the results would replace {target}, which was read as input.\nWrite them elsewhere."
        )
