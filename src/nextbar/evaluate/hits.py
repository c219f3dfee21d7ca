"""The classical tests on yes-or-no outcomes. Time is the last axis, and outcomes must not overlap."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

Flags = NDArray[np.bool_]


def kupiec(misses: Flags, rate: float) -> Any:
    """The p-value that a range is missed at the rate that it should be."""
    missed = np.count_nonzero(misses, axis=-1)
    held = misses.shape[-1] - missed
    promised = special.xlogy(missed, rate) + special.xlogy(held, 1 - rate)
    return special.chdtrc(1, np.maximum(2 * (_likelihood(missed, held) - promised), 0))


def christoffersen(misses: Flags) -> Any:
    """The p-value that a miss is no more or less likely just after another one."""
    before, after = misses[..., :-1], misses[..., 1:]
    both = np.count_nonzero(before & after, axis=-1)
    ended, begun = (np.count_nonzero(side, axis=-1) - both for side in (before, after))
    neither = before.shape[-1] - both - ended - begun
    gain = _likelihood(both, ended) + _likelihood(begun, neither) - _likelihood(both + begun, ended + neither)
    return special.chdtrc(1, np.maximum(2 * gain, 0))


def pesaran_timmermann(calls: NDArray[Any], signs: NDArray[Any]) -> Any:
    """The one-sided p-value that calls of direction are unrelated to what followed, given both base rates."""
    spread = calls.std(axis=-1, dtype=float) * signs.std(dtype=float)
    correlation = agreement(calls, signs).mean(axis=-1) / np.where(spread > 0, spread, np.inf)
    return special.ndtr(-np.sqrt(len(signs)) * correlation)


def agreement(calls: NDArray[Any], signs: NDArray[Any]) -> Any:
    """Each call's part in its covariance with the outcome. A call that never changes earns nothing."""
    return (calls - calls.mean(axis=-1, keepdims=True, dtype=float)) * (signs - signs.mean(dtype=float))


def _likelihood(yes: Any, no: Any) -> Any:
    """The log likelihood of these counts at their own rate."""
    return special.xlogy(yes, yes) + special.xlogy(no, no) - special.xlogy(yes + no, yes + no)
