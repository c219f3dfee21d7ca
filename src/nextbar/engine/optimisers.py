"""Optimisers with a learning rate, gradient clipping and a pause for each member.

A rule's equations are written once: a CPU kernel traces them, and a GPU runs them on tensors.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from nextbar.engine.cells import Values
from nextbar.engine.cpu.vectors import LANES, Emitter, Grid, vector_intrinsic
from nextbar.support.arrays import Flags, Floats32
from nextbar.support.jit import dense_floats, kernel

Schedule = Callable[[int], ArrayLike]  # from the step to one learning rate, or one per member


@dataclass(frozen=True)
class Rule:
    # (fn, gradient, state, coefficients) -> (direction of descent, new state)
    direction: Callable[[Any, Any, Values, Values], tuple[Any, Values]]
    initial_state: tuple[float, ...] = ()  # of each running moment
    coefficients: Callable[[int], tuple[float, ...]] = lambda step: ()


def _adam(fn: Any, gradient: Any, state: Values, bias_correction: Values) -> tuple[Any, Values]:
    mean = 0.9 * state[0] + 0.1 * gradient
    square = 0.999 * state[1] + 0.001 * gradient * gradient
    return mean * bias_correction[0] / (fn.sqrt(square * bias_correction[1]) + 1e-8), (mean, square)


def _rmsprop(fn: Any, gradient: Any, state: Values, coefficients: Values) -> tuple[Any, Values]:
    """As in TensorFlow 1, whose epsilon is under the root and whose mean square starts at one."""
    square = 0.9 * state[0] + 0.1 * gradient * gradient
    return gradient / fn.sqrt(square + 1e-10), (square,)


RULES = {
    "rmsprop": Rule(_rmsprop, (1,)),
    "sgd": Rule(lambda fn, gradient, state, coefficients: (gradient, ())),
    "adam": Rule(_adam, (0, 0), lambda step: (1 / (1 - 0.9 ** (step + 1)), 1 / (1 - 0.999 ** (step + 1)))),
}


def one_cycle(peak: ArrayLike, steps: ArrayLike) -> Schedule:
    """The one-cycle schedule: a linear rise over the first fifth of `steps`, then half a cosine down to zero."""
    peaks, lengths = np.broadcast_arrays(np.atleast_1d(peak), steps)
    done = np.minimum((np.arange(lengths.max())[:, None] + 0.5) / lengths, 1)  # [step member]
    rates = peaks * np.where(done < 0.2, done / 0.2, (1 + np.cos(np.pi * (done - 0.2) / 0.8)) / 2)
    return rates.__getitem__


def decay_by_epoch(initial: float, decay: float, constant_epochs: int, epoch_steps: int) -> Schedule:
    """`initial` for the first epochs, then multiplied by `decay` at the start of each later one."""
    return lambda step: initial * decay ** max(step // epoch_steps + 1 - constant_epochs, 0)


class Optimiser:
    """Holds the state of one population's training. Weight decay is decoupled, as in AdamW."""

    def __init__(
        self, rule: str, rate: float | Schedule, *, clip: ArrayLike = math.inf, weight_decay: ArrayLike = 0.0
    ) -> None:
        self.rule, self.clip, self.weight_decay = rule, clip, weight_decay
        self.rate: Schedule = rate if callable(rate) else lambda step: rate
        self._state: Tensor | None = None  # [member slot value]

    def update(self, weights: Tensor, gradient: Tensor, step: int, active: Flags) -> Flags:
        """Update the active members whose gradient is finite, and say whose gradient was. On a CPU."""
        norms = _norms(gradient.numpy())
        finite, clip_factors = np.isfinite(norms), 1 / np.maximum(1, norms / self.clip)
        scalars = self._scalars(clip_factors, step, active)
        state = self._state_for(weights).numpy()
        _update_kernel(self.rule)(weights.numpy(), gradient.numpy(), state, scalars, active & finite)
        return finite

    def gpu_scalars(self, step: int, active: Flags) -> Floats32:
        """All that `update_on_gpu` needs from the host, in one table [member value]."""
        return np.column_stack([active, self._scalars(self.clip, step, active)])

    def update_on_gpu(self, weights: Tensor, gradient: Tensor, scalars: Tensor) -> Tensor:
        """`update` for a GPU, with nothing read back, so that a graph can replay it."""
        active, clip, *others = scalars.split(1, dim=1)
        norms = torch.linalg.vector_norm(gradient, dim=1, keepdim=True, dtype=torch.float64)
        finite, clip_factor = norms.isfinite(), (clip / norms).clamp(max=1).float()
        updating, state = finite & (active != 0), self._state_for(weights).unbind(1)
        new_weights, new_state = _updated(torch, self.rule, weights, gradient, state, (clip_factor, *others))
        for old, new in zip((weights, *state), (new_weights, *new_state), strict=True):
            torch.where(updating, new, old, out=old)
        return finite[:, 0]

    def _scalars(self, first: ArrayLike, step: int, active: Flags) -> Floats32:
        factors = (first, self.rate(step), self.weight_decay, *RULES[self.rule].coefficients(step))
        scalars = np.empty((len(active), len(factors)), np.float32)
        for column, factor in enumerate(factors):
            scalars[:, column] = factor
        return scalars

    def _state_for(self, weights: Tensor) -> Tensor:
        if self._state is None:
            initial = weights.new_tensor(RULES[self.rule].initial_state)
            self._state = initial[:, None].repeat(len(weights), 1, weights.shape[1])
        return self._state


def _updated(
    fn: Any, rule: str, weight: Any, gradient: Any, state: Values, scalars: Values
) -> tuple[Any, Values]:
    clip_factor, rate, decay, *coefficients = scalars
    direction, state = RULES[rule].direction(fn, gradient * clip_factor, state, coefficients)
    return weight - rate * (direction + decay * weight), state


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
def _update_kernel(rule: str) -> Callable[..., None]:
    @kernel(dense_floats(2), dense_floats(2), dense_floats(3), dense_floats(2), numba.bool_[:], variant=rule)
    def update(weights: Any, gradient: Any, state: Any, scalars: Any, updating: Any) -> None:
        for m in range(len(weights)):
            if updating[m]:
                _update_member(rule, m, weights, gradient, state, scalars)

    return update


@vector_intrinsic
def _update_member(
    fn: Emitter, rule: str, m: Any, weights: Grid, gradient: Grid, state: Grid, scalars: Grid
) -> None:
    factors = [fn.vector(scalars.scalar(m, column)) for column in range(3 + len(RULES[rule].coefficients(0)))]
    with fn.loop(0, weights.shape[1], LANES) as at:
        moments = [state[m, slot, at] for slot in range(len(RULES[rule].initial_state))]
        weights[m, at], new_state = _updated(fn, rule, weights[m, at], gradient[m, at], moments, factors)
        for slot, value in enumerate(new_state):
            state[m, slot, at] = value
