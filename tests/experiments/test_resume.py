"""The table must be right after any sequence of runs."""

import errno
import os
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from filelock import FileLock
from matplotlib.figure import Figure

from irlx.cli.expand import expand
from irlx.experiments import store
from irlx.experiments.results import Results
from tests.experiments.helpers import rows
from tests.experiments.running import forget_code
from tests.helpers import ROOT

pytestmark = pytest.mark.usefixtures("workers")
SHORT = "method.samples=300 method.burn_in=100"


def test_rows_have_plain_columns_and_chain_columns_only_for_chains(irlx):
    outcome = irlx(f"run method=demonstrator,mh,lp demo.length=0,500 seeds=2 {SHORT} --out a")
    assert outcome.status == 0
    assert "did not converge" in outcome.out
    assert "lp, in 2 of 4 trials: The linear program's solution is constant" in outcome.out
    assert {str(kind) for kind in pq.read_schema("a/results.parquet").types} == {
        "string",
        "int64",
        "double",
        "bool",
    }
    table = rows("a")
    assert set(map(tuple, table[["env", "n_states", "reward", "gamma", "eta"]].to_numpy())) == {
        ("random_mdp", 16, "state_action", 0.95, 4.0)
    }
    for column in ("accept_rate", "ess_min", "rhat_max", "converged"):
        assert table[column].notna().equals(table.method == "mh")


def test_more_seeds_points_and_methods_compute_only_the_new_rows(irlx, workers):
    irlx(f"run method=mh seeds=2 {SHORT} --out a")
    irlx(f"run method=lp,mh demo.eta=1,4 seeds=3 {SHORT} --out a")
    assert workers.computed == 12
    irlx(f"run method=mh,lp demo.eta=4,1 seeds=3 {SHORT} --out b")
    assert rows("a").equals(rows("b"))


def test_a_row_does_not_depend_on_the_rest_of_the_sweep(irlx, plugin):
    common = f"env=random_maze env.n_states=6 demo.length=50 {SHORT}"
    methods = ["demonstrator", "mh", "gmh", "lp", "birl", "mwal", "cloning", "hmc"]
    irlx(f"run method=faulty,{','.join(methods)} demo.eta=1,4 seeds=2 {common} --out all")
    for method in reversed(methods):
        irlx(f"run method={method},mh first_seed=1 seeds=1 {common} --out few")
    every = rows("all").query("seed == 1 and eta == 4 and method != 'faulty'")
    assert every.reset_index(drop=True).equals(rows("few"))


def test_points_share_the_world_and_the_start_of_the_demonstration():
    short, long = (case.scenario.realise(3) for case in expand(["method=lp", "demo.length=10,99"]).cases)
    other_eta = expand(["method=lp", "demo.eta=1"]).cases[0].scenario
    assert (long.demonstration().pairs[:10] == short.demonstration().pairs).all()
    assert (other_eta.realise(3).reward == short.reward).all()
    assert (other_eta.realise(4).reward != short.reward).all()


def test_fewer_seeds_keep_every_row(irlx, workers):
    irlx("run method=cloning seeds=6 --out a")
    outcome = irlx("run method=cloning seeds=2 --out a")
    assert workers.computed == len(rows("a")) == 6
    assert "over 6 seeds" in outcome.out
    assert not Results.read(Path("a")).warnings()


def test_an_interrupted_folder_says_what_is_missing_and_resumes(irlx, workers, monkeypatch):
    command, collect = "run method=cloning demo.eta=1,2,3 seeds=4 --out a", workers.collect

    def interrupt(timeout):
        if workers.computed == 2:
            raise KeyboardInterrupt
        return collect(timeout)

    with monkeypatch.context() as patch:
        patch.setattr(workers, "collect", interrupt)
        assert irlx(command).status == 130
    for reader in ("plot a", "report a"):
        outcome = irlx(reader)
        assert (outcome.status, "10 of 12 rows are missing" in outcome.err) == (0, True)
    assert "10 of 12 rows are missing" in Path("a/report.md").read_text(encoding="utf-8")
    assert irlx(command).status == 0
    assert workers.computed == len(rows("a")) == 12


@pytest.mark.parametrize(
    ("fault", "cause"), [("raise", "a fault on seed 2"), ("no_policy", "not a probability")]
)
def test_a_failed_trial_is_listed_counted_and_retried(irlx, workers, plugin, monkeypatch, fault, cause):
    command = "run method=faulty,cloning gamma=1e-5 prior=normal demo.per_state=3 seeds=3 --out a"
    monkeypatch.setenv("FAULT", fault)
    outcome = irlx(command)
    assert (outcome.status, len(rows("a"))) == (1, 5)
    assert cause in outcome.err
    assert "(1 missing)" in outcome.out

    (failure,) = pd.read_parquet("a/failures.parquet").itertuples()
    assert failure.command in outcome.err
    assert irlx("", *shlex.split(failure.command)[1:]).status == 1
    repeated = pd.read_parquet("results/repeat/failures.parquet")
    assert list(zip(repeated.config, repeated.seed, strict=True)) == [(failure.config, 2)]

    assert "(1 failed)" in irlx(command.replace("seeds=3", "seeds=1")).err
    assert failure.command in irlx("report a").out
    monkeypatch.delenv("FAULT")
    workers.computed = 0
    assert (irlx(command).status, workers.computed, len(rows("a"))) == (0, 1, 6)
    assert not Path("a/failures.parquet").exists()


def test_rows_from_other_code_stop_the_run_until_they_are_recomputed(irlx, workers, plugin):
    command, helper = "run method=smoothed,cloning seeds=3 --out a", plugin / "helper.py"
    irlx(command)
    helper.write_text(f'"""A docstring."""\n# A comment.\n{helper.read_text()}')
    forget_code()
    assert irlx(command).status == 0
    helper.write_text(helper.read_text().replace("counts + count", "count + counts"))
    forget_code()
    before = rows("a")
    for refused in (command, "run method=lp seeds=1 --out a", f"{command} --dry-run"):
        outcome = irlx(refused)
        assert (outcome.status, "(method smoothed). Add --recompute" in outcome.err) == (2, True)
    assert rows("a").equals(before)
    assert irlx("report a").status == 0

    assert irlx("run method=smoothed seeds=2 --out a --recompute").status == 0
    assert workers.computed == 6 + 2
    assert rows("a").groupby("method").size().to_dict() == {"cloning": 3, "smoothed": 2}
    assert set(pd.read_parquet("a/superseded").code) == set(before.code) - set(rows("a").code)


def test_rows_of_another_problem_stop_the_run_until_they_are_recomputed(irlx, workers, plugin):
    command, chances = "run env=from_file method=cloning demo.length=20 --out a", Path("chances.txt")
    chances.write_text("0.9 0.9")
    irlx(command, "seeds=4")
    chances.write_text("0.90\n0.90\n")
    assert irlx(command, "seeds=6").status == 0
    before = rows("a")
    chances.write_text("0.5 0.9")  # seed 0 draws the second, and so keeps its world
    for more in ("seeds=8", "seeds=2 gamma=0.5", "seeds=8 --dry-run"):
        outcome = irlx(f"{command} {more}")
        assert (outcome.status, "another problem" in outcome.err) == (2, True)
    assert rows("a").equals(before) and irlx(command, "seeds=8", "--recompute").status == 0
    assert 0 < len(pd.read_parquet("a/superseded")) < 6
    irlx(command.replace("out a", "out b"), "seeds=8")
    assert rows("a").equals(rows("b"))


def test_an_edit_during_a_run_is_noticed(irlx, workers, plugin, monkeypatch):
    command, collect = "run env=from_file method=cloning seeds=3 --out a", workers.collect

    def edit(timeout):
        Path("chances.txt").write_text("0.5" if workers.computed else "0.9")
        return collect(timeout)

    monkeypatch.setattr(workers, "collect", edit)
    outcome = irlx(command)
    assert (outcome.status, "1 of the 3 rows in a are of another problem" in outcome.err) == (1, True)
    assert "a mean may mix two" in irlx("report a").out
    assert irlx(command, "--recompute").status == 0 and not Results.read(Path("a")).warnings()


@pytest.mark.parametrize("survived", range(0, 12, 2))
def test_a_full_disk_at_any_write_damages_nothing(irlx, monkeypatch, survived):
    command = "run method=cloning demo.eta=1,2 seeds=3"
    irlx("run method=cloning demo.eta=1 seeds=2 --out a")
    before, writes = rows("a"), iter(range(survived))

    def fsync(descriptor):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(store, "SAVE_EVERY", 0)
        patch.setattr(store, "MERGE_AFTER", 2)
        patch.setattr(os, "fsync", fsync)
        outcome = irlx(f"{command} --out a")
    assert (outcome.status, "No space left" in outcome.err) == (1, True)
    assert set(before.loss) <= set(rows("a").loss)
    assert not list(Path("a").rglob(".irlx-*"))
    irlx(f"{command} --out a")
    irlx(f"{command} --out b")
    assert rows("a").equals(rows("b"))


def test_a_kill_while_merging_doubles_no_row(irlx, workers):
    irlx("run method=cloning seeds=3 --out a")
    Path("a/parts").mkdir()
    shutil.copy("a/results.parquet", f"a/parts/part-{1:020}.parquet")
    irlx("run method=cloning seeds=3 --out a")
    assert workers.computed == len(rows("a")) == 3
    assert not Path("a/parts").exists()


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_part_is_set_aside_and_its_rows_are_computed_again(irlx, workers, kept):
    irlx("run method=cloning seeds=4 --out whole")
    irlx("run method=cloning seeds=2 --out a")
    whole, part = Path("whole/results.parquet").read_bytes(), Path(f"a/parts/part-{1:020}.parquet")
    part.parent.mkdir()
    part.write_bytes(cut := whole[: int(kept * len(whole))])
    Path("a/parts/part-0.parquet").write_bytes(whole)  # a name that other tools use
    outcome = irlx("report a")
    assert (outcome.status, f"{part.name} is damaged" in outcome.err, part.exists()) == (0, True, True)
    outcome = irlx("run method=cloning seeds=4 --out a")
    assert (outcome.status, f"{part} is damaged. Moved" in outcome.err, workers.computed) == (0, True, 8)
    assert rows("a").equals(rows("whole"))
    assert Path(f"a/superseded/{part.name}.damaged").read_bytes() == cut
    assert [path.name for path in part.parent.iterdir()] == ["part-0.parquet"]


def test_run_plot_and_report_replace_only_their_own_kind_of_file(irlx):
    def refused(command, name):
        before = Path(name).read_bytes()
        outcome = irlx(command)
        return (outcome.status, name in outcome.err, Path(name).read_bytes()) == (2, True, before)

    sweep = "run method=cloning demo.eta=1,2 seeds=2 --out"
    irlx(f"{sweep} a")
    Path("notes.md").write_text("# irlx report, with my notes\n")
    for name in ("a/results.parquet", "a/config.yaml", "notes.md"):
        assert refused(f"report a --out {name}", name)
    assert irlx("report a --out a/failures.parquet").status == 2
    assert irlx("report a --out new.md").status == irlx("report a --out new.md").status == 0
    for suffix in ("png", "pdf", "svg"):
        plot, name = f"plot a --format {suffix}", f"a/figures/loss_vs_eta.{suffix}"
        assert irlx(plot).status == irlx(plot).status == 0
        Path(name).write_bytes(Path(name).read_bytes() + b" ")  # an edit that keeps our mark
        assert refused(plot, name)
        Path(f"a/figures/.irlx-loss_vs_eta.{suffix}.sha256").unlink()
        Figure((1, 1)).savefig(name)
        assert refused(plot, name)
    pd.DataFrame({"seed": [1]}).to_parquet("a/failures.parquet")
    assert refused(f"{sweep} a", "a/failures.parquet")
    Path("config.yaml").write_text("format_version: 1\nmine: 1")
    assert refused(f"{sweep} .", "config.yaml")


def test_a_folder_in_use_or_read_only_is_refused(irlx, monkeypatch):
    with FileLock("a/.lock"):
        outcome = irlx("run method=cloning --out a")
    assert (outcome.status, "Another `irlx run`" in outcome.err) == (2, True)
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # chmod would not stop root
    outcome = irlx("run method=cloning --out a")
    assert (outcome.status, "read-only" in outcome.err) == (2, True)


@pytest.mark.parametrize("name", ["results.parquet", "config.yaml"])
def test_someone_elses_files_are_not_overwritten(irlx, name):
    Path(name).write_text("mine: 1")
    outcome = irlx("run method=cloning seeds=1 --out .")
    assert (outcome.status, name in outcome.err) == (2, True)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "mine: 1")]


def test_a_version_1_folder_opens_and_a_newer_or_damaged_one_is_refused(irlx):
    folder = shutil.copytree(ROOT / "tests/released/results_format_1", Path("old"))
    found = Results.read(folder)
    assert (len(found.rows), len(found.failures), found.missing.sum()) == (16, 2, 2)
    assert irlx("plot old").status == irlx("report old").status == 0
    (folder / "results.parquet").write_text("cut short")
    outcome = irlx("run method=cloning --out old")
    assert (outcome.status, "Cannot read old/results.parquet" in outcome.err) == (2, True)
    (folder / "config.yaml").write_text("format_version: 2")
    for command in ("run --out old", "plot old", "report old"):
        outcome = irlx(command)
        assert (outcome.status, "Upgrade irlx" in outcome.err) == (2, True)
