"""`irlx fit` and `irlx simulate` as a user meets them."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import irlx
from irlx.cli.compose import compose
from irlx.envs.scenario import Scenario
from irlx.files.naming import Naming
from irlx.files.transitions import read_transitions
from tests.helpers import (
    DEMOS,
    FEATURES,
    TRANSITIONS,
    frame,
    irlx_command,
    read,
    read_demos,
    summary_of,
    write,
)

FILES = "--transitions t.csv --demos d.csv"


@pytest.fixture(autouse=True)
def inputs(scratch_folder):
    write(TRANSITIONS, "t.csv"), write(DEMOS, "d.csv"), write(FEATURES, "f.csv")


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("irlx.figures.fit.draw_fit", lambda fit, folder: None)


def snapshot():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_a_default_fit_writes_the_documented_files():
    ran = irlx_command(f"fit {FILES} --holdout d.csv --out fit")
    summary, rewards, policy = summary_of("fit"), read("fit/rewards.csv"), read("fit/policy.csv")
    assert (summary["format_version"], summary["method"], summary["converged"]) == (3, "hmc", True)
    assert summary["settings"]["prior"] == {"name": "normal", "loc": 0, "scale": 1}
    assert summary["settings"]["eta_prior"] == {"name": "gamma", "shape": 1, "scale": 1}
    assert list(rewards) == ["state", "action", "mean", "sd", "q05", "q95"]
    assert list(policy)[:5] == ["state", "action", "probability", "p_optimal", "visits"]
    np.testing.assert_allclose(policy.groupby("state")[["probability", "p_optimal", "predicted"]].sum(), 1)
    with np.load("fit/draws.npz") as draws:
        assert draws["rewards"].shape == (*draws["eta"].shape, 5)
        np.testing.assert_allclose(np.quantile(draws["rewards"], 0.05, axis=(0, 1)), rewards["q05"])
    assert {path.stem for path in Path("fit/figures").iterdir()} == {"intervals", "choices", "traces"}
    assert ran.out.startswith(Path("fit/answer.txt").read_text())
    for words in (
        "gamma         0.95",
        "Potential shaping",
        "Shifts",
        "Scale against eta",
        "(shop)",
        "cloning",
    ):
        assert words in ran.out


def test_a_fit_that_has_not_converged_says_so_first(no_figures):
    ran = irlx_command(f"fit method=mh method.samples=12 method.burn_in=2 {FILES} --out fit", expect=3)
    assert ran.out.startswith("NOT CONVERGED")
    assert "q05 and q95 are approximate" in ran.out
    assert (summary_of("fit")["converged"], summary_of("fit")["rhat_max"]) == (False, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"gama=0.9 {FILES}", "Did you mean 'gamma'"),
        (f"gamma=1 {FILES}", "no episode can end from state 'home'"),
        (f"gamma=1.1 {FILES}", "[0, 1]"),
        (f"gamma=nan {FILES}", "gamma=nan"),
        (f"gamma=0.5,0.9 {FILES}", "only `irlx run` sweeps"),
        (f"seed=-1 {FILES}", "seed=-1"),
        (f"method=hcm {FILES}", "Did you mean 'hmc'"),
        (f"method.chain=2 {FILES}", "Did you mean 'chains'"),
        (f"method=gmh gamma=0.95 {FILES} --features f.csv", "Methods that can"),
        (f"reward=state {FILES} --features f.csv", "features were given"),
        (f"env.is_slippery=false {FILES}", "goes with --gym"),
        (f"{FILES} --gym FrozenLake-v1", "not both"),
        ("--transitions d.csv --demos t.csv", "d.csv has no column 'next_state'"),
        (f"{FILES} --holdout f.csv", "f.csv, line 5"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(arguments, message):
    before = snapshot()
    assert message in irlx_command(f"fit {arguments} --out new/fit", expect=2).err
    assert snapshot() == before


def test_an_earlier_fit_is_replaced_only_when_asked(no_figures):
    irlx_command(f"fit method=lp gamma=0.95 {FILES} --features f.csv --out .")
    before = snapshot()
    assert "--overwrite" in irlx_command(f"fit method=cloning {FILES} --out .", expect=2).err
    assert snapshot() == before
    irlx_command(f"fit method=cloning {FILES} --out . --overwrite")
    assert summary_of(".")["method"] == "cloning"
    assert set(before) - set(snapshot()) == {"weights.csv", "parameters.csv"}  # and the inputs stay


def test_an_input_is_never_replaced():
    write(FEATURES, "weights.csv")
    assert (
        "replace your"
        in irlx_command(f"fit {FILES} --features weights.csv --out . --overwrite", expect=2).err
    )
    assert "not a folder" in irlx_command(f"fit {FILES} --out t.csv", expect=2).err


@pytest.mark.parametrize("out", ["fit", "other"])
def test_a_failed_save_leaves_everything_as_it_was(out, no_figures, monkeypatch):
    irlx_command(f"fit method=lp {FILES} --out fit")
    before = snapshot()

    def full_disk(fit, folder):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("irlx.figures.fit.draw_fit", full_disk)
    ran = irlx_command(f"fit method=cloning {FILES} --out {out} --overwrite", expect=1)
    assert "No space" in ran.err and "Recommended policy" in ran.out
    assert snapshot() == before


@pytest.mark.rendered
def test_labels_that_look_like_values_stay_text(monkeypatch):
    labels = ["NA", "null", "007", "=1+1", "$a$", r"$\frac$", "@x", "-1", "Zürich"]
    write(
        "state,action,next_state,probability\n"
        + "".join(f"{s},=go,{s},1\n{s},+stay,{s},1\n" for s in labels),
        "t.csv",
    )
    write("episode,state,action\n" + "".join(f"{s},{s},=go\n" for s in labels), "d.csv")
    drawn, save = [], Figure.savefig

    def spy(figure, path, **options):
        save(figure, path, **options)
        drawn.extend(text.get_text() for text in figure.findobj(Text) if not text.get_parse_math())

    monkeypatch.setattr(Figure, "savefig", spy)
    ran = irlx_command(f"fit method=lp {FILES} --out fit")
    assert {f"{label} / =go" for label in labels} <= set(drawn)
    assert all(f"  {label} " in ran.out for label in labels)
    with open("fit/policy.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["state"] for row in rows} == {*labels, "'=1+1", "'@x"} - {"=1+1", "@x"}
    assert {row["action"] for row in rows} == {"'=go", "'+stay"}
    others = Naming(ignore=list(rows[0])[2:])
    again = read_demos("fit/policy.csv", read_transitions("t.csv"), independent=True, naming=others)
    assert list(again.counts()) == [1] * 18


@pytest.mark.parametrize("keys", ["env=random_mdp", "env=random_maze demo.per_state=3 reward=state"])
def test_simulate_writes_the_trial_that_a_sweep_would_run(keys):
    irlx_command(f"simulate {keys} seed=3 --out sim")
    truth = Scenario.from_config(compose("simulate", keys.split())).realise(3)
    mdp, rewards = read_transitions("sim/transitions.csv"), read("sim/true_rewards.csv")
    pairs = mdp.pairs(mdp.states.find(rewards["state"]), mdp.actions.find(rewards["action"]))
    np.testing.assert_allclose(rewards["reward"], truth.reward)
    np.testing.assert_array_equal(read_demos("sim/demos.csv", mdp).counts()[pairs], truth.counts())
    np.testing.assert_allclose(
        mdp.dynamics.continuing.toarray()[pairs], truth.world.dynamics.continuing.toarray()
    )
    if grid := truth.world.grid:
        np.testing.assert_array_equal(mdp.grid.squares, grid.squares)
        np.testing.assert_array_equal(mdp.grid.moves[mdp.dynamics.action[pairs[:4]]], grid.moves)
    assert "--overwrite" in irlx_command("simulate --out sim", expect=2).err


@pytest.mark.parametrize(
    "keys", ["gamma=0.5 reward=state", "demo.agent=epsilon_greedy demo.present_bias=0.5"]
)
def test_the_command_that_simulate_offers_runs(keys, no_figures):
    offered = irlx_command(f"simulate env.n_states=4 demo.length=20 {keys} --out sim").out.splitlines()[-1]
    irlx_command(
        offered.strip().removeprefix("irlx"), expect=3 if "method=mh" in offered else 0
    )  # mh mixes slowly
    assert keys.replace("demo.", "") in offered and summary_of("sim/fit")["decisions"] == 20


def test_a_long_fit_shows_progress_on_standard_error(no_figures, monkeypatch):
    monkeypatch.setattr("irlx.fitting.progress.DELAY", 0)
    ran = irlx_command(f"fit {FILES} --out fit")
    assert "fit 00:0" in ran.err and "writing 00:0" in ran.err and "00:0" not in ran.out


def test_the_command_and_the_api_agree(no_figures):
    irlx_command(f"fit method.chains=2 seed=5 gamma=0.5 {FILES} --features f.csv --jobs 1 --out fit")
    tables = frame(TRANSITIONS).iloc[::-1], frame(DEMOS)
    found = irlx.fit(*tables, features=frame(FEATURES).iloc[::-1], method={"chains": 2}, seed=5, gamma=0.5)
    assert found.summary == summary_of("fit")


def test_importing_irlx_loads_no_heavy_library():
    code = "import sys, irlx, irlx.cli.main; print({'numpy', 'pandas', 'numba', 'hydra'} & set(sys.modules))"
    ran = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=Path(irlx.__file__).parents[1]
    )
    assert ran.stdout == "set()\n"


def test_a_fit_that_did_not_converge_is_written_and_exits_with_3(no_figures, recwarn):
    ran = irlx_command(
        f"fit {FILES} --features f.csv --out fit gamma=0.95 method=mh method.samples=12 method.burn_in=2",
        expect=3,
    )
    assert summary_of("fit")["converged"] is False and ran.out.startswith("NOT CONVERGED")
    assert not [warning for warning in recwarn if warning.category is irlx.errors.ConvergenceWarning]
