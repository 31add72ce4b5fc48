"""A Numba type for LANES float32 numbers that are worked on at once, and its arithmetic.

LLVM maps it to the vector registers of whatever processor it compiles for.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = LanesType()


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """Lanes as they are, and a number repeated in every lane."""
    if kind == _lanes:
        return value
    first = builder.insert_element(
        _VECTOR(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """A pointer to LANES elements of the contiguous array args[0], from flat index args[1]."""
    array = signature.args[0]
    data = context.make_array(array)(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    vector = ir.VectorType(context.get_data_type(array.dtype), LANES)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, signature, args), align=4)
        return builder.fptrunc(value, _VECTOR) if array.dtype == types.float64 else value

    return (_lanes(array, index), generate) if array.layout == "C" else None


def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        builder.store(_widen(context, builder, args[2], value), address, align=4)

    return (types.none(array, index, value), generate) if array.dtype == types.float32 else None


def _spread(_: Any, x: Any) -> Any:
    return _lanes(x), lambda context, builder, signature, args: _widen(context, builder, args[0], x)


def _sqrt(_: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32"), args
        )

    return _lanes(x), generate


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(_: Any, x: Any, y: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, _widen(context, builder, args[0], x), _widen(context, builder, args[1], y))

        return _lanes(x, y), generate

    return intrinsic(typed)


def _define(symbol: Any, instruction: str) -> None:
    apply = _binary(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=("contract",)))
    overload(symbol)(lambda x, y: (lambda x, y: apply(x, y)) if _lanes in (x, y) else None)


load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
spread: Any = intrinsic(_spread)
sqrt: Any = intrinsic(_sqrt)
larger = _binary(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
smaller = _binary(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))
_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
