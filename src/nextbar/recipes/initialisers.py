"""The initial weights that TensorFlow and Keras give a network."""

import math
from collections.abc import Callable

import numpy as np

from nextbar.engine.population import Architecture, Weights
from nextbar.support.arrays import Floats

Initialiser = Callable[[Architecture, np.random.Generator], Weights]


def tensorflow(architecture: Architecture, stream: np.random.Generator) -> Weights:
    """TensorFlow 1's cells: Glorot uniform over the input and recurrent weights as one matrix."""

    def cell(columns: int, inputs: int) -> list[Floats]:
        return np.split(_glorot(stream, columns, inputs + architecture.hidden), [inputs], axis=1)

    return _initial_weights(architecture, stream, cell)


def keras(architecture: Architecture, stream: np.random.Generator) -> Weights:
    """Glorot uniform input weights and orthogonal recurrent ones."""

    def cell(columns: int, inputs: int) -> list[Floats]:
        basis, triangle = np.linalg.qr(stream.normal(size=(columns, architecture.hidden)))
        return [_glorot(stream, columns, inputs), basis * np.sign(triangle.diagonal())]

    return _initial_weights(architecture, stream, cell)


def _initial_weights(
    architecture: Architecture, stream: np.random.Generator, cell: Callable[[int, int], list[Floats]]
) -> Weights:
    """Both give the head Glorot uniform weights, and make every bias zero but the forget gate's."""
    parts = {name: np.zeros(shape) for name, shape in architecture.shapes.items()}
    parts["head"][:-1] = _glorot(stream, architecture.outputs, len(parts["head"]) - 1).T
    parts["embedding"] = stream.uniform(-1, 1, (architecture.series, architecture.embedding))
    for layer in (name.removesuffix(".input") for name in architecture.shapes if name.endswith(".input")):
        parts[f"{layer}.input"], parts[f"{layer}.hidden"] = cell(*architecture.shapes[f"{layer}.input"])
        if architecture.cell == "lstm":
            forget_gate = slice(architecture.hidden, 2 * architecture.hidden)
            parts[f"{layer}.biases"][0, forget_gate] = architecture.forget_bias
    return np.concatenate([parts[name].ravel() for name in architecture.shapes], dtype=np.float32)


def _glorot(stream: np.random.Generator, outputs: int, inputs: int) -> Floats:
    return stream.uniform(-1, 1, (outputs, inputs)) * math.sqrt(6 / (inputs + outputs))
