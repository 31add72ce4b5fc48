"""Planning and evaluation against closed forms, dense algebra and QuantEcon."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from quantecon.markov import DiscreteDP
from scipy.special import logsumexp

from irlx.errors import InputError
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.kernels import setup
from irlx.mdp.kernels.layout import PREFER_FACTOR
from irlx.mdp.planner import Planner
from irlx.model.agents import AGENTS
from irlx.model.problem import Model, Problem
from irlx.model.rewards import tabular
from scripts.bench.studies import World
from tests.oracles import simulated_problem

TWO_LOOPS = np.ones((1, 2, 1))


def planner_of(p, gamma):
    return Planner(Dynamics.from_dense(p), gamma)


def values(planner, reward):
    return planner.dynamics.max_by_state(planner.optimal_q(np.array(reward, float)))


def play(planner, reward, agent="softmax", noise=1.0, bias=1.0):
    return np.exp(AGENTS.build(agent).log_policy(planner, np.array(reward, float), noise, bias))


def random_dynamics(rng, n_states, n_actions, branching, leak):
    """With unavailable actions and, if `leak`, terminal states and transitions that end the episode."""
    available = rng.random((n_states, n_actions)) < 0.7
    available[:, 0] = True
    available[1:] &= rng.random((n_states - 1, 1)) >= 0.1 * leak
    state, action = (np.repeat(x, branching) for x in np.nonzero(available))
    n = len(state)
    return Dynamics.from_transitions(
        n_states, state, action, rng.integers(n_states, size=n), 1 - rng.random(n), rng.random(n) < 0.1 * leak
    )


@pytest.mark.parametrize(("q", "expected"), [((1000, 999), (0.731, 0.269)), ((-3, -1), (0.119, 0.881))])
def test_softmax_of_large_and_negative_values(q, expected):
    assert play(planner_of(TWO_LOOPS, 0), q) == pytest.approx(expected, abs=5e-4)


def test_planning_does_not_stop_early():
    assert values(planner_of([[[1.0]]], 0.99), [1]) == pytest.approx([100], rel=1e-12)


def test_flat_rewards_give_zero_values_and_a_uniform_policy():
    planner = planner_of(np.full((3, 2, 3), 1 / 3), 0.9)
    assert not values(planner, np.zeros(6)).any()
    assert (planner.greedy_policy(np.zeros(6)) == 0.5).all()


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_ties_are_relative_to_the_scale(scale):
    planner = planner_of(TWO_LOOPS, 0.95)
    assert list(planner.greedy_policy(scale * np.array([0.3, 0.1 + 0.2]))) == [0.5, 0.5]
    assert list(planner.greedy_policy(scale * np.array([0.3, 0.300001]))) == [0, 1]


def test_hard_against_soft_backup():
    planner = planner_of(TWO_LOOPS, 0.5)
    assert values(planner, [0, 0]) == 0
    assert logsumexp(planner.optimal_q(np.zeros(2), soft=True)) == pytest.approx(2 * np.log(2))


def test_reward_is_paid_on_acting():
    planner = planner_of([[[0, 1]], [[0, 1]]], 0.5)
    reward = tabular(planner.dynamics, 0.5, "state").reward(np.array([0.0, 1.0]))
    assert values(planner, reward) == pytest.approx([1, 2])


def test_an_unavailable_action_is_never_played():
    planner = planner_of([[[1, 0], [0, 0]], [[0, 1], [1, 0]]], 0.5)
    assert values(planner, [-1, 0, 0])[0] == pytest.approx(-2)
    assert list(planner.dynamics.action) == [0, 0, 1]
    assert play(planner, [-1, 0, 0])[0] == 1


@pytest.mark.parametrize("gamma", [1.1, -0.1, np.nan])
def test_gamma_outside_its_range_is_refused(gamma):
    with pytest.raises(InputError, match=r"\[0, 1\]"):
        planner_of(TWO_LOOPS, gamma)


def test_a_shift_of_every_reward_leaves_the_likelihood():
    problem, reward = simulated_problem("random_maze", 9)
    assert problem.log_likelihood(reward + 5, 2.0) == pytest.approx(problem.log_likelihood(reward, 2.0))


@pytest.mark.parametrize("flagged", [False, True])
def test_the_last_state_pays_once_with_state_rewards_and_nothing_with_pair_rewards(flagged):
    dynamics = Dynamics.from_transitions(2, [0], [0], [1], [1.0], [flagged])
    planner = Planner(dynamics, 0.5)
    assert values(planner, tabular(dynamics, 0.5, "state").reward(np.array([1.0, 4.0])))[0] == 3
    assert list(values(planner, tabular(dynamics, 0.5, "state_action").reward(np.array([1.0])))) == [1, 0]


def test_loss_of_a_mixed_policy():
    assert planner_of(TWO_LOOPS, 0.9).loss(np.array([0.75, 0.25]), np.array([1.0, 0.0])) == pytest.approx(2.5)


def test_present_bias_prefers_the_early_reward():
    # State 0 takes 1 now, or nothing now and 2 a step later.
    dynamics = Dynamics.from_transitions(3, [0, 0, 1], [0, 1, 0], [2, 1, 2], [1.0] * 3)
    planner, reward = Planner(dynamics, 0.9), [1, 0, 2, 0]
    assert play(planner, reward, bias=0.5)[0] == pytest.approx(1 / (1 + np.exp(0.5 * 0.9 * 2 - 1)))
    assert play(planner, reward, "epsilon_greedy", 0.2, 0.5)[:2] == pytest.approx([0.9, 0.1])
    assert play(planner, reward, "epsilon_greedy", 0.2, 1.0)[:2] == pytest.approx([0.1, 0.9])


@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 3, 7, 16, 37, 170]),
    st.integers(1, 5),
    st.sampled_from([1, 2, 5, 40]),
    st.booleans(),
    st.sampled_from([0, 0.5, 0.95, 0.9999]),
)
def test_planner_matches_quantecon_and_dense_algebra(seed, n_states, n_actions, branching, leak, gamma):
    rng = np.random.default_rng(seed)
    dynamics = random_dynamics(rng, n_states, n_actions, branching, leak)
    planner, p = Planner(dynamics, gamma), dynamics.continuing.toarray()
    close = {"rel": 1e-7, "abs": 1e-9 / (1 - gamma)}
    # QuantEcon gets one more state, in which ended episodes stay.
    padded = np.vstack([np.column_stack([p, abs(1 - p.sum(axis=1))]), np.eye(n_states + 1)[-1]])
    pairs = np.append(dynamics.state, n_states), np.append(dynamics.action + 1, 0)
    for reward in rng.normal(size=(3, dynamics.n_pairs)):  # later ones start warm
        peer = DiscreteDP(np.append(reward, 0), padded, gamma, *pairs).solve("policy_iteration")
        assert values(planner, reward) == pytest.approx(peer.v[:-1], **close)
        q = planner.optimal_q(reward, soft=True)
        soft = np.logaddexp.reduceat(q, dynamics.first_pair[:-1])
        assert q == pytest.approx(reward + gamma * p @ soft, rel=0, abs=1e-10 / (1 - gamma))
    policy, b = dynamics.normalise(rng.random(dynamics.n_pairs)), rng.normal(size=n_states)
    matrix = np.eye(n_states) - gamma * dynamics.policy_matrix(policy) @ p
    assert planner.solve(policy, b) == pytest.approx(np.linalg.solve(matrix, b), **close)
    assert planner.solve(policy, b, transposed=True) == pytest.approx(np.linalg.solve(matrix.T, b), **close)


@pytest.mark.parametrize("leak", [False, True])
def test_sweeps_alone_serve_when_the_factors_are_too_large(monkeypatch, leak):
    rng = np.random.default_rng(0)
    dynamics = random_dynamics(rng, 200, 3, 3, leak)
    reward = rng.normal(size=dynamics.n_pairs)
    expected = values(Planner(dynamics, 0.99), reward)
    monkeypatch.setattr(setup, "FILL_AT_LEAST", 0)
    monkeypatch.setattr(setup, "FILL_UP_TO", 0)
    planner = Planner(dynamics, 0.99)
    assert values(planner, reward) == pytest.approx(expected)
    assert not planner.work.flags[PREFER_FACTOR]


def test_a_large_maze_is_solved_with_nothing_dense():
    problem, reward = simulated_problem("random_maze", 20_000)
    planner = problem.planner
    q = planner.optimal_q(reward)
    assert q == pytest.approx(reward + 0.95 * problem.dynamics.continuing @ problem.dynamics.max_by_state(q))
    assert planner.process.dense.size == planner.work.inverse.size == 0
    assert planner.work.factor.rows.value.size < 40 * 20_000


def test_gamma_too_near_one_to_tell_actions_apart_is_refused():
    with pytest.raises(InputError, match=r"limit is 0\.999999"):
        planner_of(TWO_LOOPS, 1 - 1e-10)


def test_rewards_that_underflow_are_planned_for():
    problem, reward = simulated_problem("random_mdp", 16)
    assert np.abs(problem.planner.optimal_q(np.outer([1e-318, 1e-321, 1e-323], reward))).max() < 1e-300


@pytest.mark.parametrize("flagged", [False, True])
def test_present_bias_discounts_the_last_state_however_the_episode_ends(flagged):
    dynamics = Dynamics.from_transitions(3, [0, 0], [0, 1], [1, 2], [1.0, 1.0], [flagged] * 2)
    reward = tabular(dynamics, 0.9, "state").reward(np.array([0.0, 3, 0]))
    assert play(Planner(dynamics, 0.9), reward, bias=0.2)[0] == pytest.approx(
        1 / (1 + np.exp(-0.2 * 0.9 * 3))
    )


def test_present_bias_is_refused_where_a_state_reward_would_escape_it():
    dynamics = Dynamics.from_transitions(2, [0, 1], [0, 0], [1, 0], [1.0, 1.0], [True, False])
    with pytest.raises(InputError, match="terminal state"):
        Problem(Planner(dynamics, 0.9), tabular(dynamics, 0.9, "state"), np.ones(2), Model(present_bias=0.5))


@pytest.mark.parametrize("gamma", [0, 0.9999])
def test_a_ruinous_option_does_not_blur_the_choice_between_the_others(gamma):
    planner = Planner(Dynamics.from_dense(np.ones((1, 3, 1))), gamma)
    assert list(planner.greedy_policy(np.array([-1, -2, -1e12]))) == [1, 0, 0]


@pytest.mark.parametrize("terminal", [False, True])
def test_sweeps_from_the_last_plan_give_the_exact_values_at_any_scale(terminal):
    world = World.of(rng := np.random.default_rng(0), 300)
    steps = world.tables()["transitions"].query(f"state >= {5 * terminal}")
    planner = Planner(Dynamics.from_transitions(300, *steps.to_numpy().T), 0.95)
    assert planner.work.factor.cost > 100 and not planner.work.inverse.size
    dynamics, reward = planner.dynamics, rng.normal(size=planner.dynamics.n_pairs)
    for scale in (1, 1.01, 1e12, 1e-6, -1):
        q = planner.optimal_q(own := scale * reward)
        backed_up = own + 0.95 * dynamics.continuing @ np.maximum.reduceat(q, dynamics.first_pair[:-1])
        assert q == pytest.approx(backed_up, abs=1e-9 * abs(scale))
