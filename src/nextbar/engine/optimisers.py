"""Optimisers whose learning rate, clipping and pausing are each member's own.

A rule's equations are written once: a CPU kernel traces them, and a GPU runs them on tensors.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import intrinsic
from numpy.typing import ArrayLike, NDArray

from nextbar.engine.cpu.vectors import LANES, Emitter, Grid, emitted
from nextbar.support.jit import dense_floats, kernel

Values = Sequence[Any]
Schedule = Callable[[int], ArrayLike]  # from the step to one learning rate, or one per member


@dataclass(frozen=True)
class Rule:
    # (fn, gradient, memory, coefficients) -> (direction of descent, new memory)
    direction: Callable[[Any, Any, Values, Values], tuple[Any, Values]]
    memory: tuple[float, ...] = ()  # each slot's initial value
    coefficients: Callable[[int], tuple[float, ...]] = lambda step: ()


def _adam(fn: Any, gradient: Any, memory: Values, unbias: Values) -> tuple[Any, Values]:
    mean = 0.9 * memory[0] + 0.1 * gradient
    square = 0.999 * memory[1] + 0.001 * gradient * gradient
    return mean * unbias[0] / (fn.sqrt(square * unbias[1]) + 1e-8), (mean, square)


def _rmsprop(fn: Any, gradient: Any, memory: Values, coefficients: Values) -> tuple[Any, Values]:
    """As in TensorFlow 1, whose epsilon is under the root and whose mean square starts at one."""
    square = 0.9 * memory[0] + 0.1 * gradient * gradient
    return gradient / fn.sqrt(square + 1e-10), (square,)


RULES = {
    "rmsprop": Rule(_rmsprop, (1,)),
    "sgd": Rule(lambda fn, gradient, memory, coefficients: (gradient, ())),
    "adam": Rule(_adam, (0, 0), lambda step: (1 / (1 - 0.9 ** (step + 1)), 1 / (1 - 0.999 ** (step + 1)))),
}


def one_cycle(peak: ArrayLike, steps: ArrayLike) -> Schedule:
    """A linear rise over the first fifth of `steps`, then half a cosine down to zero."""
    peaks, lengths = np.broadcast_arrays(np.atleast_1d(peak), steps)
    done = np.minimum((np.arange(lengths.max())[:, None] + 0.5) / lengths, 1)  # [step member]
    rates = peaks * np.where(done < 0.2, done / 0.2, (1 + np.cos(np.pi * (done - 0.2) / 0.8)) / 2)
    return rates.__getitem__


def decay_by_epoch(initial: float, decay: float, constant_epochs: int, epoch_steps: int) -> Schedule:
    """`initial` for the first epochs, then multiplied by `decay` at the start of each later one."""
    return lambda step: initial * decay ** max(step // epoch_steps + 1 - constant_epochs, 0)


class Optimiser:
    """Holds the memory of one population's training. Weight decay is decoupled, as in AdamW."""

    def __init__(
        self, rule: str, rate: float | Schedule, *, clip: ArrayLike = math.inf, weight_decay: ArrayLike = 0.0
    ) -> None:
        self.rule, self.clip, self.weight_decay = rule, clip, weight_decay
        self.rate: Schedule = rate if callable(rate) else lambda step: rate
        self._memory: torch.Tensor | None = None  # [member slot value]

    def update(
        self, weights: torch.Tensor, gradient: torch.Tensor, step: int, active: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Move the active members whose gradient is finite, and say whose gradient was. On a CPU."""
        norms = _norms(gradient.numpy())
        finite, scalars = (
            np.isfinite(norms),
            self._scalars(1 / np.maximum(1, norms / self.clip), step, active),
        )
        memory = self._memory_for(weights).numpy()
        _move_kernel(self.rule)(weights.numpy(), gradient.numpy(), memory, scalars, active & finite)
        return finite

    def orders(self, step: int, active: NDArray[np.bool_]) -> NDArray[np.float32]:
        """All that `follow` needs from the host, in one table [member value]."""
        return np.column_stack([active, self._scalars(self.clip, step, active)])

    def follow(self, weights: torch.Tensor, gradient: torch.Tensor, orders: torch.Tensor) -> torch.Tensor:
        """`update` for a GPU, with nothing read back, so that a graph can replay it."""
        active, clip, *others = orders.split(1, dim=1)
        norms = torch.linalg.vector_norm(gradient, dim=1, keepdim=True, dtype=torch.float64)
        finite, shrink = norms.isfinite(), (clip / norms).clamp(max=1).float()
        moving, memory = finite & (active != 0), self._memory_for(weights).unbind(1)
        moved, remembered = _moved(torch, self.rule, weights, gradient, memory, (shrink, *others))
        for old, new in zip((weights, *memory), (moved, *remembered), strict=True):
            torch.where(moving, new, old, out=old)
        return finite[:, 0]

    def _scalars(self, first: ArrayLike, step: int, active: NDArray[np.bool_]) -> NDArray[np.float32]:
        factors = (first, self.rate(step), self.weight_decay, *RULES[self.rule].coefficients(step))
        scalars = np.empty((len(active), len(factors)), np.float32)
        for column, factor in enumerate(factors):
            scalars[:, column] = factor
        return scalars

    def _memory_for(self, weights: torch.Tensor) -> torch.Tensor:
        if self._memory is None:
            initial = weights.new_tensor(RULES[self.rule].memory)
            self._memory = initial[:, None].repeat(len(weights), 1, weights.shape[1])
        return self._memory


def _moved(
    fn: Any, rule: str, weight: Any, gradient: Any, memory: Values, scalars: Values
) -> tuple[Any, Values]:
    shrink, rate, decay, *coefficients = scalars
    direction, memory = RULES[rule].direction(fn, gradient * shrink, memory, coefficients)
    return weight - rate * (direction + decay * weight), memory


@kernel(dense_floats(2), fastmath={"reassoc", "contract"})
def _norms(gradient: Any) -> Any:
    norms = np.empty(len(gradient))
    for m in range(len(gradient)):
        total = 0.0
        for index in range(gradient.shape[1]):
            total += np.float64(gradient[m, index]) * np.float64(gradient[m, index])
        norms[m] = math.sqrt(total)
    return norms


@functools.cache
def _move_kernel(rule: str) -> Callable[..., None]:
    @kernel(dense_floats(2), dense_floats(2), dense_floats(3), dense_floats(2), numba.bool_[:], variant=rule)
    def move(weights: Any, gradient: Any, memory: Any, scalars: Any, moving: Any) -> None:
        for m in range(len(weights)):
            if moving[m]:
                _move_member(rule, m, weights, gradient, memory, scalars)

    return move


@intrinsic(prefer_literal=True)
def _move_member(
    typing: Any, rule: Any, m: Any, weights: Any, gradient: Any, memory: Any, scalars: Any
) -> Any:
    return emitted(_emit_move, rule, m, weights, gradient, memory, scalars)


def _emit_move(
    fn: Emitter, rule: str, m: Any, weights: Grid, gradient: Grid, memory: Grid, scalars: Grid
) -> None:
    factors = [fn.vector(scalars.scalar(m, column)) for column in range(3 + len(RULES[rule].coefficients(0)))]
    with fn.loop(0, weights.shape[1], LANES) as at:
        slots = [memory[m, slot, at] for slot in range(len(RULES[rule].memory))]
        weights[m, at], remembered = _moved(fn, rule, weights[m, at], gradient[m, at], slots, factors)
        for slot, value in enumerate(remembered):
            memory[m, slot, at] = value
