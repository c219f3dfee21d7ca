"""What can be forecast beside the close. To add a target, write its class and list it here."""

from nextbar.features.panel import Panel
from nextbar.models.targets.base import Target
from nextbar.models.targets.candle import Candle
from nextbar.models.targets.segment import Segment
from nextbar.models.targets.trend import Trend
from nextbar.models.targets.volatility import Volatility
from nextbar.settings import Settings
from nextbar.support.errors import InputError

TARGETS: dict[str, type[Target]] = {kind.name: kind for kind in (Candle, Trend, Segment, Volatility)}


def chosen_targets(settings: Settings, panel: Panel) -> list[Target]:
    """Those other than the close, which is always forecast."""
    if unknown := [name for name in settings.target if name not in ("close", *TARGETS)]:
        raise InputError(f"there is no --target {unknown[0]!r}.\nChoose from close, {', '.join(TARGETS)}.")
    return [kind(settings, panel) for name, kind in TARGETS.items() if name in settings.target]
