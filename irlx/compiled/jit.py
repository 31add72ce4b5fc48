"""The decorators that compile kernels."""

from collections.abc import Callable
from typing import Any

import numba

from irlx.compiled.cache import KernelCache
from irlx.compiled.sources import source_hash

# Without Numba's runtime a kernel cannot allocate, and pays no reference counts on the arrays in its tuples.
# The fast-math flags let sums vectorise but keep infinities and NaN meaningful.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    source_hash(
        function.__module__
    )  # read now, before an edit can make the files differ from what was imported
    return numba.njit(**_OPTIONS, **options)(function)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, and again after an edit to its module or to any that this imports."""
    compiled = _compiled(function)
    compiled._cache = KernelCache(function)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """Compile a small helper into each of its callers."""
    return _compiled(function, forceinline=True, no_cpython_wrapper=True)
