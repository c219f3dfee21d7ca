"""Explicit SIMD for Numba: Python arithmetic that writes LLVM vector instructions as it runs.

Equations written with these values run once, at compile time, so Numba never has to type them.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
REGISTERS = 32 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 16
CACHE_LINE = 16  # floats

INDEX = ir.IntType(64)
VECTOR = ir.VectorType(ir.FloatType(), LANES)

# tanh(x) = x P(x²) / Q(x²): a minimax fit up to the limit, where tanh is 1 to within float32's rounding.
_TANH_LIMIT = 7.9
_TANH_NUMERATOR = (1.54895794e-08, 2.20669062e-05, 0.00358164124, 0.134528577, 1.0)
_TANH_DENOMINATOR = (8.62369802e-07, 0.00034279807, 0.0262023304, 0.467861861, 1.0)


def padded(size: int) -> int:
    """`size` rounded up to whole vectors."""
    return -(-size // LANES) * LANES


def _arithmetic(instruction: str, reflected: bool = False) -> Callable[..., "Vector"]:
    def apply(self: "Vector", other: Any) -> "Vector":
        pair = (self.value, self.fn.vector(other).value)
        emit = getattr(self.fn.builder, instruction)
        return Vector(self.fn, emit(*(pair[::-1] if reflected else pair), flags=("contract",)))

    return apply


def _comparison(operator: str) -> Callable[..., Any]:
    # Ordered comparisons are false for NaN, so `where(x < limit, limit, x)` passes NaN on.
    return lambda self, other: self.fn.builder.fcmp_ordered(operator, self.value, self.fn.vector(other).value)


class Vector:
    """One register of float32 values."""

    def __init__(self, fn: "Emitter", value: Any) -> None:
        self.fn, self.value = fn, value

    __add__, __radd__ = _arithmetic("fadd"), _arithmetic("fadd", reflected=True)
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", reflected=True)
    __mul__, __rmul__ = _arithmetic("fmul"), _arithmetic("fmul", reflected=True)
    __truediv__ = _arithmetic("fdiv")
    __lt__, __le__, __gt__ = _comparison("<"), _comparison("<="), _comparison(">")


class Emitter:
    """The `fn` that equations call, and the loops around them."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    def vector(self, value: Any) -> Vector:
        """A vector as it is; a Python number or an LLVM float in every lane."""
        if isinstance(value, Vector):
            return value
        if isinstance(value, int | float):
            return Vector(self, ir.Constant(VECTOR, [float(value)] * LANES))
        first = self.builder.insert_element(ir.Constant(VECTOR, ir.Undefined), value, ir.IntType(32)(0))
        return self._shuffle(first, first, [0] * LANES)

    def where(self, condition: Any, chosen: Any, otherwise: Any) -> Vector:
        selected = self.builder.select(condition, self.vector(chosen).value, self.vector(otherwise).value)
        return Vector(self, selected)

    def interleave(self, first: Vector, second: Vector) -> list[Vector]:
        """Their lanes in turn, as two vectors."""
        order = [lane + side * LANES for lane in range(LANES) for side in (0, 1)]
        return [self._shuffle(first.value, second.value, half) for half in (order[:LANES], order[LANES:])]

    def _shuffle(self, first: Any, second: Any, lanes: list[int]) -> Vector:
        mask = ir.Constant(ir.VectorType(ir.IntType(32), LANES), lanes)
        return Vector(self, self.builder.shuffle_vector(first, second, mask))

    def sqrt(self, x: Vector) -> Vector:
        declared = ir.FunctionType(VECTOR, [VECTOR])
        function = cgutils.get_or_insert_function(self.builder.module, declared, f"llvm.sqrt.v{LANES}f32")
        return Vector(self, self.builder.call(function, [x.value]))

    def tanh(self, x: Vector) -> Vector:
        return self._tanh(x, inner=1.0, outer=1.0)

    def sigmoid(self, x: Vector) -> Vector:
        return self._tanh(x, inner=0.5, outer=0.5) + 0.5

    def _tanh(self, x: Vector, inner: float, outer: float) -> Vector:
        """outer * tanh(inner * x), with both factors folded into the coefficients."""
        limit = _TANH_LIMIT / inner
        x = self.where(x > limit, limit, x)
        x = self.where(x < -limit, -limit, x)
        square = x * x

        def polynomial(coefficients: Sequence[float], factor: float) -> Vector:
            total = self.vector(coefficients[0] * factor * inner**8)
            for power, coefficient in zip((6, 4, 2, 0), coefficients[1:], strict=True):
                total = total * square + coefficient * factor * inner**power
            return total

        return x * polynomial(_TANH_NUMERATOR, inner * outer) / polynomial(_TANH_DENOMINATOR, 1.0)

    @contextmanager
    def loop(self, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        with cgutils.for_range_slice(self.builder, _index(start), _index(stop), INDEX(step)) as (index, _):
            yield index

    def offset(self, base: Any, count: Any, stride: Any = 1) -> Any:
        """base + count * stride, for Python or LLVM integers."""
        return self.builder.add(_index(base), self.builder.mul(_index(count), _index(stride)))


class Grid:
    """A strided array inside a kernel. Vector access runs along the last axis, which must be contiguous."""

    def __init__(self, fn: Emitter, data: Any, shape: Sequence[Any], strides: Sequence[Any]) -> None:
        self.fn, self.data, self.shape, self.strides = fn, data, shape, strides  # strides in elements

    def scalar(self, *index: Any) -> Any:
        return self.fn.builder.load(self._address(index, self.strides))

    def __getitem__(self, index: tuple[Any, ...]) -> Vector:
        return Vector(self.fn, self.fn.builder.load(self._vector_address(index), align=4))

    def __setitem__(self, index: tuple[Any, ...], value: Any) -> None:
        self.fn.builder.store(self.fn.vector(value).value, self._vector_address(index), align=4)

    def _vector_address(self, index: Sequence[Any]) -> Any:
        return self.fn.builder.bitcast(self._address(index, [*self.strides[:-1], 1]), VECTOR.as_pointer())

    def _address(self, index: Sequence[Any], strides: Sequence[Any]) -> Any:
        position = 0
        for count, stride in zip(index, strides, strict=True):
            position = self.fn.offset(position, count, stride)
        return self.fn.builder.gep(self.data, [position])


def vector_intrinsic(body: Callable[..., None]) -> Any:
    """Make `body(fn, *arguments)` a Numba intrinsic, which kernels call without the `fn`.

    Arrays arrive as grids, literal strings as strings, and numbers as LLVM values.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[Any]) -> None:
        fn = Emitter(builder)

        def argument(kind: Any, value: Any) -> Any:
            if not isinstance(kind, types.Array):
                return kind.literal_value if isinstance(kind, types.StringLiteral) else value
            array, size = context.make_array(kind)(context, builder, value), INDEX(kind.dtype.bitwidth // 8)
            strides = [builder.sdiv(stride, size) for stride in cgutils.unpack_tuple(builder, array.strides)]
            return Grid(fn, array.data, cgutils.unpack_tuple(builder, array.shape), strides)

        body(fn, *map(argument, signature.args, values))

    @intrinsic(prefer_literal=True)
    @functools.wraps(body)  # Numba reads the parameters' names
    def typed(typing_context: Any, *kinds: Any) -> Any:
        return types.none(*kinds), generate

    return typed


def _index(value: Any) -> Any:
    return INDEX(value) if isinstance(value, int) else value
