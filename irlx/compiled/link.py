"""A kernel finds each kernel that it calls on the first call. So one that no problem reaches is never compiled."""

import time
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils

_seconds: list[float] = []


def running_time() -> float:
    """The process's CPU seconds without those spent linking, which a rehearsal on another problem may not reach."""
    return time.process_time() - sum(_seconds)


def address(kernel: Any, signature: Any) -> int:
    """Where the kernel's machine code is, once it is compiled or loaded."""
    began = time.thread_time()
    compiled = kernel.unwrapped.get_compile_result(signature)
    _seconds.append(time.thread_time() - began)
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def call_at(context: Any, builder: Any, at: Any, signature: Any, args: Any) -> Any:
    """Emit a call to the address `at`, and pass on what it raises."""
    calls, kinds = context.call_conv, (signature.return_type, signature.args)
    function = builder.inttoptr(at, calls.get_function_type(*kinds).as_pointer())
    status, value = calls.call_function(builder, function, *kinds, args)
    with cgutils.if_unlikely(builder, status.is_error):
        calls.return_status_propagate(builder, status)
    return value


def call_kernel(kernel: Any, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit a call through a slot, which Python fills if it is empty."""
    word = context.get_value_type(types.intp)
    slot = cgutils.add_global_variable(builder.module, word, "slot")
    slot.linkage, slot.initializer = "internal", word(0)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        find = python.unserialize(python.serialize_object(partial(address, kernel, signature)))
        found = python.call_function_objargs(find, ())  # null if `find` is
        with cgutils.if_likely(builder, cgutils.is_not_null(builder, found)):
            builder.store(python.long_as_longlong(found), slot)
        python.decref(found)
        python.decref(find)
        python.gil_release(lock)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, found)):
            context.call_conv.return_exc(builder)
    return call_at(context, builder, builder.load(slot), signature, args)
