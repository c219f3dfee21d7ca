"""The equations of `nextbar.engine.cells`, compiled by Triton as they stand."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import triton
import triton.language as tl

from nextbar.engine.cells import CELLS


class Equations(NamedTuple):
    """A kernel's argument, which is also the `fn` that the equations take."""

    step: Any
    derivatives: Any
    sigmoid: Any
    tanh: Any
    where: Any


@functools.cache
def equations(name: str) -> Equations:
    return Equations(_jit(CELLS[name].step), _jit(CELLS[name].derivatives), _sigmoid, _tanh, _where)


def _jit(function: Callable[..., Any]) -> Any:
    # Triton looks up the names in annotations, and accepts only its own types there.
    scope = {"__name__": __name__, "tl": tl, "Any": tl.tensor, "Values": tl.tuple}
    return triton.jit(FunctionType(function.__code__, scope))


@triton.jit
def _sigmoid(x: tl.tensor) -> tl.tensor:
    return 1 / (1 + tl.exp(-x))


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 / (1 + tl.exp(-2 * x)) - 1


@triton.jit
def _where(condition: tl.tensor, chosen: tl.tensor, otherwise: tl.tensor) -> tl.tensor:
    return tl.where(condition, chosen, otherwise)
