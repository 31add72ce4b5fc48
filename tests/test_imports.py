"""No circle of imports, counting those inside functions and those for type checkers."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def in_order(graph, unit=lambda module: module):
    """The units that `unit` puts the modules in, each after all that it imports."""
    sorter = TopologicalSorter()
    for module in graph.modules:
        imported = set(map(unit, graph.find_modules_directly_imported_by(module)))
        sorter.add(unit(module), *imported - {unit(module)})
    return list(sorter.static_order())


def whole_methods(module):
    return ".".join(module.split(".")[:3]) if module.startswith("irlx.methods.") else module


def test_no_modules_import_one_another_in_a_circle_and_no_methods_do():
    graph = grimp.build_graph("irlx", cache_dir=None)
    assert set(in_order(graph)) == graph.modules
    assert "irlx.methods.forest" in in_order(graph, whole_methods)

    graph.add_import(importer="irlx.methods.mixture.summed", imported="irlx.methods.forest.layout")
    with pytest.raises(CycleError):
        in_order(graph, whole_methods)
