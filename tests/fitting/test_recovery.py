"""Whole fits with default settings, on published data and on simulations with a known truth."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import irlx
from irlx.files.transitions import read_transitions
from irlx.mdp.planner import Planner
from irlx.model.demonstrator import Demonstrator
from tests.helpers import QUICK, irlx_command, read, real_data, summary_of

PUBLISHED = [10.075, 2.293]  # RC and theta_11: Rust (1987), Table IX, group 4


def fit_buses(keys):
    files = [f"--{name}={real_data('rust_bus') / name}.csv" for name in ("transitions", "demos", "features")]
    irlx_command(f"fit {keys} gamma=0.9999 --out fit", *files)
    return read("fit/weights.csv"), summary_of("fit")


def test_maxent_gives_rusts_published_estimates():
    weights, summary = fit_buses("method=maxent")
    np.testing.assert_allclose(weights["mean"], PUBLISHED, atol=5e-4)
    assert summary["log_likelihood"] == pytest.approx(-163.584, abs=5e-4)


def test_hmc_converges_around_rusts_published_estimates():
    weights, summary = fit_buses("agent=soft_bellman")
    assert summary["converged"]
    assert (weights["q05"] < PUBLISHED).all() and (weights["q95"] > PUBLISHED).all()


def losses_after_simulate_and_fit(world, eta, fit):
    """The L1 value losses of the recommended policy and of the demonstrator, from the files alone."""
    irlx_command(f"simulate {world} demo.eta={eta} --out sim")
    irlx_command(f"fit {fit} --demos sim/demos.csv --out fit")
    mdp = read_transitions("sim/transitions.csv")

    def by_pair(path, column):
        table, values = read(path), np.zeros(mdp.dynamics.n_pairs)
        values[mdp.pairs(mdp.states.find(table["state"]), mdp.actions.find(table["action"]))] = table[column]
        return values

    planner, reward = Planner(mdp.dynamics, 0.95), by_pair("sim/true_rewards.csv", "reward")
    policies = (
        mdp.dynamics.normalise(by_pair("fit/policy.csv", "probability")),
        Demonstrator(eta=eta).policy(planner, reward),
    )
    assert summary_of("fit")["converged"]
    return [planner.loss(policy, reward) for policy in policies]


@pytest.mark.rendered
def test_the_recommended_policy_beats_the_demonstrator_in_a_maze():
    fit = "reward=state --transitions sim/transitions.csv"
    ours, theirs = losses_after_simulate_and_fit("env=random_maze reward=state demo.length=3000", 2, fit)
    assert ours < theirs / 4
    assert Path("fit/figures/map.png").exists()


@pytest.mark.full
def test_frozen_lakes_goal_comes_out_above_its_holes():
    pytest.importorskip("gymnasium")
    world = "env=gym env.id=FrozenLake8x8-v1 demo.length=20000"
    ours, theirs = losses_after_simulate_and_fit(world, 50, "reward=state --gym FrozenLake8x8-v1")
    assert ours < theirs / 4
    reward = read("fit/rewards.csv")["mean"]
    assert reward[63] > reward[[19, 29, 35, 41, 42, 46, 49, 52, 54, 59]].max()


@pytest.mark.full
def test_the_recommended_policy_beats_the_demonstrator_in_taxi():
    taxi = next(name for name in pytest.importorskip("gymnasium").registry if name.startswith("Taxi"))
    world = f"env=gym env.id={taxi} demo.per_state=100"
    ours, theirs = losses_after_simulate_and_fit(world, 0.5, "--transitions sim/transitions.csv")
    assert ours < theirs / 4


def work_or_rest(tips, each=100):
    """Work costs effort now and pays a wage one step later; rest pays a tip now. Choices follow the logit."""
    rng, transitions, features, demos = np.random.default_rng(0), [], [], []
    for effort, wage, tip in itertools.product([1, 2], [2, 5, 8], tips):
        offer, payday = f"offer {effort} {wage} {tip}", f"payday {wage}"
        transitions += [(offer, "work", payday, 1), (offer, "rest", "end", 1), (payday, "collect", "end", 1)]
        features += [(offer, "work", effort, 0), (offer, "rest", 0, tip), (payday, "collect", 0, wage)]
        works = rng.random(each) < expit(-effort + 0.8 * (0.6 * 0.9 * wage - tip))
        demos += [(offer, "work" if chosen else "rest") for chosen in works]
    return {
        "transitions": pd.DataFrame(set(transitions), columns=["state", "action", "next_state", "probability"]),
        "features": pd.DataFrame(set(features), columns=["state", "action", "effort", "money"]),
        "demos": pd.DataFrame(demos, columns=["state", "action"]),
        "terminal": ["end"], "independent": True, "gamma": 0.9, "present_bias": "infer",
    }  # fmt: skip


def test_present_bias_is_recovered_from_features():
    found = irlx.fit(**work_or_rest([0, 1.5, 3]))
    bias = found.summary["inferred"]["present_bias"]
    assert found.converged
    assert bias["q05"] < 0.6 < bias["q95"] < bias["q05"] + 0.3
    assert "Present bias" not in str(found)


def test_the_answer_says_when_present_bias_is_not_identified():
    only_later = irlx.fit(**work_or_rest([0]), method=QUICK)
    assert "Present bias: with these features" in str(only_later)
    assert list(only_later.weights["identified"]) == [True, False]
    tabular = irlx.fit(**work_or_rest([0, 3]) | {"features": None}, method=QUICK)
    assert "Present bias: tabular rewards do not identify it" in str(tabular)
