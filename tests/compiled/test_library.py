"""Our code libraries override private methods of Numba's, so a rename there would switch them off unseen."""

import inspect

from numba.core.registry import CPUDispatcher

from irlx.compiled.jit import _OPTIONS, inline
from irlx.compiled.library import Compiler, HelperLibrary, Library

OVERRIDES = {
    (kind, name)
    for kind in (Library, HelperLibrary, Compiler)
    for name, value in vars(kind).items()
    if inspect.isfunction(value)
}


def test_numba_has_each_method_that_we_override():
    assert len(OVERRIDES) == 5
    for kind, name in OVERRIDES:
        theirs = next(base for base in kind.__mro__ if base.__module__.startswith("numba"))
        assert callable(getattr(theirs, name, None)), f"{theirs.__name__} has no {name}"


def test_numba_calls_each_method_that_we_override(monkeypatch):
    called = set()

    def spy(kind, name):
        method = vars(kind)[name]
        return lambda *args: called.add((kind, name)) or method(*args)

    for kind, name in OVERRIDES:
        monkeypatch.setattr(kind, name, spy(kind, name))
    double = inline(lambda x: 2 * x)
    uncached = CPUDispatcher(lambda x: double(x) + 1, {}, _OPTIONS, Compiler)
    assert (uncached(3), called) == (7, OVERRIDES)
