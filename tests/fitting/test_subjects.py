"""Fits of many subjects, as their user meets them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_expit, logsumexp

import irlx
from irlx.analysis import loo
from tests.helpers import TRANSITIONS, frame, irlx_command, read, real_data, summary_of

SHORT = {"name": "hmc", "chains": 2, "samples": 500}


def shoppers(seed, subjects, occasions, first=0):
    """Sated shoppers like quality less by 1.5, and everyone has a taste of their own for it, with sd 1."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"state": np.arange(2 * subjects * occasions) // 2, "action": ["a", "b"] * subjects * occasions}
    )
    who = table["state"] // occasions
    table = table.assign(subject=[f"s{i + first}" for i in who], quality=rng.normal(size=len(table)))
    table["price"] = 100 * rng.normal(size=len(table))
    taste = 1 - 1.5 * (np.arange(subjects) % 2) + rng.normal(size=subjects)
    felt = taste[who] * table["quality"] - 0.01 * table["price"] + rng.gumbel(size=len(table))
    return table.assign(chosen=felt == felt.groupby(table["state"]).transform("max")), taste


CHOICES, TASTE = shoppers(0, 24, 30)
GROUPS = pd.DataFrame({"subject": [f"s{i}" for i in range(40)], "group": ["hungry", "sated"] * 20})
HELD = pd.concat([shoppers(1, 2, 6)[0], shoppers(2, 2, 6, first=30)[0]])


@pytest.fixture(scope="module")
def fit():
    return irlx.fit(choices=CHOICES, subjects=GROUPS, holdout=HELD, method=SHORT)


@pytest.fixture(scope="module")
def pooled():
    return irlx.fit(choices=CHOICES, population="pooled", method=SHORT)


def words(fit):
    return " ".join(str(fit).split())


def gaps(table, subject):
    """(occasions, 2) the chosen option's features less the other's."""
    rows = table[table["subject"] == subject]
    return (
        (rows[["quality", "price"]].to_numpy() * (2 * rows[["chosen"]].to_numpy() - 1))
        .reshape(-1, 2, 2)
        .sum(axis=1)
    )


def new_subjects(draws, sated, size=200):
    """(draw, size, 2) weights."""
    mean, spread, effect = (draws[name].reshape(-1, 1, 2) for name in ("weights", "spread", "effects"))
    return mean + (sated - 0.5) * effect + spread * np.random.default_rng(0).normal(size=(len(mean), size, 2))


def test_it_finds_the_population_in_the_users_units(fit, pooled):
    found = fit.population.set_index(["term", "feature"])
    truth = {("spread", "quality"): 1, ("group=sated", "quality"): -1.5, ("group=sated", "price"): 0}
    assert fit.converged and all(
        abs(found["mean"][row] - x) < 3 * found["sd"][row] for row, x in truth.items()
    )
    assert found["q95"]["group=sated", "quality"] < 0 and found["q95"]["spread", "price"] < 0.006
    own = fit.subjects.query("feature == 'quality'").set_index("subject").loc[GROUPS["subject"][:24]]
    assert np.mean((own["q05"] < TASTE) & (own["q95"] > TASTE)) >= 0.75
    assert list(fit.subjects) == ["subject", "feature", "parameter", "mean", "sd", "q05", "q95", "identified"]
    assert all(table["identified"].all() for table in (fit.population, fit.subjects, fit.groups))
    assert not fit.summary["warnings"]
    assert fit.weights["sd"][0] > 2.5 * pooled.weights["sd"][0] and pooled.subjects is None
    assert "24 subjects" in str(fit) and "MISFIT" not in str(fit) and "Subjects differ" in str(pooled)
    assert [check["name"] for check in fit.summary["checks"]] == [
        "choices",
        "dependence",
        "drift",
        "subjects",
    ]


def test_known_subjects_are_scored_by_decision_and_new_ones_jointly(fit):
    own, order = fit.draws["subject_weights"].reshape(-1, 24, 2), list(fit.subjects["subject"][::2])
    known = sum(
        np.log(expit(own[:, order.index(name)] @ gaps(HELD, name).T).mean(axis=0)).sum()
        for name in ("s0", "s1")
    )
    joint = [log_expit(new_subjects(fit.draws, i) @ gaps(HELD, f"s{30 + i}").T).sum(axis=-1) for i in (0, 1)]
    new = sum(logsumexp(each) - np.log(each.size) for each in joint)
    assert fit.summary["holdout_log_likelihood"] == pytest.approx(known + new, abs=0.15)
    assert "2 known subjects" in words(fit) and "2 new ones" in words(fit)


def test_predictions_for_a_known_and_a_new_subject(fit):
    menu = frame("state,action,quality,price\nnew,a,1,50\nnew,b,0,0\n")
    own = fit.draws["subject_weights"].reshape(-1, 24, 2)[:, list(fit.subjects["subject"][::2]).index("s3")]
    others = np.concatenate([new_subjects(fit.draws, sated).reshape(-1, 2) for sated in (0, 1)])
    for subject, weights in (("S3", own), (None, others)):
        chance, row = expit(weights @ [1, 50]), fit.predict(choices=menu, subject=subject).policy.iloc[0]
        expected = [chance.mean(), *np.quantile(chance, [0.05, 0.95])]
        assert list(row[["mean", "q05", "q95"]]) == pytest.approx(expected, abs=0.04)
    assert "What the market would do" in str(fit.predict()) and "subject 's3'" in str(
        fit.predict(subject="s3")
    )
    thrifty = str(fit.predict(subject="s3", set={"price": -0.1}))
    assert "most changed of 60\n" in thrifty and "States, by" not in thrifty
    with pytest.raises(irlx.InputError, match="The nearest is"):
        fit.predict(subject="s99")


@pytest.mark.rendered
def test_it_is_saved_whole_and_simulates_known_and_new_subjects(fit):
    irlx.save(fit, "fit")
    again = irlx.load("fit")
    assert again.subjects.equals(fit.subjects) and again.population.equals(fit.population)
    assert again.groups.equals(fit.groups)
    assert again.simulate().equals(fit.simulate()) and Path("fit/figures/subjects.png").is_file()
    assert set(fit.simulate()["subject"]) == set(CHOICES["subject"])
    command = irlx_command("simulate --fit fit demo.subjects=300 --out new").out.splitlines()[-1]
    truth, demos = read("new/true_subjects.csv").query("feature == 'quality'"), read("new/demos.csv")
    assert "--subjects=new/covariates.csv" in command and demos["count"].sum() == 300 * 30
    quality = demos.merge(read("new/features.csv")).groupby("subject")["quality"].mean()
    assert np.corrcoef(quality[truth["subject"]], truth["weight"])[0, 1] > 0.7


@pytest.mark.parametrize("unit", [None, "decision"])
@pytest.mark.full
def test_compare_prefers_the_hierarchy(fit, pooled, unit):
    table = irlx.compare({"pooled": pooled, "hierarchy": fit}, unit=unit)
    assert table["unit"][0] == (unit or "subject") and table["fit"][0] == "hierarchy"
    assert table["difference"][1] < -2 * table["difference_se"][1]


@pytest.mark.full
def test_leaving_subjects_out_agrees_with_refitting(monkeypatch):
    few = shoppers(3, 8, 6)[0].drop(columns="price")
    keys = {"choices": few, "prior": {"name": "normal", "scale": 1}, "method": SHORT | {"samples": 400}}
    fits = {"normal": irlx.fit(**keys), "pooled": irlx.fit(**keys, population="pooled")}
    reweighted = irlx.compare(fits).set_index("fit")["elpd"]
    monkeypatch.setattr(loo, "_limit", lambda draws: -9)
    monkeypatch.setattr("irlx.fitting.compare.FOLDS", 8)
    refitted = irlx.compare(fits).set_index("fit")
    assert refitted["refitted"].max() == 8 and (refitted["elpd"] - reweighted).abs().max() < 0.4


def test_separate_fits_are_those_of_each_subject_alone():
    few, prior = CHOICES[CHOICES["subject"].isin(["s0", "s1", "s2"])], {"name": "normal", "scale": 1}
    fit = irlx.fit(choices=few.drop(columns="price"), population="separate", prior=prior)
    w = np.linspace(-6, 6, 1201)
    for row in fit.subjects.itertuples():
        log_density = np.exp(log_expit(np.outer(w, gaps(few, row.subject)[:, 0])).sum(axis=1) - w**2 / 2)
        assert row.mean == pytest.approx(log_density @ w / log_density.sum(), abs=0.15 * row.sd)
    assert fit.weights["mean"][0] == pytest.approx(fit.subjects["mean"].mean())
    other = irlx.fit(choices=few.drop(columns="price"), prior=prior, method=SHORT)
    assert (
        "the spread rests on its prior" in words(other) and irlx.compare(fit, other)["unit"][0] == "decision"
    )


def test_correlated_tastes():
    fit = irlx.fit(choices=CHOICES, population="correlated", method=SHORT | {"max_samples": 0})
    (row,) = fit.population.query("term != 'spread'").itertuples()
    assert (row.feature, row.term) == ("quality", "correlation with price") and -1 < row.q05 < 0 < row.q95 < 1


def test_tabular_rewards_on_paths(quick_fits):
    irlx_command("simulate env=random_maze env.n_states=5 reward=state demo.length=300 --out maze")
    demos = read("maze/demos.csv")
    demos.assign(subject=demos.index // 60).to_csv("maze/demos.csv", index=False)
    irlx_command(
        "fit reward=state method.chains=2 --transitions maze/transitions.csv --demos maze/demos.csv --out fit"
    )
    population = read("fit/population.csv")
    assert list(population)[:3] == ["state", "action", "term"] and population["mean"].nunique() == 1
    assert len(read("fit/subjects.csv")) == 25 and "history" in [
        c["name"] for c in summary_of("fit")["checks"]
    ]
    irlx_command("predict fit --subject 2 --out own")
    irlx_command("simulate --fit fit --out again")
    assert list(read("again/demos.csv").groupby("subject").size()) == [60] * 5


def test_methods_without_a_hierarchy_pool_and_one_subject_is_one_agent():
    assert "pooled as one agent, as maxent has no hierarchy" in words(
        irlx.fit(choices=CHOICES, method="maxent")
    )
    alone = irlx.fit(choices=CHOICES.query("subject == 's0'"), population="normal", method=SHORT)
    assert alone.subjects is None and "one subject" in words(alone)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"method": "maxent", "population": "normal"}, "maxent cannot serve population=normal.*can: hmc"),
        ({"method": "mh", "population": "separate"}, "cannot serve population=separate"),
        (
            {"method": "maxent", "subjects": GROUPS},
            "--subjects would be ignored: method=maxent, unlike hmc, pools",
        ),
        ({"population": "pooled", "subjects": GROUPS}, "--subjects would be ignored"),
        ({"population": "mixed"}, "population=mixed"),
        ({"population": "normal", "ignore": ["subject"]}, "needs a `subject` column"),
        ({"population": "separate", "holdout": HELD}, "the holdout has others"),
    ],
)
def test_what_cannot_be_served_is_named(keys, message):
    with pytest.raises(irlx.InputError, match=message):
        irlx.fit(choices=CHOICES, **keys)


def test_too_many_rewards_for_a_hierarchy():
    demos = frame("subject,state,action\na,home,go\nb,home,stay\n")
    ring = pd.DataFrame({"state": range(1200), "action": "go", "next_state": "home", "probability": 1})
    with pytest.raises(irlx.InputError, match=r"limited to 1,000 weights.*population=pooled"):
        irlx.fit(pd.concat([frame(TRANSITIONS), ring]), demos)


@pytest.mark.full
def test_electricity():
    columns = {"state": "chid", "action": "alt", "chosen": "choice", "subject": "id"}
    fit = irlx.fit(choices=real_data("electricity") / "choices.csv", columns=columns)
    # NumPyro's posterior means and sds, under normal and half-normal priors.
    mean = [-1.017, -0.236, 2.373, 1.690, -9.811, -9.939], [0.040, 0.026, 0.137, 0.097, 0.356, 0.342]
    spread = [0.226, 0.417, 1.926, 1.272, 2.558, 1.613], [0.021, 0.025, 0.133, 0.100, 0.206, 0.196]
    tastes = fit.summary["checks"][-1]
    assert fit.population["identified"].all() and not fit.summary["warnings"]
    assert fit.converged and tastes["observed"] == pytest.approx(tastes["q95"], rel=0.3)
    for table, (expected, sd) in ((fit.weights, mean), (fit.population, spread)):
        assert np.max(np.abs(table["mean"] - expected) / sd) < 0.5
