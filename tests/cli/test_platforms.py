"""Other people's consoles, shells, disks and library versions."""

import errno
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

from irlx.cli.main import main
from irlx.envs.gym import Gym
from irlx.errors import InputError
from irlx.experiments.store import open_store
from irlx.figures.style import drawing

ROOT = Path(__file__).parents[2]


def test_a_console_that_lacks_a_labels_letters_gets_escapes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text("state,action,next_state,probability\n東,go,東,1\n東,stay,東,1\n", "utf-8")
    Path("d.csv").write_text("state,action\n東,go\n", "utf-8")
    console = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    with pytest.raises(SystemExit) as stop:
        main(["fit", "method=cloning", "--transitions=t.csv", "--demos=d.csv", "--out=fit"])
    assert (stop.value.code, rb"\u6771" in console.buffer.getvalue()) == (0, True)
    assert "東" in Path("fit/answer.txt").read_text("utf-8")


def test_the_package_finds_its_configs_without_a_symbolic_link():
    assert not [path for path in (ROOT / "irlx").rglob("*") if path.is_symlink()]
    code = "from importlib.resources import files; print(files('irlx.configs') / 'run.yaml')"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert Path(found.strip()).samefile(ROOT / "configs/run.yaml")


@pytest.mark.skipif(not shutil.which("bash"), reason="needs Bash")
@pytest.mark.parametrize(
    ("words", "at", "offered"),
    [
        ("reward =", 3, "features state state_action"),
        ("reward = seeds = 2", 3, "features state state_action"),
        ("seeds = 2 method = lp,gm", 7, "lp,gmh"),
        ("reward = state gam", 5, "gamma="),
    ],
)
def test_bash_completes_the_values_of_a_key(tmp_path, words, at, offered):
    """The words are those into which Bash splits the line."""
    (tmp_path / "irlx").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m irlx "$@"\n')
    (tmp_path / "irlx").chmod(0o755)
    script = f"""eval "$(_IRLX_COMPLETE=source_bash irlx)"
    COMP_WORDS=(irlx run {words}); COMP_CWORD={at}; _irlx_completion irlx; echo "${{COMPREPLY[*]}}" """
    env = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], cwd=ROOT, env=env, text=True).strip() == offered


@pytest.mark.rendered
def test_a_users_matplotlibrc_changes_only_the_fonts(tmp_path):
    def draw(settings):
        with matplotlib.rc_context(settings), drawing(tmp_path / "a.png", 3, 2) as figure:
            figure.subplots().plot([0, 0.2, 1], [-1e-7, 0, 1e-7])
        return (tmp_path / "a.png").read_bytes()

    theirs = {"axes.formatter.use_mathtext": True, "text.usetex": True, "axes.facecolor": "black"}
    theirs |= {"savefig.bbox": "tight", "savefig.transparent": True, "xtick.labelbottom": False}
    assert draw(theirs) == draw({}) != draw({"font.family": "serif"})


@pytest.mark.filterwarnings("ignore:.*flock")
def test_a_disk_without_locks_is_not_taken_for_another_run(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    code = errno.ENOLCK
    with pytest.raises(InputError, match=os.strerror(code)), open_store(tmp_path / "a"):
        pass
    code = errno.ENOSYS  # filelock then marks the folder with a file
    with open_store(tmp_path / "b"), pytest.raises(InputError, match="Another"), open_store(tmp_path / "b"):
        pass


def test_rain_pushes_the_taxi_to_either_side():
    gymnasium = pytest.importorskip("gymnasium")
    name = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    state, east = gymnasium.make(name).unwrapped.encode, 2
    onward = Gym(id=name, is_rainy=True).world().dynamics.continuing.toarray()[6 * state(1, 0, 0, 1) + east]
    cells = [(1, 1), (0, 0), (2, 0)]
    assert [onward[state(*cell, 0, 1)] for cell in cells] == pytest.approx([0.8, 0.1, 0.1])
