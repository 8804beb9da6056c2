"""A numba type for 16 or 32 float32 values side by side, one for each window of a block.

numba's auto-vectoriser cannot hold a tile of partial results in registers; explicit vectors can.
LLVM lowers them to whatever the processor has (AVX-512, AVX2, NEON). Apart from `buffer` and
`to_blocks`, these functions can be called only from compiled code. numba's cache does not notice an edit
to this file alone, so delete the `*.nbi` files after one.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

# Eight partial results must fit in the registers. numba keys its cache of compiled code on the same features.
_FEATURES = vars(config)["CPU_FEATURES"]
WIDTH = 32 if "+avx512f" in (get_host_cpu_features() if _FEATURES is None else _FEATURES) else 16
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)

# Serial and GIL-free: threads come from a pool, because numba's own do not survive a fork.
kernel: Any = njit(nogil=True, cache=True, error_model="numpy")
inlined: Any = njit(inline="always")
_intrinsic: Any = intrinsic


class _Lanes(types.Type):
    pass


_LANES = _Lanes("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def buffer(*shape: int) -> np.ndarray:
    """Zeros of shape (*shape, WIDTH), aligned to a cache line."""
    size = int(np.prod(shape)) * WIDTH
    raw = np.zeros(size + 16, np.float32)
    start = -raw.ctypes.data % 64 // 4
    return raw[start : start + size].reshape(*shape, WIDTH)


def to_blocks(items: np.ndarray) -> np.ndarray:
    """(N, A, B) → (blocks, A, B, WIDTH). The last item is repeated to fill the last block."""
    blocks = buffer(-(-len(items) // WIDTH), *items.shape[1:])
    filled = np.pad(items, [(0, -len(items) % WIDTH), (0, 0), (0, 0)], mode="edge")
    blocks[...] = np.moveaxis(filled.reshape(-1, WIDTH, *items.shape[1:]), 1, -1)
    return blocks


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [index])


def _call(builder: Any, name: str, args: list[Any], returns: Any = _FLOATS, **flags: Any) -> Any:
    kind = ir.FunctionType(returns, [a.type for a in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32"), args, **flags)


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The index-th run of WIDTH values in a contiguous float32 array."""
    return _LANES(array, index), lambda c, b, s, a: b.load(_address(c, b, s, a), align=4)


@_intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, index, value), emit


@_intrinsic
def splat(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = context.cast(builder, args[0], number, types.float32)
        first = builder.insert_element(_FLOATS(ir.Undefined), value, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INTS(None))

    return _LANES(number), emit


@_intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum over lanes."""
    zero = ir.FloatType()(-0.0)
    return types.float32(value), lambda c, b, s, a: _call(
        b, "vector.reduce.fadd", [zero, a[0]], zero.type, fastmath=("reassoc",)
    )


@_intrinsic
def any_at_most(_: Any, value: Any, limit: Any) -> Any:
    mask = ir.IntType(WIDTH)
    return types.boolean(value, limit), lambda c, b, s, a: b.icmp_unsigned(
        "!=", b.bitcast(b.fcmp_ordered("<=", *a), mask), mask(0)
    )


@_intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return _LANES(a, b, then, otherwise), lambda c, b, s, v: b.select(b.fcmp_ordered("<", v[0], v[1]), v[2], v[3])


@_intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""
    return _LANES(a, b, c), lambda c, b, s, a: _call(b, "fmuladd", list(a))


@_intrinsic
def absolute(_: Any, value: Any) -> Any:
    return _LANES(value), lambda c, b, s, a: _call(b, "fabs", list(a))


@_intrinsic
def _mantissa_to_exponent(_: Any, value: Any) -> Any:
    return _LANES(value), lambda c, b, s, a: b.bitcast(b.shl(b.bitcast(a[0], _INTS), _INTS([23] * WIDTH)), _FLOATS)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @_intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _LANES(a, b), lambda c, builder, s, args: getattr(builder, instruction)(*args)

    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _LANES else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@njit
def minimum(a: Any, b: Any) -> Any:
    return where_less(a, b, a, b)


@njit
def maximum(a: Any, b: Any) -> Any:
    return where_less(b, a, a, b)


@njit
def add_to(array: Any, index: Any, value: Any) -> None:
    store(array, index, load(array, index) + value)


@njit(forceinline=True)
def exp(x: Any) -> Any:
    """e^x to float32 accuracy for |x| ≤ 40, and held there beyond, so that products stay normal numbers."""
    x = minimum(splat(40), maximum(splat(-40), x))
    # Adding 1.5 * 2^23 rounds x / ln 2 to an integer n, and leaves n + 127 in the low bits.
    shift = splat(1.5 * 2**23 + 127)
    shifted = fma(x, splat(1.4426950408889634), shift)
    r = fma(shifted - shift, splat(-0.6931471805599453), x)
    series = fma(fma(fma(r, splat(1 / 720), splat(1 / 120)), r, splat(1 / 24)), r, splat(1 / 6))
    series = fma(fma(fma(series, r, splat(0.5)), r, splat(1)), r, splat(1))
    return series * _mantissa_to_exponent(shifted)
