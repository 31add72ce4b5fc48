"""Metrics, labels and the field's environments, through `irlx run`, `plot` and `report`."""

import sys
from pathlib import Path

import pandas as pd
import pytest

from irlx.cli.expand import expand
from irlx.errors import InputError
from irlx.experiments import claims
from irlx.experiments.summary import summarise
from tests.experiments.helpers import folder_of, made_up, rows
from tests.experiments.running import forget_code

RUN = "run env.n_states=6 demo.length=20,200 seeds=3 --out a"


def test_a_metric_can_be_added_later_and_none_is_lost(irlx, workers):
    irlx(RUN, "method=lp,cloning")
    before = rows("a")
    assert "has no metric 'evd'" in irlx("plot a --y evd").err
    irlx(RUN, "method=lp,cloning", "metrics=evd")
    irlx(RUN, "method=lp", "metrics=starc")
    after = rows("a")
    assert after["loss"].equals(before["loss"]) and after["evd"].to_numpy() == pytest.approx(
        after["loss"] / 6
    )
    assert after["starc"].notna().equals(after["method"] == "lp") and workers.computed == 30
    assert "missing" in irlx("report a --y starc").out
    irlx(RUN, "method=lp,cloning")
    assert workers.computed == 36 and "cloning" not in irlx("report a --y starc").out
    assert irlx("plot a --y starc").out.strip() == "a/figures/starc_vs_length.png"


def test_an_outside_metric_and_method(irlx, workers, plugin):
    irlx(RUN, "method=smoothed,cloning", "metrics=agreement")
    assert irlx("plot a --y agreement").status == 0
    said = irlx("report a --y agreement --against smoothed").out
    assert "higher is better" in said and "smoothed beats cloning  fails" in said
    assert Path("a/report_agreement_against_smoothed.md").exists()
    assert "Did you mean 'smoothed'" in irlx("report a --against smothed").err
    source, kept = plugin / "agreement.py", rows("a")
    source.write_text(source.read_text().replace("return float", "return 1 / 0 + float"))
    del sys.modules["irlx_outside.agreement"]
    forget_code()
    failed = irlx(RUN, "method=smoothed,cloning")
    assert failed.status == 1 and "ZeroDivisionError" in failed.err and rows("a").equals(kept)


def test_a_label_makes_one_line_of_differing_settings(irlx, tmp_path):
    def tuned(eta, losses):
        own = made_up("birl", losses, {"demo.eta": eta, "method.confidence": eta, "agent": f"assumed {eta}"})
        return [row | {"config": row["config"][:-1] + ', "label": "tuned"}'} for row in own]

    plain = [made_up(name, [5, 6, 7], {"demo.eta": eta}) for name in ("gmh", "hmc") for eta in (1, 4)]
    entries = summarise(folder_of(tmp_path / "a", *plain, tuned(1, [1, 2, 3.1]), tuned(4, [8, 9, 10.1])))
    assert {(str(entry.point), entry.series) for entry in entries} == {
        (f"demo.eta={eta}", name) for eta in (1, 4) for name in ("gmh", "hmc", "birl (tuned)")
    }
    assert [(f.against, f.verdict) for f in claims.samplers_win(entries)] == [
        ("birl (tuned)", verdict) for verdict in ("fails", "holds")
    ]
    said = irlx("report a").out
    assert "hmc beats the best tuned method  holds 1, fails 1" in said and "confidence=4" in said
    with pytest.raises(InputError, match="several settings of birl"):
        expand(["method=birl", "label=mine", "method.confidence=1,2"])


def test_a_label_keeps_its_meaning_in_a_folder(irlx, workers):
    irlx(RUN, "method=lp", "label=best")
    assert "several settings of lp" in irlx(RUN, "method=lp", "label=best", "method.penalty=1").err


def test_only_a_penalty_gives_maxent_a_maximum_for_an_optimal_agent(irlx, workers):
    world = (
        "env=objectworld env.side=4 env.density=0.3 reward=features demo.eta=inf demo.length=8 prior=normal"
    )
    irlx(f"run {world} method=maxent method.penalised=true,false seeds=2 --out a")
    assert rows("a")["converged"].tolist() == rows("a")["config"].str.contains("penalised").tolist()


def test_the_tuned_experiment_scores_no_seed_that_it_was_tuned_on():
    from scripts.tune import FIRST_SEED

    sweep = expand(["experiment=tuned"])
    assert sweep.seeds.stop <= FIRST_SEED and sum(case.label == "tuned" for case in sweep.cases) == 16 * 6


def test_features_go_from_a_sweep_to_a_fit(irlx, workers):
    world = "env=gridworld env.side=4 env.block=2 reward=features demo.episodes=40 demo.length=5"
    assert irlx(f"run {world} demo.eta=4,inf method=lp,cloning seeds=2 --out a").status == 0
    assert irlx("plot a").status == irlx(f"simulate {world} --out b").status == 0
    assert list(pd.read_csv("b/features.csv"))[1:3] == ["block r0c0", "block r0c1"]
    files = "--transitions b/transitions.csv --demos b/demos.csv --features b/features.csv"
    assert irlx(f"fit method=lp gamma=0.95 {files} --out b/fit").status == 0
    assert "has none" in irlx("run reward=features method=lp --dry-run").err
