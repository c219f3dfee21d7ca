"""Each member's own matrix products, on the tensor cores.

cuBLAS may choose another order of summation as the population grows, and uses TF32 only if the whole
process does. Here one program adds up each block of a result, in a fixed order.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch.autograd.function import once_differentiable

from nextbar.engine.cuda import launch, tile

_ROWS, _LONGEST_SIDE = 32, 64  # of a program's block of the result


def affine(x: torch.Tensor, weights: torch.Tensor, biases: torch.Tensor) -> torch.Tensor:
    """x [member step sequence input] through weights [member input output] and biases [member output]."""
    return _Affine.apply(x.flatten(1, 2), weights, biases).unflatten(1, x.shape[1:3])


def weight_gradients(x: torch.Tensor, d_output: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Of the weights [member output input] and the biases, from two tensors [member row value]."""
    d_biases = x.new_empty(len(x), d_output.shape[2])
    return _product(d_output.mT, x, row_sums=d_biases), d_biases


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weights: torch.Tensor, biases: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(x, weights)
        return _product(x, weights, biases.contiguous())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: torch.Tensor) -> tuple[Any, ...]:
        x, weights = ctx.saved_tensors
        d_weights, d_biases = weight_gradients(x, d_output)
        return _product(d_output, weights.mT) if ctx.needs_input_grad[0] else None, d_weights.mT, d_biases


def _product(
    left: torch.Tensor,
    right: torch.Tensor,
    biases: torch.Tensor | None = None,
    row_sums: torch.Tensor | None = None,
) -> torch.Tensor:
    (members, rows, depth), columns = left.shape, right.shape[2]
    result, width = left.new_empty(members, rows, columns), tile(columns, _LONGEST_SIDE)
    launch(
        _multiply, (triton.cdiv(rows, _ROWS), triton.cdiv(columns, width), members),
        left, right, biases, result, row_sums, left.stride(), right.stride(), rows, columns,
        DEPTH=depth, ROWS=_ROWS, COLUMNS=width, TERMS=tile(depth, _LONGEST_SIDE),
    )  # fmt: skip
    return result


@triton.jit
def _multiply(
    left: tl.tensor, right: tl.tensor, biases: tl.tensor, result: tl.tensor, row_sums: tl.tensor,
    left_strides: tl.tuple, right_strides: tl.tuple, rows: tl.tensor, columns: tl.tensor,
    DEPTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, TERMS: tl.constexpr,
) -> None:  # fmt: skip
    member = tl.program_id(2).to(tl.int64)
    row = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    column = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    left += member * left_strides[0] + row * left_strides[1]
    right += member * right_strides[0] + column * right_strides[2]
    total, sums = tl.full((ROWS, COLUMNS), 0, tl.float32), tl.full((ROWS, TERMS), 0, tl.float32)
    for first in range(0, DEPTH, TERMS):
        term = first + tl.arange(0, TERMS).to(tl.int64)
        a = tl.load(left + term[None, :] * left_strides[2], (row < rows) & (term[None, :] < DEPTH), 0)
        b = tl.load(right + term[:, None] * right_strides[1], (column < columns) & (term[:, None] < DEPTH), 0)
        total = tl.dot(a, b, total)
        sums += a
    if biases is not None:
        total += tl.load(biases + member * columns + column, column < columns, 0)
    tl.store(result + (member * rows + row) * columns + column, total, (row < rows) & (column < columns))
    if row_sums is not None:
        tl.store(
            row_sums + member * rows + row, tl.sum(sums, 1)[:, None], (row < rows) & (tl.program_id(1) == 0)
        )
