"""Stop rules: after each step, which members have finished."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike

from nextbar.engine.population import Population
from nextbar.support.arrays import Flags

# (steps taken, each member's loss on the last batch, the population) -> finished, for all or for each.
# The losses stay on their device, since reading them waits for a GPU.
StopRule = Callable[[int, torch.Tensor, Population], bool | Flags]


def after(steps: ArrayLike) -> StopRule:
    limits = np.asarray(steps)
    return lambda taken, losses, population: taken >= limits


def loss_below(threshold: float, steps: ArrayLike) -> StopRule:
    """Stop a member once its loss on a batch is under `threshold`, and after `steps` at the latest."""
    limits = np.asarray(steps)
    return lambda taken, losses, population: (losses.cpu().numpy() < threshold) | (taken >= limits)


@dataclass
class EarlyStopping:
    """Stop a member when its held-out loss has stopped falling, and return it to its best weights."""

    held_out: Callable[[Population], torch.Tensor]  # each member's loss
    steps: ArrayLike  # at most
    patience: int  # steps without a better loss
    every: int = 10  # steps between evaluations
    _best_weights: torch.Tensor | None = field(default=None, init=False)

    def __call__(self, taken: int, losses: torch.Tensor, population: Population) -> Flags:
        if self._best_weights is None:
            self._best_weights = population.weights.clone()
            self._best_loss, self._best_step = np.full(len(population), np.inf), np.zeros(len(population))
            self._finished = np.zeros(len(population), bool)
        at_limit = taken >= np.asarray(self.steps)
        due = ~self._finished & ((taken % self.every == 0) | at_limit)
        if due.any():
            with torch.no_grad():
                loss = self.held_out(population).cpu().numpy()
            better = due & (loss < self._best_loss)
            self._best_loss[better], self._best_step[better] = loss[better], taken
            _copy_rows(self._best_weights, population.weights, better)
            ending = due & (at_limit | (taken - self._best_step >= self.patience))
            _copy_rows(population.weights, self._best_weights, ending)
            self._finished |= ending
        return self._finished


def _copy_rows(target: torch.Tensor, source: torch.Tensor, chosen: Flags) -> None:
    rows = torch.from_numpy(chosen)
    target[rows] = source[rows]
