"""Fits with hidden types, and their uses."""

import json
import re
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irlx
from irlx.report.comparison import compare_text
from scripts.goals import GAMMA, wander
from scripts.tasks import quiet_fit
from tests.helpers import BRIEF, QUICK, irlx_command, read, write

TASTES = np.array([[2.0, -1.0], [-1.0, 1.5]])


def shoppers(share, subjects=120, occasions=8):
    """A table of choices, and each subject's type."""
    rng = np.random.default_rng(0)
    kind, x = (rng.random(subjects) > share).astype(int), rng.normal(size=(subjects, occasions, 3, 2))
    utility = np.einsum("soak,sk->soa", x, TASTES[kind]) + rng.gumbel(size=x.shape[:3])
    subject, occasion, option = np.indices(utility.shape).reshape(3, -1)
    columns = {"subject": subject, "state": subject * occasions + occasion, "action": option}
    table = pd.DataFrame(columns).join(pd.DataFrame(x.reshape(-1, 2), columns=["size", "price"]))
    return table.assign(chosen=(utility == utility.max(axis=2, keepdims=True)).ravel()), kind


@cache
def classes():
    table = shoppers(0.7)[0]
    return quiet_fit(choices=table[table["state"] % 8 > 0], holdout=table[table["state"] % 8 == 0], types=2)


@cache
def goals():
    one = wander(0, side=4, goals=2, episodes=15)
    keys = {"gamma": GAMMA, "reward": "state", "holdout": one.demos[-300:]}
    keys |= {"transitions": one.world.transitions(), "demos": one.demos}
    return one, quiet_fit(**keys, types=2, types_per="step"), keys


def test_the_latent_class_logit_finds_tastes_shares_and_members():
    fit, kind = classes(), shoppers(0.7)[1]
    assert fit.converged and not fit.summary["warnings"] and all(x["passed"] for x in fit.summary["checks"])
    assert np.all(np.abs(fit.weights["mean"] - TASTES.ravel()) < 3 * fit.weights["sd"])
    assert fit.shares["mean"].to_numpy() == pytest.approx(np.bincount(kind) / len(kind), abs=0.02)
    second = fit.types.query("type == 2")
    assert np.mean((second["probability"] > 0.5) == kind[second["subject"].astype(int)]) > 0.98


def test_compare_and_a_holdout_prefer_the_classes():
    table = shoppers(0.7)[0]
    parts = {"choices": table[table["state"] % 8 > 0], "holdout": table[table["state"] % 8 == 0]}
    found = irlx.compare({"one": quiet_fit(**parts, population="pooled"), "two": classes()})
    assert found["fit"][0] == "two" and found["unit"][0] == "subject"
    assert found["holdout"][0] > found["holdout"][1] + 20
    with pytest.raises(irlx.InputError, match="less than a whole subject"):
        irlx.compare({"one": classes(), "two": classes()}, unit="decision")


def test_compare_can_go_by_the_holdout_alone():
    one, fit, keys = goals()
    plain = quiet_fit(**keys, method="maxent")
    found = irlx.compare({"one": plain, "two": fit}, unit="holdout")
    assert found["elpd"].tolist() == pytest.approx(
        [x.summary["holdout_log_likelihood"] for x in (fit, plain)]
    )
    assert "Scoring 300 held-out decisions" in compare_text(found) and "agrees with" not in fit.text
    with pytest.raises(irlx.InputError, match="the same --holdout"):
        irlx.compare(fit, quiet_fit(**keys | {"holdout": one.demos[:50]}, method="maxent"), unit="holdout")


def test_a_known_subject_is_predicted_by_their_own_type():
    fit, table = classes(), shoppers(0.7)[0]
    menu = pd.DataFrame({"state": "m", "action": ["a", "b"], "size": [1, 0], "price": [0, 0]})
    subject = fit.types.query("type == 2 and probability > 0.999")["subject"].iloc[0]
    exact = np.mean(1 / (1 + np.exp(-fit.draws["weights"][..., 1, 0])))
    assert fit.predict(choices=menu, subject=subject).actions["mean"][0] == pytest.approx(exact, abs=0.01)
    assert "The holdout has 120 known subjects and 0 new ones." in fit.summary["notes"]
    with pytest.raises(irlx.InputError, match="in the holdout too"):
        irlx.fit(choices=table, holdout=table.drop(columns="subject"), types=2)


def test_each_type_is_told_where_it_was_never_seen():
    moves = pd.DataFrame(list(product("ab", "xy")), columns=["state", "action"])
    rows = [(i, "ab"[j], "xy"[i % 2]) for i in range(6) for j in (0, 0, 0, 0, 0, 0, *[1] * (i % 2))]
    demos = pd.DataFrame(rows, columns=["episode", "state", "action"])
    both = pd.concat([moves.assign(next_state=onto, probability=0.5) for onto in "ab"], ignore_index=True)
    assert re.search(
        r"Type \d: No decision was seen in 1 of 2 states \(b\)",
        quiet_fit(both, demos, types=2, method=BRIEF).text,
    )


def test_predicted_shares_are_the_mixture_of_the_classes():
    menu = pd.DataFrame({"state": "m", "action": ["a", "b"], "size": [1, 0], "price": [0, 0]})
    draws, found = classes().draws, classes().predict(choices=menu)
    exact = np.sum(draws["shares"] / (1 + np.exp(-draws["weights"][..., 0])), axis=-1)
    assert found.actions.set_index("action").loc["a", ["mean", "sd"]].tolist() == pytest.approx(
        [exact.mean(), exact.std()], abs=0.005
    )


@pytest.mark.full
def test_the_checks_fail_when_two_classes_stand_for_four():
    tables = [shoppers(0.5, 60, 12)[0], shoppers(0.5, 60, 12)[0].eval("size = -size")]
    tables[1][["subject", "state"]] += 1000
    fit = quiet_fit(
        choices=pd.concat(tables, ignore_index=True), types=2, method={"name": "hmc", "max_samples": 1000}
    )
    assert "subjects" in [check["name"] for check in fit.summary["checks"] if not check["passed"]]


def test_a_needless_type_is_called_empty_or_alike():
    fit = quiet_fit(choices=shoppers(1, 40)[0], types=2, method={"name": "hmc", "max_samples": 1000})
    assert any("all but empty" in line or "cannot be told apart" in line for line in fit.summary["warnings"])


def test_only_the_type_that_never_errs_is_unbounded():
    table, kind = shoppers(0.6, 30)
    largest = table.groupby("state")["size"].transform("max") == table["size"]
    fit = quiet_fit(
        choices=table.assign(chosen=np.where(kind[table["subject"]], table["chosen"], largest)), types=2
    )
    sure = int(fit.weights["type"][fit.weights["mean"].idxmax()])
    assert fit.summary["unbounded"] == {f"size of type {sure}": "above", f"price of type {sure}": "both"}
    assert fit.weights["identified"].tolist() == (fit.weights["type"] != sure).tolist()
    assert f"Type {sure}: The choices can be fitted about as well however high" in fit.summary["warnings"][0]


def test_a_goal_is_unbounded_where_the_other_can_take_its_odd_choices():
    """Its expected counts hold some of those, and so seem to bound it."""
    rng = np.random.default_rng(0)
    sure = np.cumsum(rng.random(600) < 0.08) % 2 == 0
    demos = pd.DataFrame({"state": "s", "action": np.where(sure | (rng.random(600) < 0.3), "x", "y")})
    moves = pd.DataFrame({"state": "s", "action": ["x", "y"], "next_state": "s", "probability": 1})
    features = moves[["state", "action"]].assign(x=[1, 0])
    fit = quiet_fit(moves, demos, features=features, gamma=0, types=2, types_per="step")
    j = fit.weights["mean"].idxmax() + 1
    assert fit.summary["unbounded"] == {f"x of type {j}": "above"}
    assert fit.policy.query(f"type == {j} and action == 'y'")["visits"].item() > 0


def test_each_type_has_its_conflict_its_marks_and_its_ratios():
    table = shoppers(0.6, 30)[0].eval("twin = 2 * size")
    fit = quiet_fit(choices=table, types=2, prior={"name": "normal", "scale": 0.1}, reference="price")
    said = [line[:27] for line in fit.summary["warnings"] if "conflicts" in line]
    assert fit.summary["prior_conflict"] and said == [f"Type {j}: The prior conflicts" for j in (1, 2)]
    assert fit.weights["identified"].tolist() == [False, True, False] * 2
    ratios = (draws := np.concatenate(fit.draws["weights"]))[..., 0] / draws[..., 1]
    assert fit.relative.query("feature == 'size'")["mean"].tolist() == pytest.approx(
        np.median(ratios, 0), rel=0.3
    )
    wide = quiet_fit(choices=table, types=2, prior={"name": "normal", "scale": 2}, method=QUICK)
    assert not wide.summary["prior_conflict"]


def test_tabular_types_have_their_conflict_too():
    moves = pd.DataFrame({"state": "s", "action": ["x", "y"], "next_state": "s", "probability": 1})
    rows = [(i, "s", "xy"[(i + odd) % 2], 2 if odd else 60) for i in range(6) for odd in (0, 1)]
    demos = pd.DataFrame(rows, columns=["subject", "state", "action", "count"])
    fit = quiet_fit(moves, demos, types=2, prior={"name": "normal", "scale": 0.1}, eta_prior="fixed")
    assert fit.summary["prior_conflict"] and "priors conflict" in fit.summary["warnings"][0]


def test_goals_are_labelled_and_timed():
    one, fit, keys = goals()
    ours = one.labelled(fit.types["probability"].to_numpy().reshape(-1, 2))
    assert fit.converged and ours > one.labelled(one.true_chances()) - 0.03
    lasts = fit.shares.query("term == 'duration'")
    assert np.all(np.abs(lasts["mean"] - 20) < 3 * lasts["sd"])
    assert all(check["passed"] for check in fit.summary["checks"]) and fit.summary["types"]["reached"] > 1
    found = irlx.compare({"one": quiet_fit(**keys), "two": fit}, threads=1)
    assert found["fit"][0] == "two" and found["holdout"][0] > found["holdout"][1]


@pytest.mark.rendered
def test_a_saved_fit_predicts_what_it_simulates():
    fit = goals()[1]
    irlx.save(fit, "fit")
    assert {"types.png", "intervals.png"} <= {path.name for path in Path("fit/figures").iterdir()}
    assert list(read("fit/types.csv")) == ["episode", "step", "state", "action", "type", "probability"]
    pd.testing.assert_frame_equal(irlx.load("fit").shares, fit.shares)
    irlx_command("predict fit --out ahead")
    said = irlx_command("simulate --fit fit demo.episodes=20 demo.length=5000 --out made").out
    made, ahead = read("made/true_types.csv"), read("ahead/states.csv").set_index("state")
    visits = made["state"].value_counts(normalize=True).reindex(ahead.index, fill_value=0)
    assert "types=2 types_per=step" in said and np.all(
        np.abs(visits - ahead["mean"]) < 4 * ahead["sd"] + 0.01
    )
    stays = read("made/true_parameters.csv").set_index("parameter")["value"]["switching 1 1"]
    assert (made["type"].shift(-1) == 1)[made["type"] == 1].mean() == pytest.approx(stays, abs=0.01)


def test_an_optimum_that_one_start_found_is_not_called_converged(monkeypatch, quick_fits):
    monkeypatch.setattr("irlx.methods.mixture.optima.ALIKE", -1)
    monkeypatch.setattr("irlx.methods.mixture.optima.CLOSE", -1)
    monkeypatch.setattr("irlx.methods.mixture.optima.MOST_STARTS", 8)
    write(shoppers(0.7, 30)[0].to_csv(index=False))
    assert "Only one of 8 starts" in irlx_command("fit --choices table.csv types=2 --out fit", expect=3).out
    assert json.loads(Path("fit/summary.json").read_text())["types"]["reached"] == 1


@pytest.mark.parametrize(
    ("options", "columns", "message"),
    [
        ("types=2 types_per=step --independent", {}, "in the order of time"),
        ("types=2 types_per=step", {"count": 2}, "have no order"),
        ("types=2 types_per=episode", {"count": 2}, "belong to no episode"),
        ("types=2 types_per=subject", {}, "needs a `subject` column"),
        ("types=2", {"subject": "a"}, "at least 2 subjects"),
        ("types=9 types_per=step", {}, "the limit is 8"),
        ("types_per=step", {}, "would be ignored"),
        ("types=0", {}, "types"),
        ("types=2 method=maxent", {}, "hmc"),
        ("types=2 population=separate", {"subject": np.repeat(["a", "b"], 20)}, "share nothing"),
    ],
)
def test_bad_types_are_refused(options, columns, message):
    one = wander(0, side=3, episodes=4, steps=10)
    write(one.world.transitions().to_csv(index=False), "p.csv")
    write(one.demos.assign(**columns).to_csv(index=False))
    assert (
        message
        in irlx_command(f"fit --transitions p.csv --demos table.csv {options} --out fit", expect=2).err
    )
    assert not Path("fit").exists()
