"""Dated, calibrated price forecasts from recurrent networks, with walk-forward evidence."""

from typing import TYPE_CHECKING

from nextbar.support.errors import InputError
from nextbar.support.lazy import lazy_exports

if TYPE_CHECKING:
    from nextbar.api.backtesting import Backtest, backtest
    from nextbar.api.fetching import fetch
    from nextbar.api.forecast import Forecast
    from nextbar.api.forecaster import Forecaster, load
    from nextbar.api.reading import read
    from nextbar.tools.audit.auditing import Audit, audit
    from nextbar.tools.compare.comparison import Comparison, compare
    from nextbar.tools.score.scorecard import Scorecard, score
    from nextbar.tools.trade.trades import Trades, trade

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
    "api.backtesting": ("Backtest", "backtest"),
    "api.fetching": ("fetch",),
    "api.forecast": ("Forecast",),
    "api.forecaster": ("Forecaster", "load"),
    "api.reading": ("read",),
    "tools.audit.auditing": ("Audit", "audit"),
    "tools.compare.comparison": ("Comparison", "compare"),
    "tools.score.scorecard": ("Scorecard", "score"),
    "tools.trade.trades": ("Trades", "trade"),
}


__getattr__, __dir__ = lazy_exports(__name__, _MODULES, __all__)
