"""`Lanes`: a numba type for 16 or 32 float32 values that are computed side by side.

The kernels work on a *block* of `WIDTH` windows at once, one in each lane. numba's auto-vectoriser cannot keep a tile
of partial results in registers, but explicit vectors can. LLVM lowers them to whatever the processor has, such as
AVX-512, AVX2 or NEON.

An array of lanes is a contiguous float32 array whose last axis has length `WIDTH`. Only `zeros` and `to_blocks` can be
called from Python; the other functions are for compiled code. numba's cache does not notice an edit to this file
alone, so delete the `*.nbi` files after one.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self, cast

import numba
import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils, config
from numba.core.base import BaseContext
from numba.core.codegen import get_host_cpu_features
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import intrinsic, models, overload, register_model

from rul_predictors.kernels.compiling import compile_cached


def _choose_width() -> int:
    """Return the most lanes for which a kernel's eight partial results fit in the processor's registers."""
    # numba keys its cache of compiled code on the same features, so code for one width is never loaded for the other.
    features = vars(config)["CPU_FEATURES"]
    if features is None:
        features = get_host_cpu_features()
    return 32 if "+avx512f" in features else 16


WIDTH = _choose_width()
_CACHE_LINE = 64  # bytes


def describe_processor() -> tuple[str, str, int]:
    """Return what decides how the kernels round: numba's version, the model of processor, and the number of lanes."""
    return numba.__version__, vars(config)["CPU_NAME"] or binding.get_host_cpu_name(), WIDTH


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function on first use, and cache it on disk.

    It runs on one thread and releases the GIL. Threads come from `in_threads`, because numba's do not survive a fork.
    """
    return compile_cached(function, error_model="numpy")


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function into each kernel that calls it."""
    return cast(Function, njit(inline="always")(function))


def zeros(*shape: int) -> np.ndarray:
    """Make an array of lanes, of shape (*shape, WIDTH), that starts at a cache line."""
    size = int(np.prod(shape)) * WIDTH
    itemsize = np.dtype(np.float32).itemsize
    padded = np.zeros(size + _CACHE_LINE // itemsize, np.float32)
    bytes_to_next_line = -padded.ctypes.data % _CACHE_LINE
    start = bytes_to_next_line // itemsize
    return padded[start : start + size].reshape(*shape, WIDTH)


def to_blocks(items: np.ndarray) -> np.ndarray:
    """Move items into lanes: (N, A, B) becomes (blocks, A, B, WIDTH). The last item fills any spare lanes."""
    spare_lanes = -len(items) % WIDTH
    padded = np.pad(items, [(0, spare_lanes), (0, 0), (0, 0)], mode="edge")
    grouped = padded.reshape(-1, WIDTH, *items.shape[1:])
    blocks = zeros(len(grouped), *items.shape[1:])
    blocks[...] = np.moveaxis(grouped, 1, -1)
    return blocks


# The type.


class Lanes(Protocol):
    """How compiled code annotates a value with `WIDTH` lanes. Arithmetic acts on each lane by itself."""

    def __add__(self, other: Self) -> Self: ...
    def __sub__(self, other: Self) -> Self: ...
    def __mul__(self, other: Self) -> Self: ...
    def __truediv__(self, other: Self) -> Self: ...


class _LanesType(types.Type):
    """The same, as numba's type inference sees it."""


_LANES = _LanesType("Lanes")
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INT_VECTOR = ir.VectorType(ir.IntType(32), WIDTH)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    """Tells numba to hold the type as an LLVM vector."""

    def __init__(self, manager: DataModelManager, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, _FLOAT_VECTOR)


# The operations that are written in LLVM's own language. Each is a numba *intrinsic*: it is given its arguments'
# types, and returns its signature and a function that emits its instructions. Callers leave out the first argument.

type _Emitter = Callable[[BaseContext, ir.IRBuilder, Signature, Sequence[ir.Value]], ir.Value | None]
type _Definition = tuple[Signature, _Emitter]
_intrinsic: Callable[[Callable[..., _Definition]], Callable[..., Any]] = intrinsic


def _address(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    """Emit the address of `array[index]`, where the array and the index are the first two arguments."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    index = context.cast(builder, args[1], index_type, types.intp)
    vectors = builder.bitcast(array.data, _FLOAT_VECTOR.as_pointer())
    return builder.gep(vectors, [index])


def _llvm_function(builder: ir.IRBuilder, name: str, args: Sequence[ir.Value], returns: ir.Type) -> ir.Function:
    """Declare one of LLVM's built-in functions, in its version for our vectors."""
    function_type = ir.FunctionType(returns, [arg.type for arg in args])
    return cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{WIDTH}f32")


@_intrinsic
def load(_: object, array: types.Array, index: types.Integer) -> _Definition:
    """Read the lanes at `index` of an array of lanes, whose leading axes count as one."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _LANES(array, index), emit


@_intrinsic
def store(_: object, array: types.Array, index: types.Integer, value: _LanesType) -> _Definition:
    """Write `value` where `load` would read."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, index, value), emit


@_intrinsic
def splat(_: object, number: types.Number) -> _Definition:
    """Put one number in every lane."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        value = context.cast(builder, args[0], number, types.float32)
        in_lane_zero = builder.insert_element(_FLOAT_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
        always_lane_zero = _INT_VECTOR([0] * WIDTH)
        return builder.shuffle_vector(in_lane_zero, in_lane_zero, always_lane_zero)

    return _LANES(number), emit


@_intrinsic
def sum_lanes(_: object, value: _LanesType) -> _Definition:
    """Add the lanes up into one float32."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        operands = [ir.FloatType()(-0.0), args[0]]
        reduce = _llvm_function(builder, "vector.reduce.fadd", operands, ir.FloatType())
        return builder.call(reduce, operands, fastmath=("reassoc",))  # Any order of adding will do.

    return types.float32(value), emit


@_intrinsic
def any_at_most(_: object, value: _LanesType, limit: _LanesType) -> _Definition:
    """Tell whether `value <= limit` in any lane."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        at_most = builder.fcmp_ordered("<=", args[0], args[1])
        one_bit_per_lane = ir.IntType(WIDTH)
        return builder.icmp_unsigned("!=", builder.bitcast(at_most, one_bit_per_lane), one_bit_per_lane(0))

    return types.boolean(value, limit), emit


@_intrinsic
def where_less(_: object, a: _LanesType, b: _LanesType, then: _LanesType, otherwise: _LanesType) -> _Definition:
    """In each lane, take `then` if `a < b`, or else `otherwise`."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        less = builder.fcmp_ordered("<", args[0], args[1])
        return builder.select(less, args[2], args[3])

    return _LANES(a, b, then, otherwise), emit


@_intrinsic
def fma(_: object, a: _LanesType, b: _LanesType, c: _LanesType) -> _Definition:
    """Compute `a * b + c`, as one fused multiply-add."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        return builder.call(_llvm_function(builder, "fmuladd", args, _FLOAT_VECTOR), args)

    return _LANES(a, b, c), emit


@_intrinsic
def absolute(_: object, value: _LanesType) -> _Definition:
    """Take each lane's absolute value."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        return builder.call(_llvm_function(builder, "fabs", args, _FLOAT_VECTOR), args)

    return _LANES(value), emit


@_intrinsic
def _low_bits_to_exponent(_: object, value: _LanesType) -> _Definition:
    """Shift each float's bits left by the 23 of its mantissa. If its low bits held n + 127, the result is 2^n."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        bits = builder.bitcast(args[0], _INT_VECTOR)
        shifted = builder.shl(bits, _INT_VECTOR([23] * WIDTH))
        return builder.bitcast(shifted, _FLOAT_VECTOR)

    return _LANES(value), emit


def _define_operator(python_operator: Callable[..., object], instruction: str) -> None:
    """Make an operator such as `+` work on two `Lanes`, by the LLVM instruction of this name."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        return getattr(builder, instruction)(args[0], args[1])

    @_intrinsic
    def apply(_: object, a: _LanesType, b: _LanesType) -> _Definition:
        return _LANES(a, b), emit

    # numba demands that these two functions have the same arguments, annotations included.
    @overload(python_operator)
    def choose_implementation(a, b):  # type: ignore[no-untyped-def]
        if a == _LANES and b == _LANES:
            return lambda a, b: apply(a, b)
        return None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


# The operations that are built from those.


@njit
def minimum(a: Lanes, b: Lanes) -> Lanes:
    """Take the smaller in each lane."""
    return where_less(a, b, a, b)


@njit
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """Take the larger in each lane."""
    return where_less(b, a, a, b)


@njit
def add_to(array: np.ndarray, index: int, value: Lanes) -> None:
    """Add `value` to the lanes at `index` of an array of lanes."""
    store(array, index, load(array, index) + value)


_LN_2 = 0.6931471805599453
# A float32 this large has no bits for a fraction. Adding it to a number rounds that to an integer n, and leaves n + 127
# in the sum's low bits.
_ROUNDER = 1.5 * 2**23 + 127


@njit(forceinline=True)
def exp(x: Lanes) -> Lanes:
    """Compute e^x to float32 accuracy. x is held within ±40, so that products of results stay normal numbers."""
    x = maximum(splat(-40), x)
    x = minimum(splat(40), x)

    # With x = n ln 2 + r for a whole n and a small r, e^x is 2^n e^r.
    rounded = fma(x, splat(1 / _LN_2), splat(_ROUNDER))
    n = rounded - splat(_ROUNDER)
    r = fma(n, splat(-_LN_2), x)
    two_to_the_n = _low_bits_to_exponent(rounded)

    # The Taylor series of e^r, by Horner's rule.
    series = fma(r, splat(1 / 720), splat(1 / 120))
    series = fma(series, r, splat(1 / 24))
    series = fma(series, r, splat(1 / 6))
    series = fma(series, r, splat(1 / 2))
    series = fma(series, r, splat(1))
    series = fma(series, r, splat(1))
    return series * two_to_the_n
