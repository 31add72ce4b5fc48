"""Sampling weights under a posterior, covariates among the choices, and predictions for a market."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import irlx
from scripts.features import Case
from scripts.surveys import survey
from scripts.tiny_study import TinyStudy

WEIGHTED = {"columns": {"weight": "w"}}
FORMULA = {"utility": "a * price + b * comfort", "parameters": {"a": "normal(0, 5)", "b": "normal(0, 5)"}}


@pytest.mark.parametrize("keys", [{}, {"model": FORMULA}])
def test_a_weighted_posterior_is_as_wide_as_the_sandwich(keys, monkeypatch):
    sandwich = irlx.fit(choices=survey(0), method="maxent", **WEIGHTED).weights

    def ratios():
        fit = irlx.fit(choices=survey(0), **WEIGHTED, **keys)
        assert fit.policy["visits"].sum() == 600
        return fit.parameters["sd"] / sandwich["sd"]

    np.testing.assert_allclose(ratios(), 1, atol=0.1)
    monkeypatch.setattr("irlx.fitting.prepare.widened", lambda _, posterior: posterior)
    assert ratios().max() < 0.7


def test_weights_that_undo_a_choice_based_sample_raise_no_alarm(quick_fits):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    rare = rng.random(len(x)) < expit(x - 2.5)
    kept = rare | (rng.random(len(x)) < 0.15)
    table = pd.DataFrame(
        {
            "x.rare": x,
            "x.usual": 0,
            "chosen": np.where(rare, "rare", "usual"),
            "w": np.where(rare, 1, 1 / 0.15),
        }
    )
    fit = irlx.fit(choices=table[kept], constants=True, **WEIGHTED)
    assert not fit.failed_checks and np.all(np.abs(fit.weights["mean"] - [1, 2.5]) < 3 * fit.weights["sd"])
    assert fit.predict().actions["mean"][0] == pytest.approx(rare.mean(), abs=0.01)


@pytest.mark.parametrize(
    "name",
    ["unknown gamma", "rewards by pair", "logs", "comparisons", "horizon", "lapse", "gamma 1", "maxent"],
)
@pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
@pytest.mark.full
def test_weights_in_an_mdp_count_as_copies_of_their_episodes(name, quick_fits):
    given = TinyStudy.of(Case.of([name]), seed=0, each=20).arguments()
    demos, twice = given["demos"], given["demos"]["episode"].str.endswith(("0", "1", "2"))
    weighted = irlx.fit(**given | {"demos": demos.assign(w=1 + twice)}, **WEIGHTED)
    irlx.save(weighted, "fit")
    copied = irlx.fit(
        **given | {"demos": pd.concat([demos, demos[twice].assign(episode=lambda x: x["episode"] + "b")])}
    )
    ours, theirs = (fit.tables.get("weights", fit.rewards) for fit in (irlx.load("fit"), copied))
    assert (
        np.all(np.abs(ours["mean"] - theirs["mean"]) < ours["sd"])
        and (ours["sd"] / theirs["sd"]).mean() > 0.85
    )


def panel(subjects=60):
    rng = np.random.default_rng(1)
    age, who = rng.integers(20, 60, subjects), np.arange(subjects).repeat(20)
    taste, x = 0.05 * (age - 40) + rng.normal(size=subjects), rng.normal(size=len(who))
    chosen = np.where(rng.random(len(who)) < expit(2 * x * taste[who]), "a", "b")
    return pd.DataFrame({"subject": who, "age": age[who], "x.a": x, "x.b": -x, "chosen": chosen})


def test_weights_refuse_a_population_and_leaving_one_out(quick_fits):
    table = panel(10).drop(columns="age").assign(w=lambda x: 1 + x["subject"])
    with pytest.raises(irlx.InputError, match="bias the spreads"):
        irlx.fit(choices=table, population="normal", **WEIGHTED)
    fit = irlx.fit(choices=table, **WEIGHTED)
    assert "clustered by subject" in " ".join(fit.summary["notes"])
    with pytest.raises(irlx.InputError, match="--holdout"):
        irlx.compare({"a": fit, "b": fit})


def test_a_covariate_is_as_in_a_table_of_subjects_and_incomplete_ones_can_be_left_out(quick_fits):
    table = panel(20)
    people = table[["subject", "age"]].drop_duplicates()
    apart = irlx.fit(
        choices=table.drop(columns="age")[20:],
        subjects=people.assign(subject=people["subject"].map("{:03}".format)),
    )
    gaps = table.assign(age=table["age"].mask(table["subject"] == 0, -99))
    fit = irlx.fit(choices=gaps, covariate=["age"], missing=[-99], drop_incomplete=True)
    assert "Left out 1 of the 20 subjects" in fit.text
    assert np.all(np.abs(fit.population["mean"] - apart.population["mean"]) < 0.3 * fit.population["sd"])
    with pytest.raises(irlx.InputError, match="--drop-incomplete"):
        irlx.fit(choices=gaps, covariate=["age"], missing=[-99])


def test_the_markets_interval_is_not_one_persons_and_known_subjects_come_in_one_run():
    fit, menu = irlx.fit(choices=panel().drop(columns="age")), pd.DataFrame({"x.a": [2.0], "x.b": [0.0]})
    mean, spread = (fit.draws[name].reshape(-1, 1) for name in ("weights", "spread"))
    shares = expit(2 * (mean + spread * np.random.default_rng(0).normal(size=4000))).mean(axis=1)
    found = fit.predict(choices=menu)
    np.testing.assert_allclose(
        found.actions.loc[0, ["mean", "q05", "q95"]].astype(float),
        [shares.mean(), *np.quantile(shares, [0.05, 0.95])],
        atol=0.025,
    )
    assert found.policy["sd"][0] > 4 * found.actions["sd"][0]
    together = fit.predict(choices=pd.concat(menu.assign(subject=name) for name in ("3", "7", "someone")))
    each = [fit.predict(choices=menu, subject=name).policy["mean"][0] for name in ("3", "7", None)]
    np.testing.assert_allclose(together.policy["mean"][::2], each, atol=0.04)


@pytest.mark.parametrize("keys", [{}, {"types": 2, "population": "normal"}])
def test_the_markets_value_and_surplus_match_their_integrals(keys, quick_fits, monkeypatch):
    monkeypatch.setattr("irlx.analysis.draws.VALUES_AT_ONCE", 100)  # several runs of draws
    fit = irlx.fit(choices=panel().drop(columns="age"), **keys)
    menu = pd.DataFrame({"x.a": [2.0], "x.b": [0.0]})
    spread = fit.draws["spread"].reshape(-1, 1, 1)
    mean = fit.draws["weights"].reshape(len(spread), -1, 1)
    shares = fit.draws["shares"].reshape(mean.shape) if keys else 1
    nodes, mass = np.polynomial.hermite_e.hermegauss(60)
    utility, found = 2 * (mean + spread * nodes), fit.predict(choices=menu).summary
    for name, paid in {"value": utility * expit(utility), "surplus": np.logaddexp(0, utility)}.items():
        exact = np.sum(shares * paid * mass / mass.sum(), axis=(1, 2))
        assert found[name]["new"]["mean"] == pytest.approx(exact.mean(), abs=0.02)
        assert found[name]["new"]["sd"] == pytest.approx(exact.std(), rel=0.2)
