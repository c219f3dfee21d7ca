"""Networks' weights under PyTorch's names, which is how every saved model holds them."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from nextbar.engine.population import Architecture, Weights


def to_state_dict(architecture: Architecture, weights: Weights) -> dict[str, Weights]:
    """From weights [... value] to the tensors [...] of a module with `recurrent`, `head` and `embedding`."""
    shapes = architecture.shapes
    named: dict[str, Weights] = {}
    edges = np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1]
    for (part, shape), flat in zip(shapes.items(), np.split(weights, edges, axis=-1), strict=True):
        values = flat.reshape(*flat.shape[:-1], *shape)
        if part == "head":
            tensors = [values[..., :-1, :].swapaxes(-1, -2), values[..., -1, :]]
        else:
            tensors = list(np.moveaxis(values, -2, 0)) if part.endswith("biases") else [values]
        named.update(zip(torch_names(part), tensors, strict=True))
    return named


def from_state_dict(architecture: Architecture, named: Mapping[str, NDArray]) -> Weights:
    parts = []
    for part, shape in architecture.shapes.items():
        values, *others = (named[name] for name in torch_names(part))
        if part == "head":
            values = np.concatenate([values.swapaxes(-1, -2), others[0][..., None, :]], axis=-2)
        elif others:
            values = np.stack([values, *others], axis=-2)
        if values.shape[-2:] != shape:
            raise ValueError("these weights do not fit the architecture.")
        parts.append(values.reshape(*values.shape[:-2], -1))
    return np.concatenate(parts, axis=-1, dtype=np.float32)


def torch_names(part: str) -> list[str]:
    """Of the tensors in one of `Architecture.shapes`."""
    if "." not in part:
        return ["head.weight", "head.bias"] if part == "head" else [f"{part}.weight"]
    layer, direction, kind = part.split(".")
    tensors = {"input": ["weight_ih"], "hidden": ["weight_hh"], "biases": ["bias_ih", "bias_hh"]}[kind]
    return [f"recurrent.{name}_l{layer}{'_reverse' * (direction == 'backward')}" for name in tensors]
