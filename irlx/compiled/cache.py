"""Compiled kernels on disk, in a cache that cannot go stale or stop a run.

Numba's own cache misses an edit to a callee in another file, trusts a damaged file, and shares one unlocked index
among all processors. Here each compiled signature is one file, named after all that its machine code depends on.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize, sigutils, types
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

from irlx.compiled.sources import source_hash

_VERSIONS = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)


def _name(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _classes(arguments: Any) -> Iterator[type]:
    """The named tuples among Numba types, at any depth. Such a class may bring compiled code of its own."""
    for argument in arguments:
        if isinstance(argument, types.NamedTuple | types.NamedUniTuple):
            yield from (kind for kind in argument.instance_class.__mro__ if kind not in (tuple, object))
        if isinstance(argument, types.BaseTuple):
            yield from _classes(argument)


class KernelCache(caching.NullCache):
    """Stands in for the cache of one Numba dispatcher. A file holds a checksum, then a pickle."""

    def __init__(self, function: Callable[..., Any], wrapped: bool) -> None:
        self._function, self._wrapped = function, wrapped

    def _path(self, arguments: tuple[Any, ...], codegen: Any) -> Path | None:
        function = self._function
        owners: list[Any] = [function, *_classes(arguments)]
        sources = [source_hash(owner.__module__) for owner in owners]
        if None in sources:
            return None
        closure = serialize.dumps([cell.cell_contents for cell in function.__closure__ or ()])
        key = _name(function.__code__.co_firstlineno, self._wrapped, closure, sources, *map(str, arguments))
        root = os.environ.get("IRLX_CACHE_DIR") or user_cache_path("irlx")
        return Path(root, _name(codegen.magic_tuple(), _VERSIONS), f"{function.__name__}-{key}")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        arguments, _ = sigutils.normalize_signature(sig)
        path = self._path(arguments, target_context.codegen())
        try:
            stored = path.read_bytes() if path else b""
        except OSError:
            return None
        if stored[:32] != hashlib.sha256(stored[32:]).digest():
            return None
        if b"NRT_" in stored:  # the code calls Numba's runtime, which is slow to start
            rtsys.initialize(target_context)
        compiled_for, code = pickle.loads(stored[32:])
        return compiler.CompileResult._rebuild(target_context, *code) if compiled_for == arguments else None

    def save_overload(self, sig: Any, cres: Any) -> None:
        arguments, _ = sigutils.normalize_signature(sig)
        path = self._path(arguments, cres.codegen)
        if path is None or cres.library.has_dynamic_globals:  # it holds addresses of this process
            return
        data = serialize.dumps((arguments, cres._reduce()))
        temporary = path.with_name(f"{uuid.uuid4().hex}.tmp")
        with suppress(OSError):  # a full or read-only disk costs only time
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                temporary.write_bytes(hashlib.sha256(data).digest() + data)
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)
