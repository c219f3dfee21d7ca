"""The error that users are meant to see."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """The data or the options cannot be used. The message names the cause and, on a new line, the fix."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which of nextbar's extras installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f'this needs the {error.name} package, which is not installed.\nRun: pip install "nextbar[{extra}]"'
        ) from error


class LookAheadError(InputError):
    """A user's own feature depends on later data."""
