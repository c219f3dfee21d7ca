"""The one matrix kernel. Each result is summed in the same order whatever its tile or its neighbours."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from nextbar.engine.cpu.vectors import INDEX, LANES, REGISTERS, Emitter, Grid, Vector, vector_intrinsic

# Tiles of sums that stay in registers, largest first; the smaller ones finish the edges.
_TILE_ROWS = (8, 4, 2, 1) if REGISTERS == 32 else (6, 4, 1)
_TILE_VECTORS = (2, 1)


@vector_intrinsic
def matmul(fn: Emitter, out: Grid, left: Grid, right: Grid, start: Grid) -> None:
    """out = start + left @ right.

    `left` may have any strides and sets the number of rows and the depth. `right` sets the width, in
    whole vectors. `start` is a single row, or a matrix that may be `out` itself.
    """
    start_stride = start.strides[0] if len(start.shape) == 2 else INDEX(0)
    arguments = [
        *(out.data, left.data, right.data, start.data),
        *(out.strides[0], *left.strides, right.strides[0], start_stride),
        *(*left.shape, right.shape[1]),
    ]
    # One copy per kernel, however many calls it makes, keeps compilation short.
    declared = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(fn.builder.module, declared, "nextbar_matmul")
    if function.is_declaration:
        _define(function)
    fn.builder.call(function, arguments)


def _define(function: ir.Function) -> None:
    function.linkage = "internal"
    function.attributes.add("noinline")
    fn = Emitter(ir.IRBuilder(function.append_basic_block()))
    out_row, left_row, left_column, right_row, start_row, rows, depth, width = function.args[4:]
    strides = ((out_row, 1), (left_row, left_column), (right_row, 1), (start_row, 1))
    grids = [Grid(fn, data, (), stride) for data, stride in zip(function.args[:4], strides, strict=True)]

    first_column = INDEX(0)
    for vectors in _TILE_VECTORS:
        last_column = _whole_tiles(fn, first_column, width, vectors * LANES)
        with fn.loop(first_column, last_column, vectors * LANES) as column:
            first_row = INDEX(0)
            for height in _TILE_ROWS:
                last_row = _whole_tiles(fn, first_row, rows, height)
                with fn.loop(first_row, last_row, height) as row:
                    tile_rows = [fn.offset(row, i) for i in range(height)]
                    _tile(fn, grids, tile_rows, [fn.offset(column, j, LANES) for j in range(vectors)], depth)
                first_row = last_row
        first_column = last_column
    fn.builder.ret_void()


def _whole_tiles(fn: Emitter, first: Any, last: Any, size: int) -> Any:
    return fn.builder.sub(last, fn.builder.urem(fn.builder.sub(last, first), INDEX(size)))


def _tile(fn: Emitter, grids: list[Grid], rows: list[Any], columns: list[Any], depth: Any) -> None:
    out, left, right, start = grids
    builder = fn.builder
    sums = [[cgutils.alloca_once_value(builder, fn.vector(0).value) for _ in columns] for _ in rows]
    with fn.loop(0, depth) as k:
        weights = [right[k, column] for column in columns]
        for row, row_sums in zip(rows, sums, strict=True):
            factor = fn.vector(left.scalar(row, k))
            for weight, total in zip(weights, row_sums, strict=True):
                builder.store((factor * weight + Vector(fn, builder.load(total))).value, total)
    for row, row_sums in zip(rows, sums, strict=True):
        for column, total in zip(columns, row_sums, strict=True):
            out[row, column] = start[row, column] + Vector(fn, builder.load(total))
