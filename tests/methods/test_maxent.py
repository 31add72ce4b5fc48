"""Maximum causal entropy against closed forms and numerical derivatives."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from irlx.envs import ENVIRONMENTS
from irlx.envs.scenario import Scenario
from irlx.experiments.trial import Trial
from irlx.methods import METHODS, run_method
from irlx.model.agents import SoftBellman
from irlx.model.demonstrator import Demonstrator
from irlx.model.priors import Beta, Fixed, Normal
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
    assert estimate.unbounded.tolist() == [[False, True]]
    low, high = estimate.limits[0]  # 30 wins in 30 are 2 nats less likely there
    assert -30 * np.log1p(np.exp(-low)) == pytest.approx(-2, abs=0.7) and high == np.inf


def menus(counts, gamma=0):
    """States of two actions, each of which ends the episode."""
    p = np.zeros((len(counts) + 1, 2, len(counts) + 1))
    p[:-1, :, -1] = 1
    return make_problem(p, gamma, [*np.ravel(counts), 0], "state_action", MODEL)


@pytest.mark.parametrize("gamma", [0, 0.95])
@pytest.mark.parametrize("outlier", [9999, 1e7, 1e11])
def test_an_option_that_nobody_takes_is_no_divergence(outlier, gamma):
    estimate = fit(menus([[9, 1], [1, 0]], gamma), [[1], [2], [1], [outlier], [0]])
    assert estimate.converged and not estimate.unbounded.any() and not estimate.notes
    assert estimate.weights == pytest.approx([-np.log(9)])
    assert estimate.covariance[0, 0] == pytest.approx(1 / 9 + 1, rel=1e-4)


@pytest.mark.parametrize("gamma", [0, 0.9999])
@pytest.mark.parametrize("mixed", [False, True], ids=["one weight", "a combination"])
def test_the_other_weights_keep_their_standard_errors_beside_a_divergence(mixed, gamma):
    features = np.zeros((7, 3))
    features[[0, 2, 2, 4], [0, 0, 1, 2]] = 1
    features[4, 1] = mixed
    estimate = fit(menus([[30, 10], [0, 12], [5, 8]], gamma), features)
    assert estimate.converged is False
    assert estimate.unbounded.tolist() == [[False, False], [True, False], [False, mixed]]
    assert estimate.weights[0] == pytest.approx(np.log(3))
    variances = [1 / 30 + 1 / 10, np.nan, np.nan if mixed else 1 / 5 + 1 / 8]
    assert estimate.covariance.diagonal() == pytest.approx(variances, rel=1e-4, nan_ok=True)


def test_a_standard_error_that_holds_on_one_side_only_is_doubted():
    estimate = fit(menus([[5, 5], [1, 0]]), [[0], [1], [0], [1e5], [0]])
    assert "far from normal" in estimate.notes[0]


def test_penalised_rewards_converge_where_the_likelihood_is_flat():
    scenario = Scenario(
        env=ENVIRONMENTS.build("random_maze"),
        reward="state",
        gamma=0.95,
        true_reward=Beta(),
        demo=Demonstrator(),
    )
    row = Trial(scenario, 40).measure(Model(eta_prior=Fixed(value=4)), METHODS.build("maxent"))
    assert row["notes"] is None


def one_feature_problem(seed):
    rng = np.random.default_rng(seed)
    problem, _ = simulated_problem("random_mdp", 3, seed=seed, model=MODEL, length=0)
    problem = replace(problem, basis=pair_features(problem.dynamics, rng.normal(size=(12, 1))))
    policy = np.exp(problem.log_policy(10 * rng.normal(size=1), 1.0)).reshape(3, 4)
    return replace(problem, counts=1.0 * rng.multinomial(10, policy / (1 + 1e-12)).ravel())


@pytest.mark.parametrize("seed", [384, 400])
def test_restarts_find_the_higher_of_two_peaks(seed, monkeypatch):
    problem = one_feature_problem(seed)
    top = problem.log_likelihood(np.linspace(-40, 40, 321)[:, None], 1.0).max()
    assert problem.log_likelihood(fit(problem).weights, 1.0) > top - 0.01
    monkeypatch.setattr("irlx.methods.maxent.RESTARTS", 0)
    assert problem.log_likelihood(fit(problem).weights, 1.0) < top - 1


@pytest.mark.parametrize("seed", range(20))
def test_no_point_of_a_grid_is_higher(seed):
    rng = np.random.default_rng(seed)
    p, counts = rng.dirichlet(np.full(4, 0.2), (4, 2)), rng.multinomial(20, rng.dirichlet([1, 1], 4))
    problem = make_problem(p, 0.8, counts.ravel(), "state_action", MODEL)
    problem = replace(problem, basis=pair_features(problem.dynamics, rng.normal(size=(8, 2))))
    angles = np.linspace(0, 2 * np.pi, 60)
    grid = np.geomspace(0.05, 200, 30)[:, None, None] * np.c_[np.cos(angles), np.sin(angles)]
    points = np.vstack([fit(problem).weights, *grid])
    log_densities = reference_log_likelihood(problem, points, *np.ones((2, len(points))))
    assert log_densities[0] > log_densities.max() - 1e-3
