"""The one training loop."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from nextbar.engine.cuda import is_gpu, upload
from nextbar.engine.cuda.graphs import Replayed
from nextbar.engine.optimisers import Optimiser
from nextbar.engine.population import Population, Streams
from nextbar.engine.recurrence import is_fused
from nextbar.engine.sampling import Batch
from nextbar.engine.stopping import StopRule
from nextbar.engine.threads import stop_if_cancelled

# (outputs, targets, the population's constants if it has any) -> one loss per member.
# On a GPU it is replayed as a graph: it must not read values back, and any other data it uses is frozen.
Loss = Callable[[torch.Tensor, torch.Tensor, torch.Tensor | None], torch.Tensor]
# A step's losses, whose gradient was finite, and who was asked to take part; each [member]
_Outcome = tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.bool_]]

_UNREAD_STEPS = 100  # a GPU is left to run this far ahead before the host looks for divergence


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
    steps = (_GpuSteps if is_gpu(population.weights.device) else _CpuSteps)(
        population, loss, optimiser, streams
    )

    def catch_up() -> None:
        for latest, finite, asked in steps.outcomes():
            history.extend(latest.tobytes())  # a list of arrays would take a hundred times the memory
            np.add(taken, asked & ~diverged, out=taken)
            np.logical_or(diverged, asked & ~(finite & np.isfinite(latest)), out=diverged)

    for step, batch in enumerate(batches):
        stop_if_cancelled()
        losses = steps.take(batch, step, active)
        if observers or (step + 1) % steps.read_every == 0:
            catch_up()
        trained, active = active, active & ~(diverged | stop(step + 1, losses, population))
        for observe in observers:
            observe(Step(step + 1, population, optimiser, loss, batch, losses.cpu().numpy(), trained, active))
        if not active.any():
            break
    catch_up()
    curves = np.frombuffer(history, np.float32).reshape(-1, len(population)).T
    return [
        Trained(weights, curves[m, : taken[m]], bool(diverged[m] or not np.isfinite(weights).all()))
        for m, weights in enumerate(population.members())
    ]


class _CpuSteps:
    read_every = 1

    def __init__(self, population: Population, loss: Loss, optimiser: Optimiser, streams: Streams) -> None:
        self._population, self._loss, self._optimiser, self._streams = population, loss, optimiser, streams
        self._unread: list[_Outcome] = []

    def take(self, batch: Batch, step: int, active: NDArray[np.bool_]) -> torch.Tensor:
        population = self._population
        losses = evaluate(population, batch, self._loss, self._streams)
        finite = self._optimiser.update(population.weights, population.gradient(losses), step, active)
        losses = losses.detach()
        self._unread.append((losses.numpy(), finite, active))
        return losses

    def outcomes(self) -> list[_Outcome]:
        unread, self._unread = self._unread, []
        return unread


class _GpuSteps:
    """Queues each step without waiting for it. Only `outcomes` waits."""

    read_every = _UNREAD_STEPS

    def __init__(self, population: Population, loss: Loss, optimiser: Optimiser, streams: Streams) -> None:
        self._design, self._device, self._optimiser = (
            population.architecture,
            population.weights.device,
            optimiser,
        )
        # Not a method: a cycle would keep the graphs' memory until a collection, which may fall in a capture.
        self._eager = partial(_step_on_gpu, population, loss, optimiser)
        self._replayed = Replayed(self._eager, self._device)
        self._unread: list[tuple[torch.Tensor, NDArray[np.bool_]]] = []
        self._keys = None
        if self._design.dropout:
            self._keys = np.stack([stream.integers(2**62, size=self._design.layers) for stream in streams], 1)

    def take(self, batch: Batch, step: int, active: NDArray[np.bool_]) -> torch.Tensor:
        design, device = self._design, self._device
        orders = upload(self._optimiser.orders(step, active), device)
        keys = None if self._keys is None else upload(self._keys + step, device)
        # cuDNN reads the lengths on the host, which a graph cannot do.
        waits = batch.lengths is not None and not is_fused(design.cell, design.hidden, 0, device)
        outcome = (self._eager if waits else self._replayed)(orders, keys, *batch)
        self._unread.append((outcome, active))
        return outcome[0]

    def outcomes(self) -> list[_Outcome]:
        unread, self._unread = self._unread, []
        if not unread:
            return []
        outcomes, asked = zip(*unread, strict=True)
        values = torch.stack(outcomes).cpu().numpy()
        return list(zip(values[:, 0], values[:, 1] != 0, asked, strict=True))


def _step_on_gpu(
    population: Population,
    loss: Loss,
    optimiser: Optimiser,
    orders: torch.Tensor,
    keys: torch.Tensor | None,
    *parts: Any,
) -> torch.Tensor:
    """The losses, stacked on whether each gradient was finite."""
    batch = Batch(*parts)
    losses = loss(population.outputs(batch, keys), batch.targets, population.parts.get("constants"))
    finite = optimiser.follow(population.weights, population.gradient(losses), orders)
    return torch.stack([losses.detach(), finite.float()])
