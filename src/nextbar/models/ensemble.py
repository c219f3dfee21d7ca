"""An ensemble of recurrent networks: its shape, what it is shown, and its mean prediction."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nextbar.engine.devices import choose_device
from nextbar.engine.heads.classes import ClassHead
from nextbar.engine.heads.quantiles import QuantileHead
from nextbar.engine.population import Architecture
from nextbar.engine.sampling import Rows, Windows
from nextbar.features.labels import Labels
from nextbar.features.panel import Panel
from nextbar.models.prediction import mean_prediction
from nextbar.models.protocol import Origins, State
from nextbar.settings import Settings


@dataclass(frozen=True, eq=False)
class Ensemble:
    """It holds no weights: `fit_courses` puts those in a state for each fold."""

    settings: Settings
    head: QuantileHead | ClassHead
    name: str = ""  # keys its members' random streams and its part of a state; the close has none
    inputs: NDArray[np.float32] | None = None  # the panel's and then more of its own, if it has any

    def inputs_of(self, panel: Panel) -> NDArray[np.float32]:
        return panel.inputs.values if self.inputs is None else self.inputs

    def window_length(self, panel: Panel) -> int:
        return self.settings.window or panel.timescale.window

    def architecture(self, panel: Panel, series: int) -> Architecture:
        """`series` counts those that it is trained on, which a later panel may not match."""
        settings = self.settings
        return Architecture(
            self.inputs_of(panel).shape[1],
            self.head.outputs,
            settings.cell,
            settings.hidden,
            settings.layers,
            settings.dropout,
            settings.bidirectional,
            series=series + 1,  # the last is never trained, and stands for any new series
            embedding=settings.embedding,
            constants=self.head.constants,
            forget_bias=1.5,
            head_scale=0.1,
        )

    def windows(self, panel: Panel, labels: Labels) -> Windows:
        rows = Rows(self.inputs_of(panel), *labels, np.array(list(panel.starts.values())))
        length = self.window_length(panel)
        burn_in = length * 3 // 16
        return Windows(
            rows, length, burn_in, self.settings.bidirectional, choose_device(self.settings.device)
        )

    def predict(self, state: State, panel: Panel, origins: Origins) -> NDArray[np.float32]:
        """[origin label ...]: the mean of the members' predictions."""
        no_columns = (len(panel.inputs.values), 0)
        windows = self.windows(
            panel, Labels(np.empty(no_columns, np.float32), np.empty(no_columns, np.int64))
        )
        own = state | {key: state[self.name + key] for key in ("weights", "informed")}
        design = self.architecture(panel, len(state["series"]))
        return mean_prediction(design, self.head.predict, windows, own, panel, origins)
