"""`irlx recover`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irlx
from irlx.recovery import recover, run
from scripts.bench import studies
from scripts.features import Case
from scripts.tiny_study import TinyStudy
from scripts.written import gamblers
from tests.helpers import BRIEF, irlx_command, slow
from tests.model.test_pairs import SHORT, shrink

pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")


@pytest.fixture(scope="module")
def rivals():
    choices = studies.survey(np.random.default_rng(3), 300, 2)["choices"]
    return {
        name: irlx.fit(choices=choices, model={"utility": f"linear({name})"}, method="maxent")
        for name in ("x0", "x1")
    }


@pytest.mark.parametrize(("copies", "right"), [(1, True), (9, False)])
def test_intervals_cover_unless_the_refit_is_wrong(rivals, monkeypatch, copies, right):
    moved = run._moved
    monkeypatch.setattr(run, "_moved", lambda *x: run.replace(found := moved(*x), count=copies * found.count))
    (row,) = rivals["x0"].recover(30).recovery.to_dict("records")
    assert (row["coverage"] >= 0.75) == right and abs(row["bias"]) < 0.7 * row["rmse"]


@pytest.mark.full
def test_subjects_come_back_as_well_as_their_data_allow():
    fit = irlx.fit(**gamblers(np.random.default_rng(3), 12, 150).arguments, method=BRIEF)
    found = fit.recover(2)
    table = found.recovery.set_index("parameter")
    assert table["correlation"]["rho"] > 0.7 and table["coverage"]["rho"] > 0.7 and table.index.is_unique
    assert {"aversion: condition=hot", "aversion: mean of condition=hot", "aversion: group=y", "eta"} <= set(
        table.index
    )
    truths = found.estimates.query("parameter == 'rho'")["truth"].to_numpy().reshape(2, -1)
    assert not np.isin(truths[0], truths[1]).any()


def test_the_command_picks_the_right_model_and_resumes(rivals, monkeypatch):
    for name, fit in rivals.items():
        irlx.save(fit, name, figures=False)
    irlx_command("recover x0 x1 --runs 2 --jobs 1 --out out")
    before = pd.read_csv("out/estimates.csv")
    assert list(pd.read_csv("out/confusion.csv")["share"]) == [1, 0, 0, 1]
    next(Path("out/runs").glob("*/1-0.json")).write_text('{"winner"')  # as if it had been killed there
    done, one = [], recover.run
    monkeypatch.setattr(
        recover, "run", lambda fits, source, *rest: done.append(source) or one(fits, source, *rest)
    )
    irlx_command("recover x0 x1 --runs 3 --jobs 1 --out out")
    assert done == ["x1", "x0", "x1"]
    pd.testing.assert_frame_equal(
        pd.read_csv("out/estimates.csv").query("run < 3").reset_index(drop=True), before
    )
    assert "--overwrite" in irlx_command("recover x0 --out out", expect=2).err


@pytest.mark.full
def test_processes_change_no_result(rivals):
    one, two = (irlx.recover(rivals, runs=2, processes=count).estimates for count in (1, 2))
    pd.testing.assert_frame_equal(one, two)


@pytest.mark.parametrize(
    "names",
    [
        ["types per subject", "covariates", "normal population"],
        ["rewards by state", "memory", "comparisons"],
        ["logs", "unknown gamma", "lapse"],
        slow(["destinations", "horizon", "written model"]),
        slow(["separate subjects", "tasks"]),
        slow(["comparisons alone", "types per episode", "free eta"]),
        slow(["types per step", "written model", "holdout"]),
    ],
    ids=" + ".join,
)
def test_any_kind_of_fit_can_be_recovered(names, monkeypatch):
    shrink(monkeypatch)
    irlx.save(irlx.fit(**TinyStudy.of(Case.of(names), 0).arguments(**SHORT)), "fit", figures=False)
    found = irlx.recover("fit", runs=1)
    assert found.recovery["parameter"].is_unique and np.isfinite(found.estimates[["truth", "mean"]]).all(
        axis=None
    )


def test_what_cannot_be_recovered_is_refused(rivals):
    other = irlx.fit(choices=studies.survey(np.random.default_rng(4), 300, 2)["choices"], method="maxent")
    for fits, options, says in (
        ([rivals["x0"], other], {}, "different data"),
        ([other], {"runs": 0}, "runs=0"),
        ([], {}, "needs a fit"),
    ):
        with pytest.raises(irlx.InputError, match=says):
            irlx.recover(fits, **options)
