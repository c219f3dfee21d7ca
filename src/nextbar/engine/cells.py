"""The recurrent cells: each states its equations and their derivatives, and nothing else.

The equations are plain arithmetic on values that a kernel supplies, with `fn` for the activations.
`x` and `h` hold one projection per gate, of the input and of the previous hidden state, in PyTorch's
gate order. A state is `(hidden,)`, or `(hidden, memory)` for the LSTM. Triton compiles this very
source, so it keeps to tuples, list comprehensions over them, and no names from outside a function.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Values = Sequence[Any]


@dataclass(frozen=True)
class Cell:
    # (fn, x, h, state before) -> (state after, values kept for the derivatives)
    step: Callable[[Any, Values, Values, Values], tuple[Values, Values]]
    # (fn, kept, state before, state after, d state after) -> (d x, d h, d state before other than through h)
    derivatives: Callable[[Any, Values, Values, Values, Values], tuple[Values, Values, Values]]
    gates: int
    states: int
    kept: int
    # Whether x and h enter only as their sum, so that one gradient serves both.
    summed: bool
    torch_layer: str


def lstm_step(fn: Any, x: Values, h: Values, before: Values) -> tuple[Values, Values]:
    write, forget, read = [fn.sigmoid(x[gate] + h[gate]) for gate in (0, 1, 3)]
    candidate = fn.tanh(x[2] + h[2])
    memory = forget * before[1] + write * candidate
    return (read * fn.tanh(memory), memory), (write, forget, candidate, read)


def lstm_derivatives(
    fn: Any, kept: Values, before: Values, after: Values, d_after: Values
) -> tuple[Values, Values, Values]:
    write, forget, candidate, read = kept
    squashed = fn.tanh(after[1])
    d_memory = d_after[1] + d_after[0] * read * (1 - squashed * squashed)
    d_gates = (
        d_memory * candidate * write * (1 - write),
        d_memory * before[1] * forget * (1 - forget),
        d_memory * write * (1 - candidate * candidate),
        d_after[0] * squashed * read * (1 - read),
    )
    return d_gates, d_gates, (0, d_memory * forget)


def gru_step(fn: Any, x: Values, h: Values, before: Values) -> tuple[Values, Values]:
    reset, keep = fn.sigmoid(x[0] + h[0]), fn.sigmoid(x[1] + h[1])
    candidate = fn.tanh(x[2] + reset * h[2])
    return (candidate + keep * (before[0] - candidate),), (reset, keep, candidate, h[2])


def gru_derivatives(
    fn: Any, kept: Values, before: Values, after: Values, d_after: Values
) -> tuple[Values, Values, Values]:
    reset, keep, candidate, recalled = kept
    d_candidate = d_after[0] * (1 - keep) * (1 - candidate * candidate)
    d_reset = d_candidate * recalled * reset * (1 - reset)
    d_keep = d_after[0] * (before[0] - candidate) * keep * (1 - keep)
    return (d_reset, d_keep, d_candidate), (d_reset, d_keep, d_candidate * reset), (d_after[0] * keep,)


def tanh_step(fn: Any, x: Values, h: Values, before: Values) -> tuple[Values, Values]:
    return (fn.tanh(x[0] + h[0]),), ()


def tanh_derivatives(
    fn: Any, kept: Values, before: Values, after: Values, d_after: Values
) -> tuple[Values, Values, Values]:
    d_sum = (d_after[0] * (1 - after[0] * after[0]),)
    return d_sum, d_sum, (0,)


def relu_step(fn: Any, x: Values, h: Values, before: Values) -> tuple[Values, Values]:
    total = x[0] + h[0]
    return (fn.where(total < 0, 0, total),), ()


def relu_derivatives(
    fn: Any, kept: Values, before: Values, after: Values, d_after: Values
) -> tuple[Values, Values, Values]:
    d_sum = (fn.where(after[0] <= 0, 0, d_after[0]),)
    return d_sum, d_sum, (0,)


CELLS = {
    "lstm": Cell(lstm_step, lstm_derivatives, gates=4, states=2, kept=4, summed=True, torch_layer="lstm"),
    "gru": Cell(gru_step, gru_derivatives, gates=3, states=1, kept=4, summed=False, torch_layer="gru"),
    "rnn": Cell(tanh_step, tanh_derivatives, gates=1, states=1, kept=0, summed=True, torch_layer="rnn_tanh"),
    "relu": Cell(relu_step, relu_derivatives, gates=1, states=1, kept=0, summed=True, torch_layer="rnn_relu"),
}
