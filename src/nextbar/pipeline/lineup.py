"""Which models take part, and how far each is trusted before it has a record."""

from typing import NamedTuple

from nextbar.features.timescales import Timescale
from nextbar.models.baselines.ets import Ets
from nextbar.models.baselines.garch import Garch
from nextbar.models.baselines.linear import Linear
from nextbar.models.baselines.random_walk import RandomWalk
from nextbar.models.baselines.theta import Theta
from nextbar.models.networks import Networks
from nextbar.models.protocol import Model
from nextbar.pipeline.blending import Blender, Pace
from nextbar.pipeline.plan import Plan
from nextbar.settings import Settings

# Weights before any record: for a few fast series, for a pool of them, and for slow series.
_PRIORS = {
    "network": (0.78, 0.97, 0.7),
    "random_walk": (0.003, 0.002, 0.01),
    "garch": (0.18, 0.02, 0.003),
    "linear": (0.04, 0.005, 0.01),
    "ets": (0.005, 0.005, 0.03),
    "theta": (0.01, 0.01, 0.25),
}
_POOL = 10  # series, from which the networks have much more to learn from than any baseline
_FAST_PACE = Pace(learning=0.1, memory=1500, doubt=400, patience=1000)
_SLOW_PACE = Pace(learning=0.1, memory=150, doubt=20, patience=100)


class Lineup(NamedTuple):
    networks: Networks
    baselines: list[Model]
    timescale: Timescale

    @classmethod
    def of(cls, settings: Settings, timescale: Timescale, reach: int) -> "Lineup":
        baselines: list[Model] = [RandomWalk(), Garch(), Linear()]
        if timescale.slow or timescale.unit == "weekly":
            baselines += [Ets(timescale.season), Theta(timescale.season)]
        return cls(Networks(settings, timescale, reach), baselines, timescale)

    @property
    def models(self) -> list[Model]:
        return [self.networks, *self.baselines]

    def blender(self, plan: Plan) -> Blender:
        first = (*plan.folds, plan.live)[0]
        kind = 2 if self.timescale.slow else int(len(first.series) >= _POOL)
        priors = {model.name: _PRIORS[model.name][kind] for model in self.models}
        return Blender(priors, plan.steps, _SLOW_PACE if self.timescale.slow else _FAST_PACE)
