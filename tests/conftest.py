import os
import shutil
import sys
from copy import deepcopy
from unittest.mock import patch

import pytest
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from irlx.cli.compose import BUILT_IN, Composer
from irlx.cli.main import main
from irlx.experiments import pool
from irlx.mcmc.context import THOROUGH, Context
from tests.experiments.running import InProcess, forget_code, pip_install
from tests.helpers import ROOT, Ran


def pytest_addoption(parser):
    parser.addoption(
        "--thorough", action="store_true", help="render every figure, and shorten no fit or prediction"
    )


@pytest.fixture(autouse=True)
def blank_figures(request, monkeypatch):
    """Figures are built, but saved blank unless the test is marked `rendered`. Laying out and painting are slow."""
    if not (request.config.getoption("thorough") or request.node.get_closest_marker("rendered")):
        save = Figure.savefig
        monkeypatch.setattr(ConstrainedLayoutEngine, "execute", lambda *_: None)
        monkeypatch.setattr(
            Figure, "savefig", lambda _, *args, **keys: save(Figure((0.1, 0.1)), *args, **keys)
        )


@pytest.fixture(autouse=True, scope="session")
def built_in_configs_composed_once():
    """Hydra takes a tenth of a second for a file, and the tests run a thousand commands."""
    compose, known = Composer._compose, {}

    def once(composer, name, folder):
        if folder != BUILT_IN:
            return compose(composer, name, folder)
        if name not in known:
            known[name] = compose(composer, name, folder)
        return deepcopy(known[name])

    with patch.object(Composer, "_compose", once):
        yield


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def quick_predictions(request, monkeypatch):
    """Each draw takes a plan, and one of transitions or of gamma also takes a new planner."""
    if not request.config.getoption("thorough"):
        monkeypatch.setattr("irlx.analysis.predict.MOST_DRAWS", 400)


@pytest.fixture
def quick_fits(request, monkeypatch, quick_predictions):
    """For tests that look at no estimate: chains stop once they have converged, and few refits are made."""
    if not request.config.getoption("thorough"):
        monkeypatch.setitem(THOROUGH, "wanted_ess", Context().wanted_ess)
        monkeypatch.setitem(THOROUGH, "spare_draws", False)
        monkeypatch.setattr("irlx.fitting.compare.FOLDS", 2)


@pytest.fixture
def irlx(capsys, monkeypatch):
    """Call the command line in this process, from an empty folder."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)

    def call(command, *more):
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), *map(str, more)])
        return Ran(stop.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def workers(monkeypatch):
    stand_in = InProcess()
    monkeypatch.setattr(pool, "LocalPool", lambda size: stand_in)
    return stand_in


@pytest.fixture(scope="session")
def installed_plugin(tmp_path_factory):
    target = tmp_path_factory.mktemp("plugin")
    pip_install(ROOT / "tests/experiments/plugin", target)
    return target


@pytest.fixture
def plugin(installed_plugin, monkeypatch, tmp_path):
    """The source folder of the outside package, in an installation that the test may edit."""
    site = shutil.copytree(installed_plugin, tmp_path / "site-packages")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    yield site / "irlx_outside"
    for name in [name for name in sys.modules if name.startswith("irlx_outside")]:
        del sys.modules[name]
    forget_code()
