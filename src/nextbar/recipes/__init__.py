"""The classic set-ups, as settings over the layers below, and the parts to compose others from."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nextbar.recipes.examples import Examples, Series
    from nextbar.recipes.fitting import Lesson, Trainer
    from nextbar.recipes.inputs import read_series
    from nextbar.recipes.network import Network
    from nextbar.recipes.result import Result
    from nextbar.recipes.running import run
    from nextbar.recipes.scaling import MinMax, Relative

__all__ = [
    "Examples",
    "Lesson",
    "MinMax",
    "Network",
    "Relative",
    "Result",
    "Series",
    "Trainer",
    "read_series",
    "run",
]

# Loaded on first use, because the command's help imports this package for its settings.
_MODULES = {
    "Examples": "examples",
    "Series": "examples",
    "Lesson": "fitting",
    "Trainer": "fitting",
    "read_series": "inputs",
    "Network": "network",
    "Result": "result",
    "run": "running",
    "MinMax": "scaling",
    "Relative": "scaling",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
