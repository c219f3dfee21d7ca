"""Dated, calibrated price forecasts from recurrent networks, with walk-forward evidence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nextbar.errors import InputError

if TYPE_CHECKING:
    from nextbar.api.auditing import Audit, audit
    from nextbar.api.backtesting import Backtest, backtest
    from nextbar.api.comparing import Comparison, compare
    from nextbar.api.fetching import fetch
    from nextbar.api.forecast import Forecast
    from nextbar.api.forecaster import Forecaster, load
    from nextbar.api.reading import read
    from nextbar.api.scoring import Scorecard, score
    from nextbar.api.trading import Trades, trade

__all__ = [
    "Audit",
    "Backtest",
    "Comparison",
    "Forecast",
    "Forecaster",
    "InputError",
    "Scorecard",
    "Trades",
    "audit",
    "backtest",
    "compare",
    "fetch",
    "load",
    "read",
    "score",
    "trade",
]

# Loaded on first use, so that the command starts quickly and reading a file never loads PyTorch.
_MODULES = {
    "Audit": "auditing",
    "audit": "auditing",
    "Backtest": "backtesting",
    "backtest": "backtesting",
    "Comparison": "comparing",
    "compare": "comparing",
    "fetch": "fetching",
    "Forecast": "forecast",
    "Forecaster": "forecaster",
    "load": "forecaster",
    "read": "reading",
    "Scorecard": "scoring",
    "score": "scoring",
    "Trades": "trading",
    "trade": "trading",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'nextbar' has no attribute {name!r}")
    return getattr(import_module(f"nextbar.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
