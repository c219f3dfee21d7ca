"""A network's weights under PyTorch's names, and the random starts that TensorFlow and Keras give them."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from nextbar.engine.population import Architecture
from nextbar.features.trailing import Floats

Weights = NDArray[np.float32]  # end to end, as the engine holds them
Initialiser = Callable[[Architecture, np.random.Generator], Weights]


def to_named(design: Architecture, weights: Weights) -> dict[str, Weights]:
    """The state dict of a PyTorch module with the layers `recurrent`, `head` and `embedding`."""
    edges = np.cumsum([math.prod(shape) for shape in design.shapes.values()])[:-1]
    pieces = zip(design.shapes.items(), np.split(weights, edges), strict=True)
    parts = {name: piece.reshape(shape) for (name, shape), piece in pieces}
    named = {"head.weight": parts["head"][:-1].T, "head.bias": parts["head"][-1]}
    for layer in range(design.layers):
        own = [parts[f"{layer}.forward.{part}"] for part in ("input", "hidden", "biases")]
        named.update(zip(_layer_names(layer), (*own[:2], *own[2]), strict=True))
    return named | ({"embedding.weight": parts["embedding"]} if design.embedding else {})


def from_named(design: Architecture, named: Mapping[str, NDArray]) -> Weights:
    parts = {"head": np.vstack([named["head.weight"].T, named["head.bias"]])}
    for layer in range(design.layers):
        of_input, of_hidden, *biases = (named[name] for name in _layer_names(layer))
        for part, values in (("input", of_input), ("hidden", of_hidden), ("biases", np.stack(biases))):
            parts[f"{layer}.forward.{part}"] = values
    if design.embedding:
        parts["embedding"] = named["embedding.weight"]
    if {name: part.shape for name, part in parts.items()} != design.shapes:
        raise ValueError("these weights do not fit the architecture.")
    return np.concatenate([parts[name].ravel() for name in design.shapes], dtype=np.float32)


def tensorflow(design: Architecture, stream: np.random.Generator) -> Weights:
    """TensorFlow 1's cells: Glorot uniform over the input and recurrent weights as one matrix."""

    def cell(columns: int, inputs: int) -> list[Floats]:
        return np.split(_glorot(stream, columns, inputs + design.hidden), [inputs], axis=1)

    return _start(design, stream, cell)


def keras(design: Architecture, stream: np.random.Generator) -> Weights:
    """Glorot uniform input weights and orthogonal recurrent ones."""

    def cell(columns: int, inputs: int) -> list[Floats]:
        basis, triangle = np.linalg.qr(stream.normal(size=(columns, design.hidden)))
        return [_glorot(stream, columns, inputs), basis * np.sign(triangle.diagonal())]

    return _start(design, stream, cell)


def _start(
    design: Architecture, stream: np.random.Generator, cell: Callable[[int, int], list[Floats]]
) -> Weights:
    """Both give the head Glorot uniform weights, and make every bias zero but the forget gate's."""
    named = {
        "head.weight": _glorot(stream, design.outputs, design.shapes["head"][0] - 1),
        "head.bias": np.zeros(design.outputs),
        "embedding.weight": stream.uniform(-1, 1, (design.series, design.embedding)),
    }
    for layer in range(design.layers):
        columns, inputs = design.shapes[f"{layer}.forward.input"]
        biases = np.zeros((2, columns))
        if design.cell == "lstm":
            biases[0, design.hidden : 2 * design.hidden] = design.forget_bias
        named.update(zip(_layer_names(layer), (*cell(columns, inputs), *biases), strict=True))
    return from_named(design, named)


def _glorot(stream: np.random.Generator, outputs: int, inputs: int) -> Floats:
    return stream.uniform(-1, 1, (outputs, inputs)) * math.sqrt(6 / (inputs + outputs))


def _layer_names(layer: int) -> list[str]:
    return [f"recurrent.{part}_l{layer}" for part in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
