"""The runner as a paper's author needs it: other preferences, their own MDP, and finished figures and tables."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from irlx.envs.scenario import Scenario
from irlx.experiments.markup import Listing, Text
from irlx.figures.style import looks
from tests.helpers import irlx_command, summary_of, write

pytestmark = pytest.mark.usefixtures("workers")
COINS = "env.n_states=5 env.horizon=3"


def rows_of(folder):
    return pd.read_parquet(f"{folder}/results.parquet")


def test_the_experiment_scores_each_assumption_by_the_truth():
    irlx_command(f"run experiment=preferences {COINS} seeds=1 first_seed=1 method.max_samples=0 --out out")
    rows = rows_of("out")
    configs = pd.json_normalize(list(map(json.loads, rows["config"]))).reindex(
        columns=["demo.utility", "utility"]
    )
    elpd = rows["elpd"][configs["demo.utility"] == "log"].set_axis(
        configs["utility"][configs["demo.utility"] == "log"].fillna("linear")
    )
    assert len(rows) == 12 and elpd["log"] > elpd["linear"] + 2
    assert "highest elpd" in irlx_command("report out").out
    assert len(irlx_command("plot out --y evd").out.split()) == 2


@pytest.mark.parametrize(
    "keys",
    ["demo.utility=log", "demo.discount=hyperbolic demo.sophisticated=true", "demo.agent=epsilon_greedy"],
)
def test_a_simulation_prints_the_command_that_fits_it(keys, quick_fits):
    said = irlx_command(f"simulate env=coins {COINS} gamma=1 demo.eta=8 {keys} --out made").out
    irlx_command("", *shlex.split(said.splitlines()[-1])[1:])
    assert all(check["passed"] for check in summary_of("made/fit")["checks"])


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ("demo.utility=log", "no total"),
        ("utility=log", "no total"),
        ("env=coins reward=state", "depends on its total"),
        ("discount=hyperbolic sophisticated=true method=hmc", "can recur"),
        ("demo.present_bias=0.5 demo.sophisticated=true", "can recur"),
        ("discount=hyperbolic method=birl", "cannot serve discount=hyperbolic"),
        ("env=file", "needs env.transitions"),
    ],
)
def test_what_has_no_meaning_is_refused(keys, says):
    assert says in irlx_command(f"run {keys} --out out", expect=2).err and not Path("out").exists()


def test_a_users_own_mdp_keeps_its_labels_and_rewards_and_a_change_is_noticed():
    write(
        "state,action,next_state,probability\nhome,stay,home,1\nhome,go,work,1\nwork,stay,work,1\nwork,go,end,1\n",
        "t.csv",
    )
    write("state,reward\nhome,0\nwork,1\nend,5\n", "r.csv")
    keys = "env=file env.transitions=t.csv env.rewards=r.csv env.terminal=end"
    irlx_command(f"simulate {keys} demo.eta=0 --out made")
    assert set(pd.read_csv("made/demos.csv")["state"]) == {"home", "work"}
    assert dict(pd.read_csv("made/true_rewards.csv")[["state", "reward"]].to_numpy()) == {
        "home": 0,
        "work": 1,
        "end": 5,
    }
    irlx_command(f"run {keys} method=cloning seeds=1 --out out")
    write("state,reward\nhome,9\nwork,1\nend,50\n", "r.csv")
    assert "problem" in irlx_command(f"run {keys} method=cloning seeds=2 --out out", expect=2).err
    env = {"name": "file", "transitions": "t.csv", "features": "r.csv", "terminal": ["end"]}
    truth = Scenario.from_config({"env": env, "reward": "features", "gamma": 0.9}).realise(0)
    np.testing.assert_allclose(np.unique(truth.reward / truth.weights), [1, 9, 50])


def test_baselines_have_their_other_settings_and_usual_rows_keep_their_keys():
    keys = "method=birl,mwal method.start=random,lp method.policy=mixed,greedy method.samples=30 method.burn_in=0"
    said = irlx_command(f"run {keys} demo.eta=16 seeds=3 --out out").out
    assert all(name in said for name in ("start=random", "start=lp", "policy=mixed", "policy=greedy"))
    rows = rows_of("out")
    assert not rows["config"].str.contains('"random"|mixed|utility|discount').any()
    birl = rows[rows["method"] == "birl"]
    assert birl.groupby(birl["config"].str.contains('"lp"'))["loss"].mean().is_monotonic_decreasing
    assert rows[rows["method"] == "mwal"]["loss"].nunique() == 6


@pytest.mark.rendered
def test_a_figure_has_the_chosen_size_title_and_names():
    irlx_command("run method=lp,cloning demo.eta=1,4 seeds=2 --out my_folder")
    irlx_command("plot my_folder --size 5x3")
    assert Image.open("my_folder/figures/loss_vs_eta.png").size == (650, 390)
    irlx_command("plot my_folder --format svg")
    assert "my_folder" not in (svg := Path("my_folder/figures/loss_vs_eta.svg")).read_text()
    irlx_command("plot my_folder --format svg --title", "Ours $1", "--rename", "lp=Ng and Russell")
    assert (
        "Ours $1" in svg.read_text()
        and "Ng and Russell" in svg.read_text()
        and "<!-- lp" not in svg.read_text()
    )
    assert "no line" in irlx_command("plot my_folder --rename pl=x", expect=2).err
    assert "inches" in irlx_command("plot my_folder --size 800x600", expect=2).err


def test_plugins_have_distinct_colours():
    found = looks(f"plugin {i}" for i in range(8))
    assert len({look.colour for look in found.values()}) == len(found)


def test_a_report_in_latex_keeps_text_as_text():
    irlx_command("run method=lp,cloning seeds=2 label=a_b --out out")
    for _ in range(2):
        irlx_command("report out --format latex")
    assert [path.name for path in Path("out").glob("report*")] == ["report.tex"]
    assert r"\begin{tabular}" in (text := Path("out/report.tex").read_text()) and r"a\_b" in text
    assert Text(r"\input{x} 5% ~").latex() == r"\textbackslash{}input\{x\} 5\% \textasciitilde{}"
    assert r"{[}a{]} \& b \\" in Listing([{"x": "[a] & b"}]).latex()
