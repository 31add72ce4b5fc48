"""Destinations: a sum over paths, and a shared network against a copy for each."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import irlx
from irlx.data import unroll
from irlx.files.inputs import Tables, read_study
from irlx.mdp.routes.general import General
from irlx.mdp.routes.logit import Logit
from irlx.mdp.routes.shortest import Shortest
from irlx.model.agents import SoftBellman, Softmax
from irlx.model.choices import Choices
from irlx.model.geometry.surface import Surface
from irlx.model.priors import Fixed, Normal
from irlx.model.problem import Model, Problem
from irlx.model.utility import basis_of
from scripts.city import WEIGHTS, city, recursive_logit

TRUTH = np.array(list(WEIGHTS.values()))
AGENTS = pytest.mark.parametrize("agent", [Softmax(), SoftBellman()], ids=["softmax", "soft"])
# d and e are destinations, and trips may pass through d. Nothing leaves the pit.
LINKS = {"ab": 1, "ac": 2, "bc": 0.5, "cb": 0.7, "bd": 2, "cd": 1, "de": 0.4, "ce": 2.5, "da": 0.3, "bp": 0.1}


@pytest.fixture(autouse=True)
def always_share(monkeypatch):
    monkeypatch.setattr(unroll, "COPIED_UP_TO", 0)


def problem_of(transitions, features, demos, agent, gamma=1.0, shared=True, bias=1.0):
    study = read_study(Tables(transitions, demos, None, features, None, (), False, None, ()), print)
    study = unroll.unrolled_study(study, None, shared)
    assert bool(study.mdp.routes) == shared
    basis, model = (
        basis_of(study.mdp, gamma, "features", study.features),
        Model(Normal(), Fixed(), agent, bias),
    )
    return Problem(study.mdp.planner(gamma), basis, study.decisions.counts(), model)


def small_network(trips):
    features = pd.DataFrame(
        [(*link, length) for link, length in LINKS.items()], columns=["state", "action", "km"]
    )
    transitions = features[["state", "action"]].assign(next_state=features["action"], probability=1)
    rows = [(i, path[-1], *step) for i, path in enumerate(trips) for step in pairwise(path)]
    return transitions, features, pd.DataFrame(rows, columns=["episode", "destination", "state", "action"])


def lengths(here, there, most):
    """Of every path up to that length, which ends on first reaching `there`."""
    if here == there:
        return [0.0]
    onward = [(link[1], km) for link, km in LINKS.items() if link[0] == here and km <= most]
    return [km + rest for state, km in onward for rest in lengths(state, there, most - km)]


@pytest.mark.parametrize("shared", [False, True])
def test_the_likelihood_is_a_logit_over_all_paths(shared):
    trips = ["abd", "acbcd", "abcde", "cdabce", "bce"]
    expected = sum(
        -2 * sum(LINKS[path[i : i + 2]] for i in range(len(path) - 1))
        - np.log(np.exp(-2 * np.array(lengths(path[0], path[-1], 16))).sum())
        for path in trips
    )
    problem = problem_of(*small_network(trips), SoftBellman(), shared=shared)
    assert problem.log_likelihood([-2.0]) == pytest.approx(expected, abs=1e-7)
    assert problem.log_likelihood([-0.05]) == problem.log_likelihood([0.0]) == -np.inf


def slippery(transitions, features):
    """One step in five goes on by the state's first action instead."""
    first = transitions.groupby("state")["next_state"].transform("first")
    return pd.concat(
        [transitions.assign(probability=0.8), transitions.assign(next_state=first, probability=0.2)]
    ), features


@AGENTS
@pytest.mark.parametrize(
    ("gamma", "bias", "slips", "steep"),
    [
        (1.0, 1.0, False, 1),
        (1.0, 0.7, False, 1),
        (1.0, 1.0, False, 150),
        (0.9, 1.0, False, 1),
        (1.0, 1.0, True, 1),
    ],
)
def test_a_shared_network_gives_what_copies_give(agent, gamma, bias, slips, steep):
    town = city(7, 37, 60)
    tables = slippery(town.transitions, town.features) if slips else town[:2]
    shared, copied = (problem_of(*tables, town.demos, agent, gamma, way, bias) for way in (True, False))
    at, slopes = np.r_[steep * TRUTH * [1.1, 0.9, 1, 0.8], 1, bias], np.zeros((2, 6))
    log_densities = [
        Choices(one.counts).closure(one)(at, gradient)
        for one, gradient in zip((shared, copied), slopes, strict=True)
    ]
    assert log_densities[0] == pytest.approx(log_densities[1], rel=1e-8) == shared.log_likelihood(at[:4])
    assert slopes[0] == pytest.approx(slopes[1], rel=1e-6, abs=1e-6)
    surfaces = (Surface(one, 1.0, bias, np.eye(4), np.ones(4), np.zeros(4, bool)) for one in (shared, copied))
    ours, theirs = (surface.hessian(at[:4], surface.local(at[:4])) for surface in surfaces)
    if isinstance(agent, SoftBellman) and bias == steep == 1:
        assert ours == pytest.approx(theirs, rel=5e-3, abs=0.02)
    solved = shared.planner.solved(shared.basis.reward(at[:4]), isinstance(agent, SoftBellman))
    assert type(solved) is (
        General if slips or gamma < 1 else Logit if isinstance(agent, SoftBellman) else Shortest
    )
    assert solved.following(shared.basis.matrix.T.toarray()).sum(axis=1) == pytest.approx(
        solved.flows(np.ones(len(solved.values))) @ shared.basis.matrix
    )
    if type(solved) is Logit:
        assert any(part.potential.any() for part in solved.parts) == (steep > 1)


@pytest.fixture(scope="module")
def town():
    return city(8, 20, 400)


def test_maxent_agrees_with_a_plain_recursive_logit_and_stores_one_network(town, tmp_path):
    fit = irlx.fit(town.transitions, town.demos, features=town.features, method="maxent")
    weights, log_density = recursive_logit(town.features, town.demos)
    assert fit.study.mdp.routes and fit.converged and fit.summary["gamma"] == 1
    assert fit.weights["mean"].to_numpy() == pytest.approx(weights, abs=0.005)
    assert fit.summary["log_likelihood"] == pytest.approx(log_density, abs=1e-3)
    assert [check["name"] for check in fit.summary["checks"] if check["passed"]] == [
        "choices",
        "episode_length",
        "history",
        "dependence",
        "drift",
        "gamma",
    ]
    irlx.save(fit, tmp_path / "fit")
    assert len(np.load(tmp_path / "fit/study.npz")["state"]) == len(town.transitions) + 20
    again = irlx.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(again.policy, fit.policy, check_dtype=False)
    refit = irlx.fit(town.transitions, again.simulate(episodes=1500), features=town.features, method="maxent")
    assert np.abs((refit.weights["mean"] - weights) / fit.weights["sd"]).max() < 4


def test_a_missing_feature_fails_the_checks_and_loses_the_comparison(town):
    fits = {
        name: irlx.fit(town.transitions, town.demos, features=town.features, method="maxent", ignore=left_out)
        for name, left_out in {"all": [], "fewer": ["left_turn", "u_turn", "minutes"]}.items()
    }
    assert not all(check["passed"] for check in fits["fewer"].summary["checks"])
    assert irlx.compare(fits, unit="episode")["fit"][0] == "all"


def test_a_turn_that_nobody_takes_is_unbounded(town):
    turned = town.demos.merge(town.features).groupby("episode")["u_turn"].transform("max") > 0
    with pytest.warns(irlx.ConvergenceWarning):
        fit = irlx.fit(town.transitions, town.demos[~turned], features=town.features, method="maxent")
    assert fit.summary["unbounded"] == {"u_turn": "below"} and fit.weights["sd"][:3].notna().all()


@pytest.mark.parametrize(("agent", "gamma"), [("soft_bellman", 1), ("softmax", 1), ("softmax", 0.97)])
@pytest.mark.full
def test_the_posterior_and_its_predictions_match_those_of_copies(agent, gamma, monkeypatch):
    town = city(4, 5, 150)
    keys = {
        "features": town.features,
        "agent": agent,
        "gamma": gamma,
        "prior": {"name": "normal", "scale": 3},
    }
    closed = town.transitions.query("action != 5")
    start = town.demos.drop_duplicates("episode")[["state", "destination"]][:10].assign(probability=0.1)
    monkeypatch.setattr("irlx.analysis.predict.MOST_DRAWS", 40)
    monkeypatch.setattr("irlx.fitting.uncertainty.MOST_PLANS", 400)
    shared = irlx.fit(town.transitions, town.demos, **keys)
    ours = shared.predict(closed, start=start)
    monkeypatch.setattr(unroll, "COPIED_UP_TO", 10**6)
    copied, theirs = (
        irlx.fit(town.transitions, town.demos, **keys),
        replace(shared).predict(closed, start=start),
    )
    assert shared.converged and shared.study.mdp.routes and not copied.study.mdp.routes
    assert np.abs((shared.weights["mean"] - copied.weights["mean"]) / copied.weights["sd"]).max() < 0.25
    assert shared.summary["regret_bound"] == pytest.approx(copied.summary["regret_bound"], rel=0.4, abs=0.005)
    assert len(ours.policy) < len(theirs.policy)
    for name in ("states", "actions", "changes"):
        pd.testing.assert_frame_equal(getattr(ours, name), getattr(theirs, name), atol=1e-5)
    if agent == "soft_bellman":
        assert ours.summary["surplus"]["new"] == pytest.approx(theirs.summary["surplus"]["new"], abs=1e-5)


@pytest.mark.parametrize("seed", [301, 936, 1093, 1146])
def test_the_general_planner_recovers_from_a_first_policy_that_hardly_ever_ends(seed):
    town = city(3, 4, 32)
    planner = problem_of(town.transitions, town.features, town.demos, SoftBellman()).planner
    reward = -2 - np.random.default_rng(seed).uniform(0, 100, planner.network.n_pairs)
    found = General(planner.routes, planner.whole, reward, True, None)
    assert found.values == pytest.approx(Logit.of(planner.graph, reward).values)
