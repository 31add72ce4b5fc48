"""A compiled function bound to its data, which kernels call through a pointer.

So one compiled sampler serves every density, whether that is compiled or written in Python. Every closure maps an
array `x` to a number, and may write to an array `out`.
"""

import ctypes
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from irlx.arrays import Floats, Ints
from irlx.compiled import link
from irlx.compiled.jit import kernel
from irlx.compiled.vector import copy

VALUE, GRADIENT = 1, 2  # bits of `wanted`: a closure may skip what is not asked for
ROUGH = 4  # with GRADIENT alone: an approximation will do, if it depends on x and not on earlier calls
_raised = threading.local()
_types: dict[Hashable, Any] = {}  # by `_form`
_ARGUMENTS = (types.float64[::1], types.float64[::1], types.int64)


@intrinsic
def call(_: Any, handle: Any, x: Any, out: Any, wanted: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = context.make_array(handle)(context, builder, args[0]).data
        data = builder.bitcast(cgutils.gep(builder, words, 1), cgutils.voidptr_t)
        callee = types.float64(types.voidptr, *_ARGUMENTS)
        return link.call_at(context, builder, builder.load(words), callee, (data, *args[1:]))

    return types.float64(handle, *_ARGUMENTS), generate


@intrinsic
def opened(_: Any, pointer: Any) -> Any:
    """The data behind a closure's first argument."""
    kind = pointer.dtype
    return kind(pointer), lambda context, builder, _, args: context.unpack_value(builder, kind, args[0])


@intrinsic
def rebind(_: Any, handle: Any, data: Any) -> Any:
    """Give a closure other data of the same type."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = cgutils.gep(builder, context.make_array(handle)(context, builder, args[0]).data, 1)
        place = builder.bitcast(first, context.get_data_type(data).as_pointer())
        context.pack_value(builder, data, args[1], place)

    return types.none(handle, data), generate


@kernel
def _fill(handle: Ints, data: Any) -> None:
    rebind(handle, data)


@kernel
def _run(handle: Ints, x: Floats, out: Floats, wanted: int) -> float:
    return call(handle, x, out, wanted)


@kernel
def _run_each(handle: Ints, x: Floats, out: Floats, wanted: int, found: Floats) -> None:
    for i in range(found.size):
        found[i] = call(handle, x[i], out[i], wanted)


def _form(data: Any) -> Hashable:
    """All that its Numba type depends on. Numba takes a millisecond to find that of a large tuple."""
    if isinstance(data, tuple):
        return type(data), *map(_form, data)
    return (data.dtype, data.ndim, data.flags.num) if type(data) is np.ndarray else numba.typeof(data)


@cache
def _compiled(function: Any, kind: Any) -> tuple[int, int]:
    """The address of `function` for data of this type, and how many words hold such data."""
    size = function.targetctx.get_abi_sizeof(function.targetctx.get_data_type(kind))
    return link.address(function, types.float64(types.CPointer(kind), *_ARGUMENTS)), -(-size // 8)


class Closure:
    """`function(pointer, x, out, wanted)` is a kernel that returns a float, and `opened(pointer)` is `data`."""

    def __init__(self, function: Any, data: Any, keep: object = None) -> None:
        if (form := _form(data)) not in _types:
            _types[form] = numba.typeof(data)
        address, words = _compiled(function, _types[form])
        self.data, self.keep = data, keep  # the handle only points to them
        self.handle = np.full(1 + words, address)
        _fill(self.handle, data)

    def __call__(self, x: Floats, out: Floats, wanted: int = VALUE | GRADIENT) -> float:
        with python_errors():
            return _run(self.handle, x, out, wanted)

    def each(self, x: Floats, out: Floats, wanted: int = VALUE | GRADIENT) -> Floats:
        """(m,) for each of the m rows of `x` and of `out`."""
        with python_errors():
            _run_each(self.handle, np.ascontiguousarray(x), out, wanted, found := np.empty(len(x)))
        return found


def stacked(closures: Sequence[Closure]) -> Ints:
    """Their handles as the rows of one array. They must be kept alive."""
    rows = np.zeros((len(closures), max((len(one.handle) for one in closures), default=0)), np.int64)
    for row, one in zip(rows, closures, strict=True):
        row[: len(one.handle)] = one.handle
    return rows


@intrinsic
def _jump(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = cgutils.ir.FunctionType(cgutils.ir.VoidType(), ())
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), ())

    return types.none(address), generate


class CallbackError(RuntimeError):
    """The function of a PythonClosure raised. Its own error cannot pass through compiled code."""


@contextmanager
def python_errors() -> Iterator[None]:
    """Round a kernel that calls closures: raise a Python function's own error."""
    try:
        yield
    except CallbackError:
        raise vars(_raised).pop("error", KeyboardInterrupt()) from None


@kernel
def _call_python(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    address, own_x, own_out, answer = opened(pointer)
    copy(own_x, x)
    answer[1] = 0.0
    _jump(address)
    if not answer[1]:
        raise CallbackError
    copy(out, own_out)
    return answer[0]


class PythonClosure(Closure):
    """Of a `function` from x (size,) to a number and `out` (out_size,)."""

    def __init__(self, function: Callable[[Floats], tuple[float, Floats]], size: int, out_size: int) -> None:
        x, out, answer = np.empty(size), np.empty(out_size), np.empty(2)

        def run() -> None:
            try:
                answer[0], out[:] = function(x)
                answer[1] = 1.0
            except BaseException as error:
                _raised.error = error

        self.callback = ctypes.CFUNCTYPE(None)(run)
        super().__init__(_call_python, (ctypes.cast(self.callback, ctypes.c_void_p).value, x, out, answer))
