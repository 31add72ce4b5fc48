"""A hash of a module's source, and of all that it imports from its own package or from ours."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name

# Parsing every kernel's module would slow each start. A false match, as in a docstring, names no file.
_IMPORT = re.compile(r"^[ \t]*(?:from +([\w.]+) +)?import +(\([^)]*\)|.*)", re.MULTILINE)


@cache
def _file(name: str) -> str | None:
    top, *rest = name.split(".")
    package = sys.modules.get(top)
    if not rest:
        return getattr(package, "__file__", None)
    stems = (os.path.join(folder, *rest) for folder in getattr(package, "__path__", ()))
    paths = (stem + end for stem in stems for end in (os.sep + "__init__.py", ".py"))
    return next(filter(os.path.isfile, paths), None)


def _imports(source: str, package: str) -> Iterator[str]:
    for base, listed in _IMPORT.findall(re.sub("#.*", "", source)):
        names = re.findall(r"[\w.]+", listed)
        if base:
            base = resolve_name(base, package)
            names = [base, *(f"{base}.{name}" for name in names)]
        yield from names


@cache
def _read(name: str, path: str) -> tuple[bytes, list[str]]:
    with open(path, "rb") as file:
        source = file.read()
    package = name if path.endswith("__init__.py") else name.rpartition(".")[0]
    followed = (name.partition(".")[0], "irlx")
    imports = _imports(source.decode(errors="replace"), package)
    return hashlib.sha256(source).digest(), [found for found in imports if found.split(".")[0] in followed]


@cache
def source_hash(module: str) -> str | None:
    """As the files were when first asked for. None for a module that has no source file, such as a notebook."""
    if not os.path.isfile(_file(module) or ""):
        return None
    digests, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        if name not in digests and (path := _file(name)):
            digests[name], imports = _read(name, path)
            waiting += imports
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()
