"""What the user is given: the models blended by their record so far, with the ranges calibrated.

Each series and step keeps its own record. A forecast enters it only on the bar when its outcome arrives.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextbar.features.asset import Asset
from nextbar.models.networks import between_steps
from nextbar.models.protocol import Quantiles
from nextbar.pipeline import online
from nextbar.settings import LEVELS


class Pace(NamedTuple):
    """How quickly the record counts, in outcomes of one bar."""

    learning: float  # log weight lost for each average loss
    memory: float  # of the losses
    doubt: float  # the calibration's starting evidence that all is well
    patience: float  # the calibration's memory


class Record(NamedTuple):
    """One series' state, updated in place."""

    issued: NDArray[np.int64]  # [1]: forecasts so far
    regret: NDArray[np.float64]  # [step model]: discounted losses, in average losses
    usual_loss: NDArray[np.float64]  # [step]
    stretch: NDArray[np.float64]  # [step range]: logs
    pending: NDArray[np.float32]  # [bar step model+1 level]: a ring of the latest forecasts, the blend's last

    @classmethod
    def empty(cls, steps: Sequence[int], models: int) -> "Record":
        count = len(steps)
        pending = np.zeros((max(steps), count, models + 1, len(LEVELS)), np.float32)
        return cls(
            np.zeros(1, np.int64),
            np.zeros((count, models)),
            np.zeros(count),
            np.zeros((count, len(online.RANGES))),
            pending,
        )


class Blender:
    """Feed it each series' origins in order and without gaps."""

    def __init__(self, priors: Mapping[str, float], steps: Sequence[int], pace: Pace) -> None:
        self.priors, self.steps, self.pace = priors, tuple(steps), pace
        self.records: dict[str, Record] = {}

    def record(self, name: str) -> Record:
        if name not in self.records:
            self.records[name] = Record.empty(self.steps, len(self.priors))
        return self.records[name]

    def advance(
        self, asset: Asset, origins: NDArray[np.int64], quantiles: Mapping[str, Quantiles]
    ) -> Quantiles:
        """Take in the outcomes that arrive at each origin, then blend that origin's forecasts."""
        arrived = [asset.outcomes(np.maximum(origins - step, 0), np.array([step])) for step in self.steps]
        outcomes = np.where(asset.halted[origins, None], np.nan, np.hstack(arrived))
        return self._blend(self.record(asset.history.name), self.steps, outcomes, quantiles)

    def extend(self, name: str, steps: Sequence[int], quantiles: Mapping[str, Quantiles]) -> Quantiles:
        """Blend the latest origin's forecasts at other steps, by interpolating its record."""
        record, blank = self.records[name], Record.empty((1,) * len(steps), len(self.priors))
        regret, stretch = (
            between_steps(part[None], self.steps, steps)[0] for part in (record.regret, record.stretch)
        )
        filled = blank._replace(regret=np.ascontiguousarray(regret), stretch=np.ascontiguousarray(stretch))
        return self._blend(filled, steps, np.zeros((1, len(steps))), quantiles)

    def weights(self, name: str) -> NDArray[np.float64]:
        """[step model], as they now stand."""
        regret = self.record(name).regret
        weights = np.array(list(self.priors.values())) * np.exp(regret.min(axis=1, keepdims=True) - regret)
        return weights / weights.sum(axis=1, keepdims=True)

    def _blend(
        self, record: Record, steps: Sequence[int], arrived: NDArray[Any], quantiles: Mapping[str, Quantiles]
    ) -> Quantiles:
        stacked = np.stack([quantiles[model] for model in self.priors], axis=2, dtype=np.float32)
        blended = np.empty((*stacked.shape[:2], len(LEVELS)), np.float32)
        priors, pace = np.log(list(self.priors.values())), np.array(self.pace)
        online.advance(
            *record,
            np.array(steps),
            np.ascontiguousarray(arrived),
            np.ascontiguousarray(stacked),
            priors,
            pace,
            blended,
        )
        return blended
