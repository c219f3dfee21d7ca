"""The one training loop."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from nextbar.engine.cpu.threads import stop_if_cancelled
from nextbar.engine.cuda import is_gpu, upload
from nextbar.engine.cuda.graphs import GraphedFunction
from nextbar.engine.optimisers import Optimiser
from nextbar.engine.population import Population, Weights
from nextbar.engine.recurrence import is_fused
from nextbar.engine.sampling import Batch, Streams
from nextbar.engine.stopping import StopRule
from nextbar.support.arrays import Flags, Floats32

# (outputs, targets, the population's constants if it has any) -> one loss per member.
# On a GPU it is replayed as a graph: it must not read values back, and any other data it uses is frozen.
Loss = Callable[[torch.Tensor, torch.Tensor, torch.Tensor | None], torch.Tensor]
# (batch, step, active members) -> each member's loss, and whether its gradient was finite
_Update = Callable[[Batch, int, Flags], Any]

_UNREAD_STEPS = 100  # a GPU is left to run this far ahead before the host looks for divergence


@dataclass(frozen=True)
class Trained:
    """One member after training."""

    weights: Weights
    losses: Floats32  # on each step's batch
    diverged: bool  # its loss, gradient or weights stopped being finite: do not forecast with it


class Step(NamedTuple):
    """What an observer is shown after each update. It must change nothing and draw on no member's stream."""

    taken: int  # steps so far, this one included
    population: Population
    optimiser: Optimiser
    loss: Loss
    batch: Batch
    losses: Floats32  # [member], on the batch before the update
    trained: Flags  # [member]: took part in this step
    continuing: Flags  # [member]: will take part in the next


Observer = Callable[[Step], object]


def evaluate(
    population: Population, batch: Batch, loss: Loss, noise: Streams | torch.Tensor | None = None
) -> torch.Tensor:
    return loss(population(batch, noise), batch.targets, population.parts.get("constants"))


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
    on_gpu = is_gpu(population.weights.device)
    update = (_gpu_update if on_gpu else _cpu_update)(population, loss, optimiser, streams)
    unread: list[Any] = []  # the results of updates, since reading them waits for a GPU
    unread_active: list[Flags] = []

    def read_results() -> None:
        results = torch.stack(unread).cpu() if on_gpu and unread else unread
        for (losses, finite), asked in zip(results, unread_active, strict=True):
            latest = losses.numpy()
            history.extend(latest.tobytes())  # a list of arrays would take a hundred times the memory
            np.add(taken, asked & ~diverged, out=taken)
            np.logical_or(diverged, asked & ~(np.asarray(finite, bool) & np.isfinite(latest)), out=diverged)
        unread.clear()
        unread_active.clear()

    for step, batch in enumerate(batches):
        stop_if_cancelled()
        unread.append(update(batch, step, active))
        unread_active.append(active)
        losses = unread[-1][0]
        if observers or not on_gpu or len(unread) == _UNREAD_STEPS:
            read_results()
        trained, active = active, active & ~(diverged | stop(step + 1, losses, population))
        for observe in observers:
            observe(Step(step + 1, population, optimiser, loss, batch, losses.cpu().numpy(), trained, active))
        if not active.any():
            break
    read_results()
    curves = np.frombuffer(history, np.float32).reshape(-1, len(population)).T
    return [
        Trained(weights, curves[m, : taken[m]], bool(diverged[m] or not np.isfinite(weights).all()))
        for m, weights in enumerate(population.members())
    ]


def _cpu_update(population: Population, loss: Loss, optimiser: Optimiser, streams: Streams) -> _Update:
    def update(batch: Batch, step: int, active: Flags) -> Any:
        losses = evaluate(population, batch, loss, streams)
        finite = optimiser.update(population.weights, population.gradient(losses), step, active)
        return losses.detach(), finite

    return update


def _gpu_update(population: Population, loss: Loss, optimiser: Optimiser, streams: Streams) -> _Update:
    """Queues each step without waiting for it."""
    architecture, device = population.architecture, population.weights.device
    first_keys = None
    if architecture.dropout:
        first_keys = np.stack([stream.integers(2**62, size=architecture.layers) for stream in streams], 1)

    # It must not refer to `graphed`: a cycle keeps the graphs until a collection, which may fall in a capture.
    def eager(scalars: torch.Tensor, keys: torch.Tensor | None, *parts: Any) -> torch.Tensor:
        losses = evaluate(population, Batch(*parts), loss, keys)
        finite = optimiser.update_on_gpu(population.weights, population.gradient(losses), scalars)
        return torch.stack([losses.detach(), finite.float()])

    graphed = GraphedFunction(eager, device)

    def update(batch: Batch, step: int, active: Flags) -> Any:
        scalars = upload(optimiser.gpu_scalars(step, active), device)
        keys = None if first_keys is None else upload(first_keys + step, device)
        # cuDNN reads the lengths on the host, which a graph cannot do.
        waits = batch.lengths is not None and not is_fused(architecture.cell, architecture.hidden, 0, device)
        return (eager if waits else graphed)(scalars, keys, *batch)

    return update
