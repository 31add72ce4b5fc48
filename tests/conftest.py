import os
import shutil
import sys

import pytest

from irlx.cli.main import main
from irlx.experiments import pool
from tests.experiments.running import InProcess, forget_code, pip_install
from tests.helpers import ROOT, Ran


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
