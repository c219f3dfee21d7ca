"""Move weights between their stored shape and the padded one that vectors need."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from nextbar.engine.cpu.vectors import LANES, Emitter, Grid, emitted

_LINE = 16  # floats in a cache line


@numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def scratch(rows: int, columns: int) -> Any:
    """Zeros, with `columns` rounded up to whole vectors, and every row on a cache line's boundary."""
    width = -(-columns // LANES) * LANES
    # An odd number of lines between rows stops a column from falling into the same few cache sets.
    stride = (-(-width // _LINE) | 1) * _LINE
    memory = np.empty(rows * stride + _LINE, np.float32)
    for index in range(len(memory)):
        memory[index] = 0
    skip = -np.int64(memory.ctypes.data) // 4 % _LINE
    return memory[skip : skip + rows * stride].reshape(rows, stride)[:, :width]


@numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def copy_into(target: Any, source: Any) -> None:
    """Copy as far as both the padded and the unpadded side reach."""
    for row in range(min(len(target), len(source))):
        to, of = target[row], source[row]
        for column in range(min(len(to), len(of))):
            to[column] = of[column]


@numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def clear(target: Any) -> None:
    for row in range(target.shape[0]):
        for column in range(target.shape[1]):
            target[row, column] = 0


@numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def transpose_into(target: Any, source: Any) -> None:
    """`copy_into(target.T, source)`, in squares of whole vectors where both sides' rows are contiguous."""
    rows, columns = min(len(source), target.shape[1]), min(source.shape[1], len(target))
    whole = source.strides[1] == target.strides[1] == source.itemsize
    square_rows, square_columns = rows // LANES * LANES * whole, columns // LANES * LANES
    _transpose_squares(target, source, square_rows, square_columns)
    for row in range(rows):
        for column in range(square_columns if row < square_rows else 0, columns):
            target[column, row] = source[row, column]


@intrinsic
def _transpose_squares(typing: Any, target: Any, source: Any, rows: Any, columns: Any) -> Any:
    return emitted(_emit_transpose, target, source, rows, columns)


def _emit_transpose(fn: Emitter, target: Grid, source: Grid, rows: Any, columns: Any) -> None:
    with fn.loop(0, rows, LANES) as row, fn.loop(0, columns, LANES) as column:
        square = [source[fn.offset(row, i), column] for i in range(LANES)]
        # Riffling the two halves of the square together, once for each bit of an index, transposes it.
        for _ in range(LANES.bit_length() - 1):
            pairs = zip(square[: LANES // 2], square[LANES // 2 :], strict=True)
            square = [half for pair in pairs for half in fn.riffle(*pair)]
        for i, vector in enumerate(square):
            target[fn.offset(column, i), row] = vector
