"""Public names that are imported on first use."""

from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from typing import Any


def lazy_exports(
    package: str, modules: Mapping[str, Collection[str]], names: list[str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, from the names that each of its modules holds."""

    def find(name: str) -> Any:
        for module, exported in modules.items():
            if name in exported:
                return getattr(import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find, lambda: names
