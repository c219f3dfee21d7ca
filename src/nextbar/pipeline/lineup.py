"""Which models take part, and how far each is trusted before it has a record."""

from typing import NamedTuple

from nextbar.features.timescales import Timescale
from nextbar.models.ets import Ets
from nextbar.models.garch import Garch
from nextbar.models.linear import Linear
from nextbar.models.networks import Networks
from nextbar.models.protocol import Model
from nextbar.models.random_walk import RandomWalk
from nextbar.models.theta import Theta
from nextbar.pipeline.blending import Blender, Pace
from nextbar.settings import Settings

_FAST_PRIORS = {
    "network": 0.88,
    "random_walk": 0.003,
    "garch": 0.09,
    "linear": 0.02,
    "ets": 0.005,
    "theta": 0.01,
}
_SLOW_PRIORS = {
    "network": 0.7,
    "random_walk": 0.01,
    "garch": 0.003,
    "linear": 0.01,
    "ets": 0.03,
    "theta": 0.25,
}
_FAST_PACE = Pace(learning=0.1, memory=1500, doubt=400, patience=1000)
_SLOW_PACE = Pace(learning=0.1, memory=150, doubt=20, patience=100)


class Lineup(NamedTuple):
    models: list[Model]  # the networks first
    timescale: Timescale

    @classmethod
    def of(cls, settings: Settings, timescale: Timescale, reach: int) -> "Lineup":
        models: list[Model] = [Networks(settings, timescale, reach), RandomWalk(), Garch(), Linear()]
        if timescale.slow or timescale.unit == "weekly":
            models += [Ets(timescale.season), Theta(timescale.season)]
        return cls(models, timescale)

    def blender(self, steps: tuple[int, ...]) -> Blender:
        priors, pace = (_SLOW_PRIORS, _SLOW_PACE) if self.timescale.slow else (_FAST_PRIORS, _FAST_PACE)
        return Blender({model.name: priors[model.name] for model in self.models}, steps, pace)
