import importlib
import os
import shutil
import subprocess
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import pytest

from irlx.cli.main import main
from irlx.experiments import batch, fingerprint, pool
from irlx.experiments.batch import run_batch

ROOT = Path(__file__).parents[2]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class InProcess(AbstractContextManager):
    """Stands in for the pool, whose start costs seconds. It counts the rows that it computes."""

    def __init__(self):
        self.batch, self.computed = None, 0

    def __exit__(self, *_):
        self.batch = None

    def free(self):
        return int(self.batch is None)

    def submit(self, batch):
        self.batch = batch

    def collect(self, timeout):
        batch, self.batch = self.batch, None
        rows = run_batch(batch)
        self.computed += len(rows)
        return [(batch, rows)]


def forget_code():
    """As a new process would."""
    importlib.invalidate_caches()
    fingerprint.stamps.cache_clear()
    batch._built.cache_clear()
    for cached in (fingerprint._module, fingerprint._code, fingerprint.code_of, fingerprint.shared_code):
        cached.cache_clear()


def pip_install(what, target):
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, "--target", target, what], check=True)


@pytest.fixture
def irlx(capsys, monkeypatch, tmp_path):
    """Call the command line in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)

    def call(command, *more):
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), *map(str, more)])
        return Outcome(stop.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def workers(monkeypatch):
    stand_in = InProcess()
    monkeypatch.setattr(pool, "LocalPool", lambda size: stand_in)
    return stand_in


@pytest.fixture(scope="session")
def installed_plugin(tmp_path_factory):
    target = tmp_path_factory.mktemp("plugin")
    pip_install(Path(__file__).parent / "plugin", target)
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
