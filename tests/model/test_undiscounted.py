"""Gamma 1, horizons and an unknown gamma, against enumeration, QuantEcon and importance sampling."""

import itertools
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from quantecon.markov import DiscreteDP, backward_induction
from scipy.special import logsumexp

from irlx.data.mdp import MDP
from irlx.data.unroll import Spots, unroll
from irlx.errors import InputError
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.endings import NEVER, loop_pairs, steps_to_end
from irlx.mdp.planner import Planner
from irlx.methods import METHODS, run_method
from irlx.model import any_gamma
from irlx.model.agents import SoftBellman, Softmax
from irlx.model.choices import Choices
from irlx.model.finite_values import inside
from irlx.model.priors import Fixed, Gamma, Normal
from irlx.model.problem import Model, Problem
from irlx.model.rewards import pair_features
from scripts.worlds import optimal_q, random_moves
from tests.oracles import episodic_problem

PROPERTY = settings(max_examples=60, deadline=None, derandomize=True, database=None)
SEEDS = st.integers(0, 10**6)


def ending_moves(seed):
    """The last state is terminal, and every state can reach it."""
    rng = np.random.default_rng(seed)
    while True:
        p = random_moves(int(rng.integers(3, 6)), int(rng.integers(1, 4)), int(rng.integers(1, 3)), rng)
        p[-1] = 0
        if steps_to_end(Dynamics.from_dense(p)).max() < NEVER:
            return p, rng


def by_enumeration(p, reward):
    """V* (S - 1,) over the policies that end, or None if some policy has a loop that pays."""
    n, best = len(p) - 1, -np.inf
    for actions in itertools.product(range(p.shape[1]), repeat=n):
        chain, paid = p[range(n), actions, :-1], reward[range(n), actions]
        limit = np.linalg.matrix_power((chain + np.eye(n)) / 2, 2**30)
        if (limit @ paid).max() > 1e-6:
            return None
        if limit.max() < 1e-9:
            best = np.maximum(best, np.linalg.solve(np.eye(n) - chain, paid))
    return best


@PROPERTY
@given(SEEDS)
def test_gamma_1_matches_enumeration_whatever_was_planned_before(seed):
    p, rng = ending_moves(seed)
    planner = Planner(Dynamics.from_dense(p), 1)
    for mean in (-1, 0.5, -0.3, -2):
        reward = rng.normal(mean, 1, p.shape[:2])
        q, v = planner.optimal_q(np.r_[reward[:-1].ravel(), 0]), by_enumeration(p, reward)
        if v is None:
            assert np.isnan(q).all()
        else:
            assert q[:-1] == pytest.approx((reward + p[..., :-1] @ v)[:-1].ravel(), rel=1e-8, abs=1e-8)


@PROPERTY
@given(SEEDS)
def test_the_soft_backup_at_gamma_1_matches_value_iteration_or_diverges_with_it(seed):
    p, rng = ending_moves(seed)
    planner = Planner(Dynamics.from_dense(p), 1)
    for mean in (-2, 0.5, -3):
        reward = rng.normal(mean, 0.7, p.shape[:2])
        q = planner.optimal_q(np.r_[reward[:-1].ravel(), 0], soft=True)[:-1]
        near, far = (optimal_q(p, reward, 1, True, sweeps)[:-1].ravel() for sweeps in (60, 120))
        if np.abs(near - far).max() < 1e-7:
            assert q == pytest.approx(far, abs=1e-6)
        elif not np.isnan(q).any():  # slow to settle: then it must at least solve the equation
            v = logsumexp(q.reshape(len(p) - 1, -1), axis=1)
            assert q == pytest.approx((reward + p[..., :-1] @ v)[:-1].ravel(), rel=1e-8, abs=1e-8)
        else:
            assert loop_pairs(planner.dynamics).any() and (far - near).max() > 0


@PROPERTY
@given(SEEDS, st.integers(1, 7), st.sampled_from([0.0, 0.9, 1.0]))
def test_a_horizon_matches_quantecon(seed, horizon, gamma):
    rng = np.random.default_rng(seed)
    p = random_moves(int(rng.integers(2, 7)), 3, 2, rng)
    reward, mdp = rng.normal(size=p.shape[:2]), MDP.numbered(Dynamics.from_dense(p))
    mdp = unroll(mdp, horizon, Spots(np.empty(0, int), None), False)
    planner, own = mdp.planner(gamma), reward.ravel()[mdp.copy.pair] * mdp.dynamics.real
    assert planner.work.factor.acyclic
    with warnings.catch_warnings(action="ignore"):  # of its methods for an endless horizon
        expected = backward_induction(DiscreteDP(reward, p, gamma), horizon)[0]
    assert mdp.dynamics.max_by_state(planner.optimal_q(own)) == pytest.approx(expected.ravel())
    soft = [optimal_q(p, reward, gamma, True, horizon - 1 - step) for step in range(horizon)]
    assert planner.optimal_q(own, soft=True)[mdp.dynamics.real] == pytest.approx(np.ravel(soft))


def test_soft_values_that_run_away_are_never_taken_for_settled():
    problem, rng = small_problem(SoftBellman(), 1)[0], np.random.default_rng(0)
    q = problem.planner.optimal_q(problem.basis.reward(rng.normal(size=(5000, 2))), soft=True)
    assert np.isnan(q).any() and np.nanmax(np.abs(q)) < 1e6


def test_a_free_loop_ties_with_the_way_out_but_has_no_soft_value():
    planner = Planner(Dynamics.from_dense([[[1, 0], [0, 1]], [[0, 0], [0, 0]]]), 1)
    assert planner.optimal_q(np.array([0, -2.0, 0])) == pytest.approx([-2, -2, 0])
    assert np.isnan(planner.optimal_q(np.array([0, -2.0, 0]), soft=True)).all()
    assert planner.optimal_q(np.array([-1, -2.0, 0]), True)[0] == pytest.approx(-3 - np.log(1 - np.exp(-1)))


def test_a_point_inside_the_cut_is_found_when_no_feature_has_one_sign():
    p = np.zeros((3, 2, 3))
    p[0, 0, 1] = p[1, 0, 0] = p[:2, 1, 2] = 1
    planner = Planner(dynamics := Dynamics.from_dense(p), 1)
    basis = pair_features(dynamics, [[3, 0], [0, 1], [-2, 0], [0, 0], [0, 0]])
    for soft in (False, True):
        assert planner.is_finite(basis.reward(inside(planner, basis, soft)), soft)
    with pytest.raises(InputError, match="1 for every step"):
        inside(planner, pair_features(dynamics, [[2], [1], [-2], [0], [0]]), True)


def small_problem(agent, gamma, eta_prior=None, bias=1.0):
    rng = np.random.default_rng(3)
    p = random_moves(5, 2, 2, rng)
    p[-1], p[0, 0] = 0, np.eye(5)[0]
    x = np.dstack([rng.normal(size=(5, 2)), np.ones((5, 2))])
    dynamics = Dynamics.from_dense(p)
    model = Model(Normal(), eta_prior or Fixed(), agent, bias, "infer" if gamma == "infer" else None)
    basis = pair_features(dynamics, np.vstack([x[:-1].reshape(-1, 2), [0, 0]]))
    counts = np.array([3, 1, 2, 1, 0, 1, 1, 1, 0.0])
    return Problem(Planner(dynamics, 0.5 if gamma == "infer" else gamma), basis, counts, model), p, x


@pytest.mark.parametrize("agent", [Softmax(), SoftBellman()], ids=["softmax", "soft"])
@pytest.mark.parametrize("gamma", [1, "infer"])
def test_the_compiled_gradient_matches_differences(agent, gamma):
    problem = small_problem(agent, gamma, Gamma(), "infer")[0]
    at, closure = (
        np.array([0.3, -1.5, 1.2, 0.7, 0.8][: problem.parameters.size]),
        Choices(problem.counts).closure(problem),
    )
    gradient = np.zeros(len(at))
    closure(at * 0.9, gradient)

    def log_density(flat):
        return problem.log_likelihood(**problem.parameters.named(flat))

    assert closure(at, gradient) == pytest.approx(log_density(at))
    steps = 1e-6 * np.eye(len(at))
    assert gradient == pytest.approx((log_density(at + steps) - log_density(at - steps)) / 2e-6, abs=1e-5)


def gaps_to_importance_sampling(agent, gamma, judged=None):
    """Of the posterior means, in posterior sds."""
    (problem, p, x), rng = small_problem(agent, gamma), np.random.default_rng(0)
    weights, gammas = (
        rng.normal(size=(8000, 2)),
        rng.random(8000) if gamma == "infer" else np.ones(8000),
    )
    reward, soft = np.einsum("sak,dk->dsa", x, weights), isinstance(agent, SoftBellman)
    q, longer = (optimal_q(p, reward, gammas[:, None, None], soft, sweeps)[:, :-1] for sweeps in (150, 151))
    log_weight = (q - logsumexp(q, axis=2, keepdims=True)).reshape(len(q), -1) @ problem.counts[:-1]
    if gamma == 1:
        log_weight[np.abs(q - longer).max(axis=(1, 2)) > 3e-3] = -np.inf
    weight, values = np.exp(log_weight - logsumexp(log_weight)), np.c_[weights, gammas][:, : 2 + (gamma != 1)]
    mean = weight @ values
    posterior = run_method(
        METHODS.build("hmc", {"samples": 2000}), judged(problem) if judged else problem, rng
    ).posterior
    assert posterior.diagnostics.converged
    found = np.r_[posterior.mean["weights"], posterior.mean.get("gamma", [])]
    return np.abs(found - mean) / np.sqrt(weight @ (values - mean) ** 2)


@pytest.mark.parametrize("agent", [Softmax(), SoftBellman()], ids=["softmax", "soft"])
@pytest.mark.parametrize("gamma", [1, "infer"])
def test_the_posterior_matches_importance_sampling(agent, gamma):
    assert gaps_to_importance_sampling(agent, gamma).max() < 0.1


def test_that_check_fails_without_the_cut():
    def uncut(problem):
        return replace(problem, planner=Planner(problem.dynamics, 0.95))

    assert gaps_to_importance_sampling(Softmax(), 1, uncut).max() > 0.1


def test_that_check_fails_if_gamma_bears_on_nothing(monkeypatch):
    monkeypatch.setattr(
        "irlx.model.choices.with_any_gamma", lambda x, _: any_gamma.Closure(any_gamma.evaluate, x)
    )
    assert gaps_to_importance_sampling(Softmax(), "infer").max() > 0.1


def test_reflection_keeps_the_cut_prior_of_tabular_rewards():
    """With no data the posterior is the prior within the cut, which rejection samples."""
    problem = episodic_problem("state_action", Model(Normal(), Fixed()))
    problem = replace(problem, planner=Planner(problem.dynamics, 1), counts=0 * problem.counts)
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(40_000, problem.basis.n_weights))
    draws = draws[~np.isnan(problem.log_policy(draws)[:, 0])]
    posterior = run_method(METHODS.build("hmc", {"samples": 3000}), problem, rng).posterior
    assert posterior.diagnostics.converged and posterior.diagnostics.divergences == 0
    assert draws.mean(axis=0).min() < -0.7
    assert posterior.mean["weights"] == pytest.approx(draws.mean(axis=0), abs=0.06)
    assert posterior.sd["weights"] == pytest.approx(draws.std(axis=0), abs=0.06)
