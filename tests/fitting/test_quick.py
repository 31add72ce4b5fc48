"""The fast paths of large or simple fits give what the general ones give."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import log_softmax, logsumexp, softmax

import irlx
from irlx.compiled.closure import VALUE
from irlx.files import chunks
from irlx.fitting import uncertainty
from irlx.mcmc.hamiltonian import tuning
from irlx.model.density import PosteriorDensity
from irlx.model.geometry import thinning
from scripts.bench import studies


def survey(occasions=60, features=2):
    return studies.survey(np.random.default_rng(0), occasions, features)["choices"]


@pytest.fixture
def no_search(monkeypatch):
    monkeypatch.setattr(tuning, "temper", lambda *_: pytest.fail("It searched."))


def on_a_grid(table, log_prior, grid):
    """Each weight's mean and sd. `grid` is (points, k)."""
    x = table.filter(like="x").to_numpy().reshape(-1, 4, grid.shape[1])
    chances = log_softmax(x @ grid.T, axis=1).reshape(-1, len(grid))
    mass = softmax(table["chosen"].to_numpy() @ chances + log_prior(grid).sum(axis=1))
    return mass @ grid, np.sqrt(mass @ (grid - mass @ grid) ** 2)


def test_choices_need_no_search_and_match_a_grid(no_search):
    fit = irlx.fit(choices=(table := survey()))
    scale = np.array(list(fit.summary["prior_scale"].values()))
    grid = np.dstack(np.meshgrid(*[np.linspace(-2, 8, 200)] * 2)).reshape(-1, 2)
    mean, sd = on_a_grid(table, lambda w: -2.5 * np.log1p((w / scale) ** 2 / 4), grid)
    assert fit.converged and np.abs((fit.weights["mean"] - mean) / sd).max() < 0.15
    assert fit.weights["sd"].to_numpy() == pytest.approx(sd, rel=0.1)


@pytest.mark.parametrize("keys", [{}, {"lapse": 0.01}])
def test_a_weight_that_the_data_do_not_bound_keeps_the_tail_of_its_prior(keys):
    table = survey(200, 6)
    table["x5"] = 1.0 * ((table["state"] < 10) & (table["chosen"] == 1))
    fit = irlx.fit(choices=table, method={"samples": 2000}, **keys)
    # Beyond one scale of the prior, the likelihood is flat.
    x = fit.draws["weights"][..., 5] / fit.summary["prior_scale"]["x5"]
    assert np.mean(x > 3) / np.mean(x > 1) == pytest.approx(stats.t.sf(3, 4) / stats.t.sf(1, 4), rel=0.35)


def test_a_heavy_tailed_prior_that_holds_a_mode_of_its_own_is_seen_through():
    """The prior's centre is a local peak, with next to none of the mass."""
    table, prior = survey(300, 1), {"name": "student_t", "df": 3, "scale": 1e-3}
    table["x0"] = table["x0"] * 0.3 + 0.5 * table["chosen"]
    fit = irlx.fit(choices=table, prior=prior)
    mean, sd = on_a_grid(
        table, lambda w: -2 * np.log1p((w / 1e-3) ** 2 / 3), np.linspace(-1, 12, 30_000)[:, None]
    )
    assert mean > 5 * sd and (not fit.converged or abs(fit.weights["mean"][0] - mean) < 0.3 * sd)


@pytest.mark.parametrize("gamma", [0.95, "infer"])
def test_plenty_of_decisions_need_no_search_and_match_one(gamma, monkeypatch):
    study = studies.paths(np.random.default_rng(1), 30, 30) | {"gamma": gamma}
    with monkeypatch.context() as patch:
        patch.setattr(tuning, "temper", lambda *_: pytest.fail("It searched."))
        quick = irlx.fit(**study).weights
    monkeypatch.setattr(tuning, "CHEAP", np.inf)
    full = irlx.fit(**study).weights
    assert np.abs((quick["mean"] - full["mean"]) / full["sd"]).max() < 0.25
    assert quick["sd"].to_numpy() == pytest.approx(full["sd"], rel=0.2)


def test_shared_products_and_dense_features_give_the_plain_likelihood(monkeypatch):
    monkeypatch.setattr("irlx.model.one_step.VALUES_AT_ONCE", 200)
    table = survey(50, 3).query("chosen == 1 or action != state % 5")  # menus of several sizes
    problem = irlx.fit(choices=table, method="maxent").belief.problem
    x, found = np.random.default_rng(0).normal(0, [[0.1], [1], [300]], (3, 3)), []
    for basis in (problem.basis, replace(problem.basis, table=problem.basis.matrix)):
        density = PosteriorDensity(replace(problem, basis=basis))
        evaluate, out = density.evaluator(), np.zeros((3, 3 + density.layout.size + 1))
        found.append(np.c_[evaluate.each(x, out), out])
        assert density.batch > 1
        assert np.column_stack(density.at_each(evaluate, x)) == pytest.approx(
            np.c_[evaluate.each(x, out, VALUE), out[:, 3:]]
        )
    assert problem.basis.is_dense and found[0] == pytest.approx(found[1])
    utility = table.filter(like="x") @ out[0, 3:6]
    assert out[0, -1] == pytest.approx(
        utility @ table["chosen"] - utility.groupby(table["state"]).agg(logsumexp).sum()
    )


@pytest.mark.parametrize("keys", [{}, {"eta_prior": "gamma"}, {"method": "maxent"}])
def test_the_summaries_of_one_step_choices_are_those_of_the_planner(keys, monkeypatch, quick_fits):
    table = survey(30).query("chosen == 1 or action != state % 5")
    table.loc[table["state"] == 3, ["x0", "x1"]] = 0.5  # options that tie
    quick = irlx.fit(choices=table, **keys)
    monkeypatch.setattr(uncertainty, "summed_up", lambda *_: pytest.fail("It did not plan."))
    monkeypatch.setattr(uncertainty, "is_one_step", lambda _: False)
    planned = irlx.fit(choices=table, **keys)
    pd.testing.assert_frame_equal(quick.policy, planned.policy, rtol=1e-9)
    assert quick.summary["regret_bound"] > 0
    for key in ("regret_bound", "uniform_regret"):
        assert quick.summary[key] == pytest.approx(planned.summary[key], rel=1e-9)
    if quick.draws:
        rewards = quick.draws["weights"].reshape(-1, 2) @ table[["x0", "x1"]].to_numpy().T
        expected = np.vstack([rewards.std(axis=0), np.quantile(rewards, [0.05, 0.95], axis=0)])
        assert pytest.approx(expected, abs=1e-5) == quick.rewards[["sd", "q05", "q95"]].to_numpy().T


@pytest.mark.parametrize(
    "case", ["rare", "rare and never chosen", "once chosen", "redundant", "all but redundant"]
)
def test_a_sample_of_the_choices_leaves_open_what_all_of_them_do(case, monkeypatch, quick_fits):
    table = survey(600)
    marked = (table["state"] % 100 == 7) & (table["action"] == 0)
    shunned = (table["state"] % 3 == 0) & (table["chosen"] == 0) & (table["action"] == 1)
    table["x2"] = {
        "rare": 1.0 * (table["state"].isin([7, 8]) & (table["chosen"] == table["state"] % 2)),
        "rare and never chosen": 1.0 * (marked & (table["chosen"] == 0)),
        "once chosen": 1.0 * (shunned | (table["state"] == 1) & (table["chosen"] == 1)),
        "redundant": table["x0"] - table["x1"],
        "all but redundant": table["x0"]
        + 1.0 * (table["state"].isin([7, 8]) & (table["chosen"] == table["state"] % 2)),
    }[case]
    brief = {"samples": 60, "burn_in": 30, "max_samples": 0}
    with pytest.warns(irlx.ConvergenceWarning):
        whole = irlx.fit(choices=table, method=brief | {"chains": 1})
    sizes, sample = [], thinning._of_states
    monkeypatch.setattr(thinning, "SAMPLED", 40)
    monkeypatch.setattr(thinning, "FOR_EACH_WEIGHT", 1)
    monkeypatch.setattr(
        thinning, "_of_states", lambda *given: (sizes.append(len(given[1])), sample(*given))[1]
    )
    with pytest.warns(irlx.ConvergenceWarning):
        thinned = irlx.fit(choices=table, method=brief | {"chains": 1})
    assert sizes and max(sizes) < 300
    assert list(thinned.weights["identified"]) == list(whole.weights["identified"])
    assert thinned.summary["unbounded"] == whole.summary["unbounded"]
    assert whole.weights["identified"].all() == (case not in ("rare and never chosen", "redundant"))


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "decimal": ","}])
def test_a_table_that_is_read_in_chunks_gives_the_same_numbers(style, monkeypatch):
    table = survey(40, 3).assign(
        x1=lambda rows: (rows["x1"] + 5).round(3), x2=lambda rows: rows["x2"].round()
    )
    table.assign(available=(table["chosen"] == 1) | (table["action"] > 0)).to_csv(
        "c.csv", index=False, **style
    )
    whole = irlx.fit(choices="c.csv", method="cloning").study.features.values
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 100)
    assert np.array_equal(irlx.fit(choices="c.csv", method="cloning").study.features.values, whole)
    assert np.isin(whole[:-1], table.filter(like="x").to_numpy()).all()


@pytest.mark.parametrize(
    ("cell", "says"), [("n/b", "not a finite number"), ("1,5", "another decimal mark"), ("", "empty")]
)
def test_a_bad_cell_in_a_late_chunk_is_named(cell, says, monkeypatch):
    table = survey(40, 3).astype(str)
    table.loc[150, "x2"] = cell
    table.to_csv("c.csv", index=False)
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 100)
    with pytest.raises(irlx.InputError, match=f"line 152: x2 is.*{says}"):
        irlx.fit(choices="c.csv", method="cloning")
