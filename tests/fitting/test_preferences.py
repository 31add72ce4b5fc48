"""Whole fits of bettors and procrastinators."""

import numpy as np
import pytest
from scipy.special import log_expit, log_softmax, softmax

import irlx
from irlx.report.comparison import compare_text
from scripts import preferences
from scripts.preferences import BETTOR, DISCOUNTS, PROCRASTINATOR, bets, chores, hyperbola, rising_costs
from tests.helpers import real_data, slow

SIZE = 3000


def gap(fit, log_weights, draws):
    share = softmax(log_weights)
    mean, sd = share @ draws, np.sqrt(share @ draws**2 - (share @ draws) ** 2)
    return np.max(np.abs(np.log(fit.draws["parameters"]).mean(axis=(0, 1)) - mean) / sd)


def test_a_bettor_matches_importance_sampling():
    rng = np.random.default_rng(0)
    study = bets(rng, lambda coins: coins**0.6 / 0.6, 2, 6)
    draws, coins = rng.normal([-1, 1], 0.5, (SIZE, 2)), np.full(6, 16.0)
    rho, eta = np.exp(draws).T
    stakes, states = (study["demos"][name].to_numpy().reshape(6, 3) for name in ("action", "state"))
    log_weights, change = 0, np.array(preferences.STAKES)[:, None]
    growth = 0.75 * (1 + change) ** rho + 0.25 * (1 - change) ** rho  # a power utility scales
    for step in range(3):
        coins *= 1 + (stakes[:, step - 1] * np.where(states[:, step] == "won", 1, -1) if step else 0)
        q = coins[:, None, None] ** rho / rho * growth * growth.max(axis=0) ** (2 - step)
        log_weights += log_softmax(eta * q, axis=1)[range(6), (4 * stakes[:, step]).astype(int)].sum(axis=0)
    assert gap(irlx.fit(**study, model=BETTOR), log_weights, draws) < 0.15
    assert gap(irlx.fit(**study, model=BETTOR | {"total_start": 2}), log_weights, draws) > 0.3


@pytest.mark.parametrize("kind", ["naive", "sophisticated"])
def test_a_procrastinator_matches_importance_sampling(kind):
    rng, foresees = np.random.default_rng(1), kind == "sophisticated"
    study = chores(rng, costs := rising_costs(rng, 3), 4, [(hyperbola(1.0), foresees, 1.5)])
    draws, log_weights = rng.normal([-0.5, 0.5], [0.7, 0.5], (SIZE, 2)), []
    chore, day = study["demos"]["state"].str.split(".", expand=True).astype(int).to_numpy().T
    side, free = np.where(study["demos"]["action"] == "do", 1, -1), day < 5
    for k, eta in np.exp(draws):
        leads = np.array([preferences.chore_leads(own, hyperbola(k), foresees) for own in costs])
        log_weights.append(log_expit(eta * side[free] * leads[chore[free], day[free]]).sum())
    fits = (
        irlx.fit(**study, model=PROCRASTINATOR, discount="hyperbolic", sophisticated=x)
        for x in (foresees, not foresees)
    )
    right, wrong = (gap(fit, log_weights, draws) for fit in fits)
    assert right < 0.15 < 0.3 < wrong


@pytest.mark.parametrize("true", ["log", "sophisticated", *map(slow, ["linear", "exponential", "naive"])])
def test_compare_picks_the_true_preferences(true, quick_fits):
    assert preferences.winner(true, 0) == true


def test_where_the_data_cannot_tell_the_answer_says_so(quick_fits):
    """With two days nothing is foreseen, and a cost that comes at once says nothing of k."""
    rng = np.random.default_rng(0)
    study = chores(rng, rising_costs(rng, 20, 2), 20, [(hyperbola(0.5), False, 2)])
    fits = {name: irlx.fit(**study, **DISCOUNTS[name]) for name in ("naive", "sophisticated")}
    assert "do not separate" in compare_text(irlx.compare(fits))
    study["features"] = study["features"].assign(cost=lambda x: x["cost"] * x["state"].str.endswith(".0"))
    assert "cannot identify 'k'" in irlx.fit(**study, **DISCOUNTS["naive"]).text


def test_a_sophisticated_agent_with_present_bias_is_recovered(quick_fits):
    rng = np.random.default_rng(0)
    study = chores(rng, rising_costs(rng, 20), 50, [(np.r_[1, [0.6] * 9], True, 2)])
    fit = irlx.fit(**study, gamma=1, present_bias="infer", sophisticated=True)
    assert fit.converged and not fit.failed_checks
    np.testing.assert_allclose(fit.parameters["mean"], [-2, 0.6], rtol=0.1)
    with pytest.raises(irlx.InputError, match="sophisticated would be ignored"):
        irlx.fit(**study, gamma=1, sophisticated=True)


@pytest.mark.full
def test_balloons_have_a_curved_utility_for_each_diagnosis():
    folder = real_data("balloons")
    tables = {name: folder / f"{name}.csv" for name in ("transitions", "features", "demos", "subjects")}
    parameters = {"rho": "lognormal(0, 1)", "eta": "lognormal(1.5, 2)"}
    model = {"total": "points", "utility": "(total / 20) ** rho", "parameters": parameters}
    fit = irlx.fit(**tables, terminal=["banked", "burst"], model=model)
    rho = fit.groups.query("parameter == 'rho'").set_index("group")["mean"]
    assert fit.converged and len(fit.groups) == 8 and rho.idxmin() == "diagnosis=SCHZ"
