"""Fits of format 2 open whole, and give the figures that the code which wrote them gave."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irlx
from tests.helpers import ROOT, summary_of

RELEASED = ROOT / "tests/released"
FIGURES = json.loads((RELEASED / "figures.json").read_text())
FOLDERS = {name: RELEASED / "format_2" / name for name in FIGURES} | {"elicit": RELEASED / "elicit/fit"}
CHANGED = RELEASED / "inputs/changed.csv"
REFITTED = ("population", "types_per_subject", "types_per_step")
each = pytest.mark.parametrize("name", FOLDERS)
pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")


def assert_whole(fit, folder):
    assert f"{fit}\n" == (folder / "answer.txt").read_text(encoding="utf-8")
    for file in folder.glob("*.csv"):
        stored, table = pd.read_csv(file), getattr(fit, file.stem)
        table = table.reset_index() if file.stem == "covariance" else table
        for column in stored:
            if pd.api.types.is_float_dtype(stored[column]):
                np.testing.assert_allclose(table[column].to_numpy(float), stored[column], rtol=1e-12)
            else:
                assert list(map(str, table[column])) == list(map(str, stored[column])), (file.name, column)
    assert bool(fit.draws) == (folder / "draws.npz").exists()
    if fit.draws:
        with np.load(folder / "draws.npz") as draws:
            for key in draws:
                np.testing.assert_array_equal(fit.draws[key], draws[key])


def assert_predicts(fit, name):
    for who in FIGURES[name].keys() - {"elpd"}:
        found = fit.predict(CHANGED, subject=None if who == "anyone" else who)
        figures = {table: getattr(found, table)["mean"] for table in ("policy", "actions", "changes")}
        for key, values in (figures | {"policy_sd": found.policy["sd"]}).items():
            assert list(values) == pytest.approx(FIGURES[name][who][key], rel=1e-6, abs=1e-8), (who, key)


@each
def test_it_opens_whole(name):
    fit = irlx.load(FOLDERS[name])
    assert_whole(fit, FOLDERS[name])
    stored = summary_of(FOLDERS[name])
    assert stored.pop("format_version") == 2 and {key: fit.summary[key] for key in stored} == stored


@each
def test_it_predicts_as_it_did(name):
    assert_predicts(irlx.load(FOLDERS[name]), name)


@each
def test_it_simulates_the_design_of_its_data(name):
    fit = irlx.load(FOLDERS[name])
    demos = fit.simulate(seed=1)
    assert len(demos) == fit.summary["decisions"]
    assert set(demos["state"]) <= {"home", "road", "shop"} and set(demos["action"]) <= {"go", "stay"}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.full] if name in ("population", "types_per_step") else [])
        for name in FOLDERS
        if "elpd" in FIGURES[name]
    ],
)
def test_it_scores_as_it_did(name):
    """New draws bring an error: those round an estimate, and those of a refit where reweighting fails."""
    scores = irlx.compare({"opened": irlx.load(FOLDERS[name]), "folder": FOLDERS[name]})
    expected = pytest.approx(
        FIGURES[name]["elpd"], abs=1.5 if name in REFITTED else 0.2 if "maxent" in name else 1e-5
    )
    assert list(scores["elpd"]) == [expected] * 2


def test_comparisons_are_scored_though_they_were_not_then():
    fit = irlx.load(FOLDERS["comparisons"])
    elpd = irlx.compare({"opened": fit, "folder": FOLDERS["comparisons"]})["elpd"]
    assert elpd[0] == elpd[1] and 0 < fit.draws["log_likelihood"].mean() - elpd[0] < 3


@each
def test_it_is_saved_again_over_its_own_folder(name):
    shutil.copytree(FOLDERS[name], "old")
    irlx.save(irlx.load("old"), "old", overwrite=True, figures=False)
    again = irlx.load(Path("old"))
    assert_whole(again, FOLDERS[name])
    assert_predicts(again, name)
