"""The recurrent cells: each states its equations and their derivatives, and nothing else.

The equations are plain arithmetic on values that a kernel supplies, with `fn` for the activations.
`x` and `h` hold one projection per gate, of the input and of the previous hidden state, in PyTorch's
gate order. A state is `(hidden,)`, or `(hidden, cell)` for the LSTM. Triton compiles this very
source, so it keeps to tuples, list comprehensions over them, and no names from outside a function.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Values = Sequence[Any]
Gradients = tuple[Values, Values, Values]  # of x, of h, and of the state before other than through h


@dataclass(frozen=True)
class Cell:
    # (fn, x, h, state before) -> (state after, values kept for the derivatives)
    step: Callable[[Any, Values, Values, Values], tuple[Values, Values]]
    # (fn, kept, state before, state after, d state after) -> gradients
    derivatives: Callable[[Any, Values, Values, Values, Values], Gradients]
    gates: int
    states: int
    kept: int
    # Whether x and h enter only as their sum, so that one gradient serves both.
    summed: bool
    torch_layer: str


def lstm_step(fn: Any, x: Values, h: Values, before: Values) -> tuple[Values, Values]:
    input_gate, forget_gate, output_gate = [fn.sigmoid(x[gate] + h[gate]) for gate in (0, 1, 3)]
    candidate = fn.tanh(x[2] + h[2])
    cell_state = forget_gate * before[1] + input_gate * candidate
    return (output_gate * fn.tanh(cell_state), cell_state), (input_gate, forget_gate, candidate, output_gate)


def lstm_derivatives(fn: Any, kept: Values, before: Values, after: Values, d_after: Values) -> Gradients:
    input_gate, forget_gate, candidate, output_gate = kept
    tanh_cell = fn.tanh(after[1])
    d_cell = d_after[1] + d_after[0] * output_gate * (1 - tanh_cell * tanh_cell)
    d_gates = (
        d_cell * candidate * input_gate * (1 - input_gate),
        d_cell * before[1] * forget_gate * (1 - forget_gate),
        d_cell * input_gate * (1 - candidate * candidate),
        d_after[0] * tanh_cell * output_gate * (1 - output_gate),
    )
    return d_gates, d_gates, (0, d_cell * forget_gate)


def gru_step(fn: Any, x: Values, h: Values, before: Values) -> tuple[Values, Values]:
    reset, update = fn.sigmoid(x[0] + h[0]), fn.sigmoid(x[1] + h[1])
    candidate = fn.tanh(x[2] + reset * h[2])
    return (candidate + update * (before[0] - candidate),), (reset, update, candidate, h[2])


def gru_derivatives(fn: Any, kept: Values, before: Values, after: Values, d_after: Values) -> Gradients:
    reset, update, candidate, h_candidate = kept
    d_candidate = d_after[0] * (1 - update) * (1 - candidate * candidate)
    d_reset = d_candidate * h_candidate * reset * (1 - reset)
    d_update = d_after[0] * (before[0] - candidate) * update * (1 - update)
    return (d_reset, d_update, d_candidate), (d_reset, d_update, d_candidate * reset), (d_after[0] * update,)


def tanh_step(fn: Any, x: Values, h: Values, before: Values) -> tuple[Values, Values]:
    return (fn.tanh(x[0] + h[0]),), ()


def tanh_derivatives(fn: Any, kept: Values, before: Values, after: Values, d_after: Values) -> Gradients:
    d_sum = (d_after[0] * (1 - after[0] * after[0]),)
    return d_sum, d_sum, (0,)


def relu_step(fn: Any, x: Values, h: Values, before: Values) -> tuple[Values, Values]:
    total = x[0] + h[0]
    return (fn.where(total < 0, 0, total),), ()


def relu_derivatives(fn: Any, kept: Values, before: Values, after: Values, d_after: Values) -> Gradients:
    d_sum = (fn.where(after[0] <= 0, 0, d_after[0]),)
    return d_sum, d_sum, (0,)


CELLS = {
    "lstm": Cell(lstm_step, lstm_derivatives, gates=4, states=2, kept=4, summed=True, torch_layer="lstm"),
    "gru": Cell(gru_step, gru_derivatives, gates=3, states=1, kept=4, summed=False, torch_layer="gru"),
    "rnn": Cell(tanh_step, tanh_derivatives, gates=1, states=1, kept=0, summed=True, torch_layer="rnn_tanh"),
    "relu": Cell(relu_step, relu_derivatives, gates=1, states=1, kept=0, summed=True, torch_layer="rnn_relu"),
}
