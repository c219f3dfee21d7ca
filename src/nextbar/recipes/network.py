"""A trained network with its scaler: prices in, prices out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from nextbar.engine.population import Architecture, Population
from nextbar.engine.sampling import Batch, Windows
from nextbar.engine.threads import map_groups
from nextbar.features.trailing import Floats
from nextbar.recipes.examples import Examples, Indices, Series
from nextbar.recipes.scaling import Scaler
from nextbar.recipes.weights import Weights, to_named
from nextbar.support.errors import InputError

_AT_ONCE = 128


@dataclass(frozen=True)
class Network:
    design: Architecture
    weights: Weights
    scaler: Scaler
    steps: int
    names: tuple[str, ...] = ()  # of the series in its embedding

    def state_dict(self) -> dict[str, torch.Tensor]:
        """For a PyTorch module with the layers `recurrent`, `head` and, if there is one, `embedding`."""
        return {name: torch.tensor(part) for name, part in to_named(self.design, self.weights).items()}

    def examples(self, series: Sequence[Series]) -> Examples:
        return Examples(series, self.scaler, self.steps, self.design.inputs)

    def outputs(self, examples: Examples, ends: Indices) -> NDArray[np.float32]:
        """[step example output], scaled. There is one step unless the network answers at every step."""
        population, windows = Population(self.design, [self.weights]), Windows(examples.rows, self.steps)
        identities = self._identities(examples.series)

        @torch.no_grad()
        def answer(chunk: Indices) -> NDArray[np.float32]:
            batch = windows.ending_at(chunk[None], np.zeros(1, np.int64))
            return population(batch._replace(series=identities[batch.series]))[0].numpy().copy()

        chunks = [ends[at : at + _AT_ONCE] for at in range(0, len(ends), _AT_ONCE)]
        size = self.design.group_size(self.steps, _AT_ONCE, torch.device("cpu"))
        answers = map_groups(lambda group: [answer(chunk) for chunk in group], chunks, size)
        return (
            np.concatenate(answers, axis=1) if answers else np.empty((1, 0, self.design.outputs), np.float32)
        )

    def predict(self, examples: Examples, ends: Indices) -> Floats:
        """[example price]: the window that follows each example."""
        outputs = self.outputs(examples, ends)[-1].astype(np.float64)
        return _finite(self.scaler.restore(outputs, examples.prices[ends, -1:]))

    @torch.no_grad()
    def forecast(self, series: Sequence[Series], horizon: int) -> Floats:
        """[series step] in today's quoted units, by feeding each prediction back in as if it had happened."""
        population, size = Population(self.design, [self.weights]), self.design.inputs
        seen, identities = (self.steps + 1) * size, self._identities(series)[None]
        path = np.array([own.level[-seen:] for own in series])
        while path.shape[1] < seen + horizon:
            windows = self.scaler.scale(path[:, -seen:].reshape(len(series), -1, size))[:, 1:]
            inputs = torch.from_numpy(windows.swapaxes(0, 1)[None]).float().contiguous()
            outputs = population(Batch(inputs, inputs, series=identities))[0, -1].double().numpy()
            with np.errstate(all="ignore"):
                path = np.hstack([path, _finite(self.scaler.restore(outputs, path[:, -1:]))])
        return path[:, seen : seen + horizon] / np.array([own.shares[-1:] for own in series])

    def _identities(self, series: Sequence[Series]) -> torch.Tensor:
        rows = {name: row for row, name in enumerate(self.names)}
        if unknown := [own.name for own in series if self.design.embedding and own.name not in rows]:
            raise InputError(
                f"this model has an embedding for each series that it was trained on, and none for {unknown[0]}.\n"
                "Choose known ones with --series, or train again."
            )
        return torch.tensor([rows.get(own.name, 0) for own in series])


def _finite(prices: Floats) -> Floats:
    if not np.isfinite(prices).all():
        raise InputError("the predictions overflowed.\nLower the learning rate, or use a shorter --horizon.")
    return prices
