"""Maximum causal entropy against closed forms and numerical derivatives."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from irlx.methods import METHODS, run_method
from irlx.model.agents import SoftBellman
from irlx.model.priors import Fixed, Normal
from irlx.model.problem import Model
from irlx.model.rewards import pair_features
from tests.oracles import episodic_problem, make_problem, reference_log_likelihood, simulated_problem

MODEL = Model(Normal(), Fixed(), SoftBellman())


def fit(problem, features=None):
    if features is not None:
        problem = replace(problem, basis=pair_features(problem.dynamics, np.array(features, float)))
    return run_method(METHODS.build("maxent"), problem, np.random.default_rng(0))


def coin(counts, gamma=0.9):
    return make_problem(np.ones((1, 2, 1)), gamma, counts, "state_action", MODEL)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("gamma", [0, 0.9999])
def test_a_binary_choice_gives_the_log_odds_and_their_standard_error(unit, gamma):
    estimate = fit(coin([30, 10], gamma), [[unit], [0]])
    assert estimate.converged
    assert estimate.weights * unit == pytest.approx([np.log(3)])
    assert estimate.covariance[0, 0] * unit**2 == pytest.approx(1 / 30 + 1 / 10, rel=1e-3)


@pytest.mark.parametrize("tabular", [False, True])
def test_the_estimate_and_covariance_match_a_general_optimiser(tabular):
    problem = episodic_problem("state", MODEL)
    if not tabular:
        problem = replace(
            problem, basis=pair_features(problem.dynamics, np.random.default_rng(0).normal(size=(8, 2)))
        )
    estimate, steps = fit(problem), 1e-3 * np.eye(problem.basis.n_weights)

    def cost(w):
        return tabular * w @ w / 2 - reference_log_likelihood(problem, w[None], np.ones(1), np.ones(1))[0]

    best = minimize(cost, 0 * steps[0]).x
    assert estimate.weights == pytest.approx(best, abs=1e-3)
    hessian = [
        [sum(i * j * cost(best + i * a + j * b) for i in (1, -1) for j in (1, -1)) for a in steps]
        for b in steps
    ]
    assert estimate.covariance == pytest.approx(np.linalg.inv(np.array(hessian) / 4e-6), rel=0.01, abs=1e-4)


@pytest.mark.parametrize("gamma", [0.5, 0.9999])
def test_redundant_and_constant_features_get_no_standard_error(gamma):
    problem, _ = simulated_problem("random_maze", 9, gamma=gamma)
    a, b = np.random.default_rng(0).normal(size=(2, 36))
    lean, padded = fit(problem, np.c_[a, b]), fit(problem, np.c_[a, b, b, np.ones(36)])
    assert padded.converged
    assert list(np.isnan(padded.covariance.diagonal())) == [False, True, True, True]
    assert padded.weights[0] == pytest.approx(lean.weights[0])
    assert padded.covariance[0, 0] == pytest.approx(lean.covariance[0, 0], rel=1e-3)


@pytest.mark.parametrize("gamma", [0, 0.9999])
def test_perfect_prediction_is_reported_not_estimated(gamma):
    estimate = fit(coin([30, 0], gamma), [[1], [0]])
    assert estimate.converged is False
    assert np.isnan(estimate.covariance).all()
    assert "no finite maximum" in estimate.notes[0]


def one_feature_problem(seed):
    rng = np.random.default_rng(seed)
    problem, _ = simulated_problem("random_mdp", 3, seed=seed, model=MODEL, length=0)
    problem = replace(problem, basis=pair_features(problem.dynamics, rng.normal(size=(12, 1))))
    policy = np.exp(problem.log_policy(10 * rng.normal(size=1), 1.0)).reshape(3, 4)
    return replace(problem, counts=1.0 * rng.multinomial(10, policy / (1 + 1e-12)).ravel())


@pytest.mark.parametrize("seed", [110, 274, 384, 400])
def test_restarts_find_the_higher_of_two_peaks(seed, monkeypatch):
    problem = one_feature_problem(seed)
    top = problem.log_likelihood(np.linspace(-40, 40, 321)[:, None], 1.0).max()
    assert problem.log_likelihood(fit(problem).weights, 1.0) > top - 0.01
    monkeypatch.setattr("irlx.methods.maxent.RESTARTS", 0)
    assert problem.log_likelihood(fit(problem).weights, 1.0) < top - 1
