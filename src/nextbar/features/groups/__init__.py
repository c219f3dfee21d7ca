"""The networks' inputs, in named groups."""

from nextbar.features.groups import builtin
from nextbar.features.groups.earnings import earnings_rhythm
from nextbar.features.groups.view import Group, View

__all__ = ["GROUPS", "OPTIONAL_GROUPS", "Group", "View"]

GROUPS = {
    "returns": Group(builtin.returns),
    "volatility": Group(builtin.volatility, directional=False),
    "calendar": Group(builtin.calendar),
    "ranges": Group(builtin.ranges, directional=False, reads=("high", "low"), ranges_in_volatility=True),
    "candle": Group(builtin.candle, reads=("high", "low", "open")),
    "volume": Group(builtin.volume, reads=("volume",)),
    "earnings": Group(earnings_rhythm, directional=False),
    "market": Group(builtin.market, needs_market=True),
    "zscores": Group(builtin.zscores),
    "delivery": Group(builtin.delivery),
    "phases": Group(builtin.phases, phases_in_volatility=True),
}
OPTIONAL_GROUPS = {"zscores", "delivery", "phases"}  # the others are used by default
