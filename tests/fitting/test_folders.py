"""Saving and loading changes no result, a released format opens, and damage is named."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irlx
from tests.helpers import BRIEF, FEATURES, ROOT, TRANSITIONS, frame, irlx_command, summary_of

RELEASED = [ROOT / "tests/released" / name for name in ("fit_hmc", "fit_maxent")]
ODD = {"home": "=1+1", "road": "007", "shop": 'Café, "NA"', "stay": "NA"}
PATH = [("home", "go"), ("road", "stay"), ("road", "go"), ("shop", "go"), ("home", "stay")]
DEMOS = pd.DataFrame([(i % 3, i, *step) for i in range(12) for step in PATH[: 1 + i % 5]])
DEMOS.columns = ["subject", "episode", "state", "action"]
WITH_FEATURES = {
    "features": frame(FEATURES).replace(ODD).rename(columns={"fun": "=fun", "effort": "feature"})
}
pytestmark = [
    pytest.mark.usefixtures("quick_predictions"),
    pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning"),
]
KINDS = {
    "hmc": WITH_FEATURES | {"reference": "feature", "present_bias": "infer", "method": BRIEF},
    "maxent": WITH_FEATURES | {"method": "maxent", "holdout": DEMOS.replace(ODD)},
    "by_pair": {"method": "maxent"},
    "by_state": {"reward": "state", "reference": "007", "population": "pooled"},
    "lp": {"method": "lp"},
}


def make(kind):
    return irlx.fit(frame(TRANSITIONS).replace(ODD), DEMOS.replace(ODD), gamma=0.7, **KINDS[kind])


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.rendered
def test_nothing_changes(kind):
    fit = make(kind)
    irlx.save(fit, "fit", figures=kind == "maxent")
    again = irlx.load("fit")
    assert str(again) == str(fit) and again.summary == fit.summary and fit.summary["format_version"] == 3
    assert again.tables.keys() == fit.tables.keys() and again.draws.keys() == fit.draws.keys()
    for name, table in fit.tables.items():
        pd.testing.assert_frame_equal(again.tables[name], table, check_exact=True)
    predictions = [
        each.predict(frame(TRANSITIONS.replace("0.25", "0.5").replace("0.75", "0.5")).replace(ODD))
        for each in (fit, again)
    ]
    assert predictions[0].summary == predictions[1].summary and predictions[0].policy.equals(
        predictions[1].policy
    )
    assert fit.simulate(seed=1).equals(again.simulate(seed=1))
    if kind != "lp":
        assert irlx.compare(fit, again)["difference"][1] == 0
    irlx.save(again, "again", figures=kind == "maxent")
    assert contents("again") == contents("fit")


def test_the_covariance_is_a_table_with_text_for_labels():
    fit = make("maxent")
    irlx.save(fit, "fit", figures=False)
    assert Path("fit/covariance.csv").read_text().startswith("feature,feature,'=fun\nfeature,")
    assert np.sqrt(np.diag(irlx.load("fit").covariance)) == pytest.approx(fit.weights["sd"].to_numpy())


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    irlx.save(make("hmc"), folder := tmp_path_factory.mktemp("saved") / "fit", figures=False)
    return folder


@pytest.mark.parametrize(
    "name", ["study.npz", "draws.npz", "summary.json", "weights.csv", "policy.csv", "relative.csv"]
)
@pytest.mark.parametrize("harm", ["remove", "empty", "halve", "alter"])
def test_damage_is_named(saved, name, harm):
    file = shutil.copytree(saved, Path("fit")) / name
    content = bytearray(file.read_bytes())
    middle = content.index(b"0", len(content) // 2)
    content[middle] = ord("1")
    file.write_bytes({"empty": b"", "halve": content[:middle]}.get(harm, content))
    if harm == "remove":
        file.unlink()
    assert name in irlx_command("predict fit --out new", expect=2).err


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("continuing.indices", lambda x: x + 100),
        ("continuing.data", lambda x: 2 * x),
        ("state", lambda x: x[::-1]),
        ("demos.pair", lambda x: x + 100),
        ("features", lambda x: x[1:]),
        ("text", lambda x: np.array([{}], object)),
    ],
)
def test_arrays_that_do_not_fit_never_reach_compiled_code(saved, name, change):
    file = shutil.copytree(saved, Path("fit")) / "study.npz"
    with np.load(file) as stored:
        arrays = dict(stored)
    np.savez(file, **arrays | {name: change(arrays[name])})
    with pytest.raises(irlx.InputError, match=r"study\.npz is damaged"):
        irlx.load("fit")


def test_other_line_endings_and_lost_extras_do_no_harm(saved):
    shutil.copytree(saved, "fit")
    Path("fit/.irlx-fit.sha256").unlink()
    for file in (*Path("fit").glob("*.csv"), Path("fit/summary.json"), Path("fit/answer.txt")):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert irlx.load("fit").policy.equals(irlx.load(saved).policy)


def test_a_later_format_asks_for_an_upgrade(saved):
    shutil.copytree(saved, "fit")
    Path("fit/summary.json").write_text(json.dumps(summary_of("fit") | {"format_version": 4}))
    with pytest.raises(irlx.InputError, match="Upgrade irlx"):
        irlx.load("fit")


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
def test_format_1_opens_whole_and_says_to_fit_again(folder):
    fit = irlx.load(folder)
    assert fit.summary == summary_of(folder) and f"{fit}\n" == (folder / "answer.txt").read_text()
    assert {f"{name}.csv" for name in fit.tables} == {path.name for path in folder.glob("*.csv")}
    assert fit.rewards["mean"].to_numpy() == pytest.approx(
        pd.read_csv(folder / "rewards.csv")["mean"].to_numpy()
    )
    if fit.summary["steps"]:
        with np.load(folder / "draws.npz") as draws:
            assert all(np.array_equal(fit.draws[name], draws[name]) for name in draws)
    shutil.copytree(folder, "old")
    for command in ("predict old --out a", "simulate --fit old --out b", f"compare old {folder}"):
        assert "Fit again" in irlx_command(command, expect=2).err
    with pytest.raises(irlx.InputError, match="Fit again"):
        irlx.save(fit, "new")
    with pytest.raises(irlx.InputError, match="no record of writing it"):
        irlx.save(make("lp"), "old", overwrite=True)
    assert contents("old") == contents(folder)
