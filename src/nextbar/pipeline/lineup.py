"""Which models take part."""

from nextbar.features.timescales import Timescale
from nextbar.models.garch import Garch
from nextbar.models.linear import Linear
from nextbar.models.networks import Networks
from nextbar.models.protocol import Model
from nextbar.models.random_walk import RandomWalk
from nextbar.settings import Settings


def lineup(settings: Settings, timescale: Timescale, reach: int) -> list[Model]:
    return [Networks(settings, timescale, reach), RandomWalk(), Garch(), Linear()]
