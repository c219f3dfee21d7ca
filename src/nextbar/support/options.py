"""Options declared once, as dataclass fields, for Python, the command line and config files.

Plain dataclasses keep `--help` quick: pydantic loads only when values are checked.
"""

import difflib
from collections.abc import Mapping
from dataclasses import field, fields
from typing import Any, TypeVar

from nextbar.support.errors import InputError

Options = TypeVar("Options")

_TIMES = ("datetime", "Timestamp", "datetime64", "Period")


def option(default: Any, description: str, **constraints: Any) -> Any:
    """A field with its help text, an optional `metavar`, and pydantic's constraints such as `ge`."""
    return field(default=default, metadata={"description": description, **constraints})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def names(kind: Any) -> list[str]:
    return [declared.name for declared in fields(kind)]


def take(kind: Any, values: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the values that belong to `kind`."""
    return {name: values.pop(name) for name in names(kind) if name in values}


def validate(kind: type[Options], values: Mapping[str, Any]) -> Options:
    """Build `kind` from loosely typed values, or say which option is wrong."""
    from pydantic import TypeAdapter, ValidationError

    for name in values:
        if name not in names(kind):
            close = difflib.get_close_matches(name, names(kind), n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(names(kind))}."
            raise InputError(f"there is no option {name!r}.\n{hint}")
    # pandas and NumPy times are as good as their text.
    values = {name: str(value) if type(value).__name__ in _TIMES else value for name, value in values.items()}
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        if first["loc"]:
            name = str(first["loc"][0])
            reason = f"{flag(name)} cannot be {values[name]!r}: {reason[0].lower()}{reason[1:]}."
        raise InputError(reason) from None
