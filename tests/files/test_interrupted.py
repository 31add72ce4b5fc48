"""However a writer is stopped, the folder holds the whole earlier output or the whole new one, and no stray copy."""

import itertools
import os
import signal
from pathlib import Path

import pytest

from irlx.files import staging
from irlx.files.output import FileSet, OutputFolder

FILES = FileSet(".receipt", ("data.csv", "summary.json"), ("figures/a.png", "old_only.csv", "new_only.csv"))
MOVES = 10  # of the four files and the receipt of each set
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def save(version, out="out", meanwhile=lambda: None):
    with OutputFolder(out, FILES, True).writing() as stage:
        (stage / "figures").mkdir()
        for name in (*FILES.always, "figures/a.png", f"{version}_only.csv"):
            (stage / name).write_text(version)
        meanwhile()


def tree():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def trees():
    """With the new set and with the old one, which is left there."""
    save("new")
    Path("out/mine.txt").write_text("mine")
    new = tree()
    save("old")
    return new, tree()


def at_move(patch, number, stop):
    move, calls = staging._move, itertools.count()
    patch.setattr(staging, "_move", lambda *paths: (next(calls) == number and stop(), move(*paths)))


def in_a_child(work):
    """Its exit status. Signals have the effects that they have in a command."""
    if not (pid := os.fork()):
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            for number in (signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)
            work()
            os._exit(0)
        except KeyboardInterrupt:
            os._exit(-signal.SIGINT % 256)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return status - 256 if status > 128 else status


def signalled_at_move(number, how):
    def work():
        at_move(pytest.MonkeyPatch(), number, lambda: signal.raise_signal(how))
        save("new")

    return in_a_child(work)


@pytest.mark.parametrize("error", [KeyboardInterrupt, PermissionError])
def test_a_swap_that_fails_is_undone(trees, error):
    def fail():
        raise error

    for number in range(MOVES):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(error):
            at_move(patch, number, fail)
            save("new")
        assert tree() == trees[1]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_waits_for_the_swap(trees, how):
    assert signalled_at_move(MOVES // 2, how) == -how
    assert tree() == trees[0]


def test_the_next_writer_undoes_a_killed_swap(trees):
    for number in range(MOVES):
        assert signalled_at_move(number, signal.SIGKILL) == -signal.SIGKILL
        assert Path("out/summary.json").exists() == (number == 0)  # so that no mixture loads
        OutputFolder("out", FILES, True).check()
        assert tree() == trees[1]


def test_undoing_spares_a_file_that_the_user_has_made_since(trees):
    signalled_at_move(MOVES - 1, signal.SIGKILL)
    Path("out/data.csv").write_text("mine")
    staging.recover(Path("out"))
    assert tree() == trees[1] | {"out/data.csv": b"mine"}


@pytest.mark.parametrize("out", ["out", "fresh", "deep/fresh"])
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_copy_of_the_data_stays(trees, how, out):
    assert in_a_child(lambda: save("new", out, lambda: signal.raise_signal(how))) == -how
    if how == signal.SIGKILL:
        assert tree() != trees[1]
        save("old")
    assert tree() == trees[1]


def test_a_writer_at_work_is_left_alone(trees):
    def others():
        save("old")
        save("old", "second")

    save("new", "second", others)
    assert Path("second/data.csv").read_text() == "new" and not list(Path().rglob(".irlx-*"))


def test_only_abandoned_scratch_folders_go(monkeypatch):
    for name in (".irlx-lockless/new", ".irlx-my_notes/new", ".irlx-my_notes/mine", ".irlx-far_away/new"):
        Path(name).mkdir(parents=True)
    Path(".irlx-far_away/host").write_text("a node whose locks we cannot see")
    staging.recover(Path())
    assert sorted(os.listdir()) == [".irlx-far_away", ".irlx-my_notes"]
    monkeypatch.setattr(staging, "FOREIGN_SECONDS", -1)
    staging.recover(Path())
    assert os.listdir() == [".irlx-my_notes"]
