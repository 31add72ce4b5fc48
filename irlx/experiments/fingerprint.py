"""Which code computed a row?

A row's fingerprint is `shared-own`. The first hash covers all that `trial.py` imports. The second covers all that
the row's method, environment, priors and agents import, plugins included. Both hash syntax trees, so comments,
docstrings, layout and the Python version do not count. Nor do the registries' lists of names.
"""

import ast
import hashlib
import json
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from irlx.experiments.case import ASK, DEMONSTRATOR, REGISTRIES, flatten
from irlx.experiments.metrics import METRICS
from irlx.methods import METHODS

COMPONENTS = REGISTRIES | {"demo.agent": REGISTRIES["agent"]}
_NOT_NUMERICAL = {"irlx", "irlx.errors", "irlx.version"}


def _is_inert(node: Any) -> bool:
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Assign(targets=[ast.Name(id="__all__")]):
            return True
        case ast.AnnAssign(value=ast.Call(func=ast.Name(id="Registry"))):
            return True
    return False


def _canonical(node: Any) -> Any:
    """Like `ast.dump`, without the empty fields and f-string pieces that differ between Python versions."""
    if isinstance(node, list):
        return [_canonical(item) for item in node if not _is_inert(item)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.JoinedStr):
        return ["f", *(_canonical(part) for part in node.values if getattr(part, "value", None) != "")]
    fields = {name: _canonical(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
    # On each import from Python 3.15. It changes when a module loads, not what it does.
    fields.pop("is_lazy", None)
    return [type(node).__name__, fields]


def digest(source: str | bytes) -> str:
    """A hash of what Python source does."""
    return hashlib.sha256(json.dumps(_canonical(ast.parse(source)), sort_keys=True).encode()).hexdigest()


def _find(name: str) -> ModuleSpec | None:
    try:
        return find_spec(name)
    except (ImportError, ValueError):  # `name` is an attribute of a module, or an optional import
        return None


def _follows(importer: str, name: str) -> bool:
    """Our code and the importer's package count. So does a plugin's helper that is no installed library."""
    home, package = importer.partition(".")[0], name.partition(".")[0]
    if package in (home, "irlx"):
        return name not in _NOT_NUMERICAL
    if home == "irlx" or package in sys.stdlib_module_names or not (spec := _find(package)):
        return False
    place = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
    return not {"site-packages", "dist-packages"} & set(Path(place).parts)


def _imports(source: bytes, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


@cache
def _module(name: str) -> tuple[str, list[str]] | None:
    """A module's digest, and the names it imports that count."""
    spec = _find(name)
    if spec is None or not spec.has_location:
        return None
    source = spec.loader.get_data(spec.origin)  # type: ignore[union-attr]
    if not str(spec.origin).endswith(".py"):
        return hashlib.sha256(source).hexdigest(), []
    return digest(source), [found for found in _imports(source, spec.parent or "") if _follows(name, found)]


def _closure(roots: Iterable[str]) -> str:
    digests, waiting = {}, list(roots)
    while waiting:
        name = waiting.pop()
        if name not in digests and (module := _module(name)):
            digests[name] = module[0]
            waiting += module[1]
    return hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()[:12]


@cache
def shared_code() -> str:
    return _closure(["irlx.experiments.trial"])


@cache
def _code(names: tuple[str, ...]) -> str | None:
    modules = []
    for registry, name in zip(COMPONENTS.values(), names, strict=True):
        if registry is METHODS and name == DEMONSTRATOR:
            continue
        if not (path := registry.built_in.get(name) or registry.targets().get(name)):
            return None
        modules += [path.partition(":")[0], *["irlx.experiments.learning"] * (name == "learner")]
    return f"{shared_code()}-{_closure(modules)}"


@cache
def code_of(config: str) -> str | None:
    """The fingerprint that a row of `config` would get here; None if it needs a plugin that is missing."""
    settings = {ASK: "none"} | flatten(json.loads(config))
    return _code(tuple(str(settings.get(key)) for key in COMPONENTS))


def is_current(config: str, code: str) -> bool:
    """Whether this installation would compute the row with the same code, as far as it can tell."""
    return code == code_of(config) if code_of(config) else code.startswith(shared_code())


@cache
def stamps(metrics: tuple[str, ...]) -> str | None:
    """For a row's `metrics` column: each one's name with the fingerprint of its code, as in `evd@12ab starc@12ab`."""
    targets = METRICS.targets()
    return " ".join(f"{name}@{_closure([targets[name].partition(':')[0]])}" for name in metrics) or None
