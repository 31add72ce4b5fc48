"""Hyperbolic and sophisticated agents, against known answers and the enumeration of paths."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from irlx.errors import InputError
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.lags import LagPlanner
from irlx.mdp.planner import Planner
from irlx.model.agents import SoftBellman, Softmax
from irlx.model.discounting import Discounting
from irlx.model.problem import Model, Problem
from irlx.model.rewards import tabular


def values(p, reward, gamma, beta, k, sophisticated, soft=False):
    planner = LagPlanner(Planner(dynamics := Dynamics.from_dense(p), gamma), k > 0, sophisticated)
    return planner.with_numbers(beta, k).optimal_q(
        reward[dynamics.state, dynamics.action] * dynamics.real, soft
    )


@pytest.mark.parametrize(
    ("beta", "k", "days"), [(1, 0, (1, 1)), (0.5, 0, (4, 2)), (1, 0.7, (4, 2)), (1, 1, (4, 1))]
)
def test_the_day_of_a_chore(beta, k, days):
    """After O'Donoghue and Rabin (1999)."""
    p = np.zeros((5, 2, 5))
    p[:4, 0, 4] = p[[0, 1, 2], 1, [1, 2, 3]] = 1
    reward = np.c_[[-3, -5, -8, -13, 0], np.zeros(5)]
    for sophisticated, day in enumerate(days):
        q = values(p, reward, 1, beta, k, bool(sophisticated))
        assert 1 + np.argmax([*(q[0:6:2] > q[1:6:2]), True]) == day


def acyclic(seed, size):
    rng = np.random.default_rng(seed)
    p = rng.random((size, 2, size)) * (rng.random((size, 2, size)) < 0.6)
    p[..., -1] += 0.05
    p *= np.triu(np.ones((size, size)), 1)[:, None]
    return p / np.maximum(p.sum(axis=2, keepdims=True), 1e-300), rng.normal(size=(size, 2))


def enumerated(p, reward, weight, sophisticated, soft):
    """Q (S - 1, 2), by following every path."""
    last = len(p) - 1

    def q(s, lag):
        """As it is felt `lag` steps before."""
        return weight(lag) * reward[s] + [
            sum(row[t] * v(t, lag + 1) for t in np.flatnonzero(row)) for row in p[s]
        ]

    def v(s, lag):
        if s == last:
            return 0.0
        own = q(s, lag)
        if not sophisticated:
            return weight(lag) * logsumexp(own / weight(lag)) if soft else own.max()
        chances = softmax(q(s, 0))
        return chances @ (own - weight(lag) * np.log(chances)) if soft else own[q(s, 0).argmax()]

    return np.array([q(s, 0) for s in range(last)])


AGENTS = st.tuples(
    st.floats(0.3, 1), st.floats(0.2, 1), st.sampled_from([0, 0.3, 2.0]), st.booleans(), st.booleans()
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 6), AGENTS)
def test_values_match_the_enumeration_of_paths(seed, size, agent):
    (p, reward), (gamma, beta, k, sophisticated, soft) = acyclic(seed, size), agent
    gamma = 1 if gamma > 0.9 else gamma
    exact = enumerated(p, reward, lambda j: beta ** (j > 0) * gamma**j / (1 + k * j), sophisticated, soft)
    np.testing.assert_allclose(
        values(p, reward, gamma, beta, k, sophisticated, soft)[:-1], exact.ravel(), atol=1e-9
    )


@pytest.mark.parametrize("soft", [False, True])
def test_with_loops_a_tiny_k_gives_the_exponential_values(soft):
    rng = np.random.default_rng(0)
    p, reward = rng.dirichlet(np.ones(5), (5, 2)), rng.normal(size=(5, 2))
    exact = Planner(Dynamics.from_dense(p), 0.9).optimal_q(reward.ravel(), soft)
    np.testing.assert_allclose(values(p, reward, 0.9, 1, 1e-12, False, soft), exact, atol=1e-7)


@pytest.mark.parametrize("agent", [Softmax(), SoftBellman()], ids=str)
@pytest.mark.parametrize(
    "keys", [("hyperbolic", False), ("hyperbolic", True), ("exponential", True)], ids=str
)
def test_the_gradient_matches_differences(agent, keys):
    rng, dynamics = np.random.default_rng(1), Dynamics.from_dense(acyclic(3, 7)[0])
    discounting = Discounting(discount=keys[0], sophisticated=keys[1])
    model = Model(agent=agent, present_bias="infer", gamma="infer", discounting=discounting)
    counts = rng.poisson(3, dynamics.n_pairs) * 1.0 * dynamics.real
    problem = Problem(Planner(dynamics, 0.5), tabular(dynamics, 0.5, "state"), counts, model)
    x, gradient = rng.uniform(0.3, 0.9, problem.parameters.size), np.zeros(problem.parameters.size)

    def exact(x):
        return problem.log_likelihood(**problem.parameters.named(x))

    assert problem.closure()(x, gradient) == pytest.approx(exact(x))
    steps = 1e-6 * np.eye(len(x))
    np.testing.assert_allclose(gradient, (exact(x + steps) - exact(x - steps)) / 2e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("gamma", "sophisticated", "says"), [(0.9, True, "can recur"), (0.9999, False, "still matter")]
)
def test_what_has_no_answer_is_refused(gamma, sophisticated, says):
    with pytest.raises(InputError, match=says):
        values(np.full((2, 2, 2), 0.5), np.zeros((2, 2)), gamma, 1, 1, sophisticated)
