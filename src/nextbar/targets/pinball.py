"""From quantiles and an outcome to the few numbers that every score is made of."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from nextbar.support.arrays import Array, Floats, Floats32
from nextbar.support.jit import kernel

_SCORED = (0.025, 0.975)  # the levels beyond these settle too rarely to rank forecasts by


class PinballLosses(NamedTuple):
    pinball: Floats32  # the mean over the levels from 0.025 to 0.975
    crps: Floats32
    rise: Floats32  # the chance of a rise, given that the price moves
    under: NDArray[np.uint8]  # how many quantiles are below the outcome
    up_to: NDArray[np.uint8]  # or equal to it, as happens with a price that often stands still


def pinball_losses(quantiles: Array, outcomes: Array, levels: tuple[float, ...]) -> PinballLosses:
    """Of ordered quantiles [... level] for outcomes [...]."""
    at = np.array(levels)
    # CRPS is twice the pinball loss integrated over all levels, and that loss is zero at 0 and 1.
    edges = np.array([0, *levels, 1])
    weights = np.array([at, _pinball_weights(at), edges[2:] - edges[:-2]], np.float32)
    rows = np.require(quantiles, np.float32, ["C", "W"]).reshape(-1, len(levels))
    numbers, ranks = _losses(rows, np.array(outcomes, np.float32).ravel(), weights)
    return PinballLosses(*numbers.reshape(3, *outcomes.shape), *ranks.reshape(2, *outcomes.shape))


def hindsight_pinball(outcomes: Array, levels: tuple[float, ...]) -> float:
    """The least pinball loss that any quantiles which never change could have had on these outcomes."""
    at, ordered = np.array(levels), np.sort(outcomes).astype(float)
    place = np.minimum(at * len(ordered), len(ordered) - 1).astype(int)
    shortfall = np.cumsum(ordered)[place] - (place + 1) * ordered[place]
    return float(_pinball_weights(at) @ (at * (ordered.mean() - ordered[place]) - shortfall / len(ordered)))


def _pinball_weights(levels: Floats) -> Floats:
    scored = (levels >= _SCORED[0]) & (levels <= _SCORED[1])
    return scored / scored.sum()


@kernel(numba.float32[:, ::1], numba.float32[::1], numba.float32[:, ::1])
def _losses(quantiles: Any, outcomes: Any, weights: Any) -> Any:
    numbers, ranks = np.empty((3, len(outcomes)), np.float32), np.empty((2, len(outcomes)), np.uint8)
    size = quantiles.shape[1]
    for row in range(len(outcomes)):
        pinball = crps = np.float32(0)
        under = up_to = falls = stays = 0
        for i in range(size):
            error = outcomes[row] - quantiles[row, i]
            loss = error * (weights[0, i] - np.float32(error < 0))
            pinball, crps = pinball + weights[1, i] * loss, crps + weights[2, i] * loss
            under, up_to = under + (error > 0), up_to + (error >= 0)
            falls, stays = falls + (quantiles[row, i] < 0), stays + (quantiles[row, i] <= 0)
        if stays > falls:
            down, up = weights[0, falls], 1 - weights[0, stays - 1]
        else:
            left, right = max(falls - 1, 0), min(falls, size - 1)
            below, above = quantiles[row, left], quantiles[row, right]
            share = below / (below - above) if left < right else 0
            down = weights[0, left] + share * (weights[0, right] - weights[0, left])
            up = 1 - down
        numbers[0, row], numbers[1, row], numbers[2, row] = pinball, crps, up / (up + down)
        ranks[0, row], ranks[1, row] = under, up_to
    return numbers, ranks
