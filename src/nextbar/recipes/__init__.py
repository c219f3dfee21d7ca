"""The classic set-ups, as settings over the layers below, and the parts to compose others from."""

from typing import TYPE_CHECKING

from nextbar.support.lazy import lazy_exports

if TYPE_CHECKING:
    from nextbar.recipes.datasets import read_series as read_series
    from nextbar.recipes.examples import (
        Examples as Examples,
        MinMax as MinMax,
        Relative as Relative,
        Series as Series,
    )
    from nextbar.recipes.fitting import Lesson as Lesson, Trainer as Trainer
    from nextbar.recipes.model import Network as Network
    from nextbar.recipes.result import Result as Result
    from nextbar.recipes.running import run as run

# Loaded on first use, because the command's help imports this package for its settings.
_MODULES = {
    "datasets": ("read_series",),
    "examples": ("Examples", "MinMax", "Relative", "Series"),
    "fitting": ("Lesson", "Trainer"),
    "model": ("Network",),
    "result": ("Result",),
    "running": ("run",),
}
__getattr__, __dir__, __all__ = lazy_exports(__name__, _MODULES)
