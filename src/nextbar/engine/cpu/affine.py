"""A linear layer per member. PyTorch's batched product would round differently as the population grows."""

from typing import Any

import torch
from torch.autograd.function import once_differentiable

from nextbar.engine.cpu.buffers import copy_into, empty, in_whole_vectors, scratch
from nextbar.engine.cpu.matmul import matmul
from nextbar.engine.cpu.vectors import padded
from nextbar.support.jit import floats, kernel


class Affine(torch.autograd.Function):
    """x [member step sequence input] and weights [member input+1 output], whose last row is the bias."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(x, weights)
        out = empty(*x.shape[:3], padded(weights.shape[2]))
        _forward(_rows(x.detach().numpy()), weights.detach().numpy(), _rows(out))
        return torch.from_numpy(out[..., : weights.shape[2]])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x, weights = (tensor.detach().numpy() for tensor in ctx.saved_tensors)
        d_x, d_weights = empty(*x.shape[:3], padded(x.shape[3])), empty(*weights.shape)
        d_padded = in_whole_vectors(d_out, padded(weights.shape[2]))
        _backward(_rows(x), weights, _rows(d_padded), _rows(d_x), d_weights)
        return torch.from_numpy(d_x[..., : x.shape[3]]), torch.from_numpy(d_weights)


def _rows(array: Any) -> Any:
    return array.reshape(len(array), -1, array.shape[3])


@kernel(floats(3), floats(3), floats(3))
def _forward(x: Any, weights: Any, out: Any) -> None:
    staged = scratch(weights.shape[1], weights.shape[2])
    for m in range(len(x)):
        copy_into(staged, weights[m])
        matmul(out[m], x[m], staged, staged[-1])


@kernel(floats(3), floats(3), floats(3), floats(3), floats(3))
def _backward(x: Any, weights: Any, d_out: Any, d_x: Any, d_weights: Any) -> None:
    (_, rows, inputs), outputs = x.shape, weights.shape[2]
    back, sums = scratch(outputs, inputs), scratch(inputs + 1, outputs)
    zeros, ones = scratch(1, max(inputs, outputs))[0], scratch(1, rows)[:, :rows]
    for row in range(rows):
        ones[0, row] = 1
    for m in range(len(x)):
        copy_into(back.T, weights[m, :inputs])
        matmul(d_x[m], d_out[m, :, :outputs], back, zeros)
        matmul(sums, x[m].T, d_out[m], zeros)
        matmul(sums[inputs:], ones, d_out[m], zeros)
        copy_into(d_weights[m], sums)
