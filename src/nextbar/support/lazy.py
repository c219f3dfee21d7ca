"""Public names that are imported on first use."""

from collections.abc import Collection, Mapping
from importlib import import_module
from typing import Any


def lazy_exports(package: str, modules: Mapping[str, Collection[str]]) -> tuple[Any, Any, list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`, from the names that each of its modules holds."""
    homes = {name: module for module, names in modules.items() for name in names}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find, lambda: sorted(homes), sorted(homes)
