"""The decorators that compile kernels."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, get_type_hints

from numba import types
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import AbstractTemplate
from numba.extending import as_numba_type, lower_builtin

from irlx.compiled.cache import KernelCache
from irlx.compiled.library import Compiler
from irlx.compiled.link import call_kernel
from irlx.compiled.sources import source_hash

# Without Numba's runtime a kernel cannot allocate, and pays no reference counts on the arrays in its tuples.
# The fast-math flags let sums vectorise but keep infinities and NaN meaningful.
_OPTIONS: dict[str, Any] = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


def _callable(key: Any, returns: Callable[[Any], Any], emit: Callable[..., Any]) -> Any:
    """The Numba type of a function. Unlike a dispatcher's, it does not specialise on constant arguments."""
    lower_builtin(key, types.VarArg(types.Any))(emit)
    typing = {"key": key, "generic": lambda _, args, keywords: None if keywords else returns(args)(*args)}
    return types.Function(type("Call", (AbstractTemplate,), typing))


class Kernel(CPUDispatcher):
    """Compiled on first use, and again after an edit to its module or to any that this imports.

    If other kernels call it, it must be a global of its module and declare what it returns.
    """

    def __init__(self, function: Callable[..., Any], wrapped: bool = True) -> None:
        source_hash(function.__module__)  # read now, before an edit can make the files differ from the import
        super().__init__(function, {}, _OPTIONS | {"no_cpython_wrapper": not wrapped}, Compiler)
        self._cache = KernelCache(function, wrapped)

    @cached_property
    def unwrapped(self) -> "Kernel":
        """For compiled callers. Code to unpack Python's arguments can take longer to compile than the kernel."""
        return Kernel(self.py_func, wrapped=False)

    @cached_property
    def _numba_type_(self) -> Any:
        returns = as_numba_type(get_type_hints(self.py_func)["return"])
        return _callable(self, lambda _: returns, lambda *args: call_kernel(self, *args))

    def __reduce__(self) -> Any:
        return self.py_func.__qualname__


kernel: Callable[[Callable[..., Any]], Callable[..., Any]] = Kernel


def inline(function: Any) -> Any:
    """Compile a small helper into each of its callers."""
    source_hash(function.__module__)
    options = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    dispatcher: Any = cache(lambda: CPUDispatcher(function, {}, options, Compiler))
    lowered = cache(lambda args: dispatcher()._compiler.compile(args, None))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        helper = lowered(signature.args)
        context.add_linking_libs([helper.library])
        return context.call_internal(builder, helper.fndesc, signature, args)

    function._numba_type_ = _callable(function, lambda args: lowered(args).signature.return_type, emit)
    return function
