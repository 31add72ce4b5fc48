"""Numba types for 512 bits of numbers that are worked on at once, and their arithmetic.

LLVM maps them to the vector registers of whatever processor it compiles for. `load` gives LANES float32 numbers,
and `load_doubles` gives DOUBLES float64 numbers. Arrays are contiguous, and indexed as if flat.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from irlx.arrays import Floats

LANES, DOUBLES = 32, 8
_INT = ir.IntType(32)


def aligned(shape: tuple[int, ...], dtype: DTypeLike = float) -> Floats:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    return buffer[-buffer.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


class Vector(types.Type):
    def __init__(self, element: Any, llvm: Any) -> None:
        super().__init__(name=f"Vector({element})")
        self.element, self.llvm = element, llvm
        self.suffix = f"v{llvm.count}f{element.bitwidth}"


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.llvm)


_singles = Vector(types.float32, ir.VectorType(ir.FloatType(), LANES))
_doubles = Vector(types.float64, ir.VectorType(ir.DoubleType(), DOUBLES))


def _repeat(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, count)(None))


def _widen(context: Any, builder: Any, value: Any, kind: Any, to: Vector) -> Any:
    """A vector as it is, and a number repeated in every lane."""
    if kind == to:
        return value
    return _repeat(builder, context.cast(builder, value, kind, to.element), to.llvm.count)


def _call(builder: Any, name: str, result: Any, *args: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), args, **options)


def _address(context: Any, builder: Any, signature: Any, args: Any, count: int) -> Any:
    """A pointer to `count` elements of the array args[0], from index args[1]."""
    array = signature.args[0]
    assert array.layout == "C"
    data = context.make_array(array)(context, builder, args[0]).data
    first = builder.gep(data, [context.cast(builder, args[1], signature.args[1], types.intp)])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(array.dtype), count).as_pointer())


def _first(builder: Any, count: Any, size: int = DOUBLES) -> Any:
    """The mask of the first `count` of `size` lanes."""
    lanes = ir.VectorType(count.type, size)(list(range(size)))
    return builder.icmp_signed("<", lanes, _repeat(builder, count, size))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, signature, args, LANES), align=4)
        return builder.fptrunc(value, _singles.llvm) if array.dtype == types.float64 else value

    return _singles(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, LANES)
        builder.store(_widen(context, builder, args[2], value, _singles), address, align=4)

    return types.none(array, index, value), generate


@intrinsic
def load_doubles(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Only the first `count` lanes are read; the others are 0."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, mask = _address(context, builder, signature, args, DOUBLES), _first(builder, args[2])
        zeros = _doubles.llvm(None)
        return _call(builder, "masked.load.v8f64.p0", zeros.type, address, _INT(8), mask, zeros)

    return _doubles(array, index, types.intp), generate


@intrinsic
def store_doubles(_: Any, array: Any, index: Any, count: Any, value: Any) -> Any:
    """Only the first `count` lanes are written."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, mask = _address(context, builder, signature, args, DOUBLES), _first(builder, args[2])
        _call(builder, "masked.store.v8f64.p0", ir.VoidType(), args[3], address, _INT(8), mask)

    return types.none(array, index, types.intp, value), generate


@intrinsic
def add_widened(_: Any, array: Any, index: Any, count: Any, value: Any) -> Any:
    """Add the first `count` of LANES float32 numbers to a float64 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, mask = _address(context, builder, signature, args, LANES), _first(builder, args[2], LANES)
        wide = ir.VectorType(ir.DoubleType(), LANES)
        old = _call(builder, f"masked.load.v{LANES}f64.p0", wide, address, _INT(8), mask, wide(None))
        new = builder.fadd(old, builder.fpext(args[3], wide))
        _call(builder, f"masked.store.v{LANES}f64.p0", ir.VoidType(), new, address, _INT(8), mask)

    return types.none(array, index, types.intp, value), generate


@intrinsic
def spread(_: Any, x: Any) -> Any:
    return _singles(x), lambda context, builder, _, args: _widen(context, builder, args[0], x, _singles)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return x(x), lambda context, builder, signature, args: _call(builder, f"sqrt.{x.suffix}", x.llvm, args[0])


@intrinsic
def sum_lanes(_: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name, zero = f"vector.reduce.fadd.{x.suffix}", x.llvm.element(-0.0)
        return _call(builder, name, zero.type, zero, args[0], fastmath=("reassoc",))

    return x.element(x), generate


def _binary(key: Any, emit: Callable[[Any, Any, Any], Any]) -> Any:
    """Define `key` for two vectors, or a vector and a number. An overload would be compiled for each pair."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        both = zip(args, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *arg, signature.return_type) for arg in both))

    type_callable(key)(lambda _: lambda x, y: next((z for z in (x, y) if isinstance(z, Vector)), None))
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(key, *kinds)(generate)
    return key


larger = _binary(lambda x, y: x, lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
smaller = _binary(lambda x, y: x, lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))
at_least = _binary(
    lambda x, y: x, lambda builder, x, y: builder.uitofp(builder.fcmp_ordered(">=", x, y), x.type)
)
_binary(operator.add, partial(ir.IRBuilder.fadd, flags=("contract",)))
_binary(operator.sub, partial(ir.IRBuilder.fsub, flags=("contract",)))
_binary(operator.mul, partial(ir.IRBuilder.fmul, flags=("contract",)))
_binary(operator.truediv, partial(ir.IRBuilder.fdiv, flags=("contract",)))
