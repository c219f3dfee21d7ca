"""The one training loop."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from nextbar.engine.optimisers import Optimiser
from nextbar.engine.population import Population, Streams
from nextbar.engine.sampling import Batch
from nextbar.engine.stopping import StopRule
from nextbar.engine.threads import stop_if_cancelled

# (outputs, targets, the population's constants if it has any) -> one loss per member
Loss = Callable[[torch.Tensor, torch.Tensor, torch.Tensor | None], torch.Tensor]


@dataclass(frozen=True)
class Trained:
    """One member after training."""

    weights: NDArray[np.float32]
    losses: NDArray[np.float32]  # on each step's batch
    diverged: bool  # its loss, gradient or weights stopped being finite: do not forecast with it


class Step(NamedTuple):
    """What an observer is shown after each update. It must change nothing and draw on no member's stream."""

    taken: int  # steps so far, this one included
    population: Population
    optimiser: Optimiser
    loss: Loss
    batch: Batch
    losses: NDArray[np.float32]  # [member], on the batch before the update
    trained: NDArray[np.bool_]  # [member]: took part in this step
    continuing: NDArray[np.bool_]  # [member]: will take part in the next


Observer = Callable[[Step], object]


def evaluate(
    population: Population, batch: Batch, loss: Loss, streams: Streams | None = None
) -> torch.Tensor:
    return loss(population(batch, streams), batch.targets, population.parts.get("constants"))


def train(
    population: Population,
    batches: Iterable[Batch],
    loss: Loss,
    optimiser: Optimiser,
    stop: StopRule,
    streams: Streams,
    observers: Sequence[Observer] = (),
) -> list[Trained]:
    """Train in place until every member has finished or diverged, or the batches run out."""
    active = np.ones(len(population), bool)
    diverged, taken, history = ~active, np.zeros(len(population), int), bytearray()
    for step, batch in enumerate(batches):
        stop_if_cancelled()
        losses = evaluate(population, batch, loss, streams)
        finite = optimiser.update(population.weights, population.gradient(losses), step, active)
        latest = losses.detach().cpu().numpy()
        history += latest.tobytes()  # a list of arrays would take a hundred times the memory
        taken += active
        diverged |= active & ~(finite & np.isfinite(latest))
        trained, active = active, active & ~(diverged | stop(step + 1, latest, population))
        for observe in observers:
            observe(Step(step + 1, population, optimiser, loss, batch, latest, trained, active))
        if not active.any():
            break
    curves = np.frombuffer(history, np.float32).reshape(-1, len(population)).T
    return [
        Trained(weights, curves[m, : taken[m]], bool(diverged[m] or not np.isfinite(weights).all()))
        for m, weights in enumerate(population.members())
    ]
