"""The cautious policy, against a search over policies and against the whole linear program."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from irlx.mdp.cautious import cautious_policy, tail_mean
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner

GAMMA = 0.8


def problem(seed, states, actions, draws):
    """The transitions, the rewards (draw, S, A), a start, and each draw's best value from it."""
    rng = np.random.default_rng(seed)
    p, start = rng.dirichlet(np.ones(states), (states, actions)), rng.dirichlet(np.ones(states))
    q = rewards = rng.normal(size=(draws, states, actions)) + rng.normal(0, 0.3, (states, actions))
    for _ in range(200):
        q = rewards + GAMMA * np.einsum("sat,dt->dsa", p, q.max(axis=2))
    return p, rewards, start, q


def tails(policies, p, rewards, start, q, level):
    """(m,) for `policies` (m, S, A). The level leaves a whole number of draws."""
    chains = np.eye(len(p)) - GAMMA * np.einsum("msa,sat->mts", policies, p)
    occupancy = np.linalg.solve(chains, start[None, :, None]) * policies
    regrets = q.max(axis=2) @ start - np.einsum("msa,dsa->md", occupancy, rewards)
    return np.sort(regrets)[:, round(level * len(rewards)) :].mean(axis=1)


def found(p, rewards, start, q, level):
    planner = Planner(Dynamics.from_dense(p), GAMMA)
    gaps = (q.max(axis=2, keepdims=True) - q).reshape(len(q), -1)
    greedy = planner.greedy_policy(rewards.mean(axis=0).ravel())
    cautious = cautious_policy(planner, gaps, start, level, greedy, lambda *_: None)
    return np.reshape([cautious.policy, greedy], (2, *p.shape[:2]))


@pytest.mark.parametrize("seed", range(4))
def test_no_policy_on_a_grid_has_a_lower_tail(seed):
    given = *problem(seed, 3, 2, 40), 0.9
    grid = np.array(list(product(np.linspace(0, 1, 31), repeat=3)))
    best = tails(np.stack([grid, 1 - grid], axis=-1), *given).min()
    cautious, greedy = tails(found(*given), *given)
    assert 0.98 * best < cautious <= best + 1e-9 < 0.97 * greedy


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 12), st.integers(2, 4), st.sampled_from([0.5, 0.8, 0.95]))
def test_it_solves_the_linear_program_of_rockafellar_and_uryasev(seed, states, actions, level):
    p, rewards, start, q = problem(seed, states, actions, draws := 60)
    flow = np.kron(np.eye(states), np.ones(actions)) - GAMMA * p.reshape(-1, states).T
    exact = linprog(  # over the occupancies, each draw's excess, and the quantile
        np.r_[np.zeros(states * actions), np.full(draws, 1 / (1 - level) / draws), 1],
        np.c_[-rewards.reshape(draws, -1), -np.eye(draws), -np.ones(draws)],
        -q.max(axis=2) @ start,
        np.c_[flow, np.zeros((states, draws + 1))],
        start,
    ).fun
    given = p, rewards, start, q, level
    assert tails(found(*given), *given)[0] == pytest.approx(exact, rel=1e-3)


def test_a_draw_on_the_edge_of_the_tail_counts_in_part():
    assert tail_mean(np.array([1.0, 5, 2, 3]), 0.625) == pytest.approx((5 + 3 / 2) / 1.5)
