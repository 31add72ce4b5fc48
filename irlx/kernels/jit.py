"""The decorators that compile kernels, with a cache that cannot go stale.

Numba invalidates a cached function only when its own file changes, so a caller would keep an edited callee from
another file. Our cache folder is therefore named after the contents of every file in this package.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from platformdirs import user_cache_path


def _cache_folder() -> Path:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    root = os.environ.get("IRLX_CACHE_DIR") or user_cache_path("irlx")
    return Path(root) / hashlib.sha256(sources).hexdigest()[:16]


CACHE_FOLDER = _cache_folder()

# Without Numba's runtime a kernel cannot allocate, and pays no reference counts on the arrays in its tuples.
# The fast-math flags let sums vectorise but keep infinities and NaN meaningful.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, and cache it if the cache folder can be written."""
    compiled = numba.njit(**_OPTIONS)(function)
    config: Any = numba.config
    before = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    # Numba's other locators would fall back to a folder that is not keyed on the sources.
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(CACHE_FOLDER), "UserProvidedCacheLocator"
    with suppress(RuntimeError):
        compiled.enable_caching()
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = before
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small helper into each of its callers."""
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)
