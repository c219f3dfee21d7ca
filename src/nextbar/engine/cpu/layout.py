"""Move weights between their stored shape and the padded one that vectors need."""

from typing import Any

import numba
import numpy as np

from nextbar.engine.cpu.vectors import LANES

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
