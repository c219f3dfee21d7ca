"""A model with no recurrent layer, differentiated by hand: on ten points, autograd is most of a step."""

import numpy as np
import torch

from nextbar.engine.population import Architecture, Population, Streams
from nextbar.engine.sampling import Batch


class Line(Population):
    """One member with one input and one output, trained on the mean squared error."""

    @staticmethod
    def suits(design: Architecture, device: torch.device) -> bool:
        return design.shapes == {"head": (2, 1)} and device.type == "cpu"

    def __call__(self, batch: Batch, streams: Streams | None = None) -> torch.Tensor:
        slope, intercept = self.weights[0, :2].tolist()
        self._batch, self._outputs = batch, (batch.inputs * slope).add_(intercept)
        return self._outputs

    def gradient(self, losses: torch.Tensor) -> torch.Tensor:
        """Of the loss on the last batch that it was called on."""
        errors, gradient = (self._outputs - self._batch.targets).numpy().ravel(), self._gradient.numpy()[0]
        with np.errstate(all="ignore"):  # the training loop reports a divergence
            gradient[:2] = errors @ self._batch.inputs.numpy().ravel(), errors.sum()
            gradient *= 2 / len(errors)
        return self._gradient
