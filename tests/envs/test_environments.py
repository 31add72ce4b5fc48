"""Random MDPs, mazes and demonstrations."""

import json

import numpy as np
import pytest
from scipy import stats
from scipy.sparse.csgraph import connected_components

from irlx.envs import ENVIRONMENTS
from irlx.envs.scenario import Scenario
from irlx.model.demonstrator import Demonstrator
from irlx.model.problem import Model
from tests.oracles import episodic_problem


def build(name, n_states, seed=0):
    return ENVIRONMENTS.build(name, {"n_states": n_states}).build(np.random.default_rng(seed))


@pytest.mark.parametrize("name", ["random_mdp", "random_maze"])
@pytest.mark.parametrize("n_states", [1, 2, 5, 16, 49])
def test_worlds_have_the_stated_size_and_communicate(name, n_states):
    for seed in range(5):
        dynamics = build(name, n_states, seed).dynamics
        assert (dynamics.n_states, dynamics.n_pairs) == (n_states, 4 * n_states)
        assert dynamics.continuing.sum(axis=1) == pytest.approx(1)
        graph = dynamics.continuing.toarray().reshape(n_states, 4, n_states).sum(axis=1)
        assert connected_components(graph, connection="strong")[0] == 1


def test_each_pair_reaches_its_own_quarter_of_the_states():
    support = build("random_mdp", 32).dynamics.continuing.toarray() > 0
    assert (support.sum(axis=1) == 8).all()
    assert len(np.unique(support, axis=0)) == 128


def test_maze_moves_slip_and_walls_block():
    world = build("random_maze", 25)
    where = {tuple(cell): state for state, cell in enumerate(world.grid.squares)}
    expected = np.zeros((25, 4, 25))
    for cell, state in where.items():
        for action, actual in np.ndindex(4, 4):
            reached = where.get(tuple(cell + world.grid.moves[actual]), state)
            expected[state, action, reached] += 0.7 if action == actual else 0.1
    assert world.dynamics.continuing.toarray() == pytest.approx(expected.reshape(100, 25))


def test_demonstrations_follow_the_policy_and_restart_after_an_episode():
    dynamics, rng = episodic_problem("state", Model()).dynamics, np.random.default_rng(0)
    policy = dynamics.normalise(1 + rng.random(dynamics.n_pairs))
    pairs, episodes = Demonstrator(length=20_000).demonstrate(dynamics, np.eye(4)[1], policy, rng)
    states, same = dynamics.state[pairs], np.diff(episodes) == 0
    assert (states[1:][~same] == 1).all()
    assert 3 not in states
    seen = np.zeros((dynamics.n_pairs, 4))
    np.add.at(seen, (pairs[:-1], np.where(same, states[1:], 3)), 1)
    visits = dynamics.sum_by_state(seen.sum(axis=1))[dynamics.state, None]

    def p_value(policy):
        expected = visits * policy[:, None] * dynamics.continuing.toarray()
        assert not seen[expected == 0].any()
        return stats.chisquare(seen[expected > 0], expected[expected > 0], ddof=2).pvalue

    assert p_value(policy) > 0.01
    assert p_value(dynamics.normalise(np.ones(dynamics.n_pairs))) < 1e-6


def test_per_state_gives_each_live_state_that_many_decisions():
    dynamics = episodic_problem("state", Model()).dynamics
    policy = dynamics.normalise(np.arange(dynamics.n_pairs))
    counts = Demonstrator(per_state=3000).counts(dynamics, np.ones(4) / 4, policy, np.random.default_rng(0))
    assert list(dynamics.sum_by_state(counts)) == [3000, 3000, 3000, 0]
    assert counts[:-1] / 3000 == pytest.approx(policy[:-1], abs=0.03)


def test_gridworld():
    world = ENVIRONMENTS.build("gridworld", {"side": 6, "block": 2}).build(np.random.default_rng(0))
    p, features = world.dynamics.continuing.toarray().reshape(36, 4, 36), world.features.toarray()
    assert p[7, 1, [1, 8, 13, 6]] == pytest.approx([0.075, 0.775, 0.075, 0.075])
    assert p[0, 0, [0, 1, 6]] == pytest.approx([0.85, 0.075, 0.075])
    assert np.flatnonzero(features[:, 5]).tolist() == [16, 17, 22, 23] and (features.sum(axis=1) == 1).all()
    weights = world.reward[::4] @ features / 4
    assert np.allclose(features @ weights, world.reward[::4]) and weights.sum() == pytest.approx(1)
    assert 2 <= np.count_nonzero(weights) <= 4


def test_objectworld():
    env, objects = ENVIRONMENTS.build("objectworld", {"side": 6}), np.full((2, 6, 6), -1)
    objects[:, 0, 0], objects[:, 1, 3] = (0, 1), (1, 1)
    world = env.around(objects)
    assert world.reward[::5].reshape(6, 6)[:4, :4].tolist() == [[-1, -1, 1, 0]] * 3 + [[0] * 4]
    near = dict(zip(env.feature_names(), world.features.toarray().T, strict=True))
    assert np.flatnonzero(near["outer 1 within 2"]).tolist() == [0, 1, 6, 7]
    assert np.flatnonzero(near["inner 2 within 1"]).tolist() == [0, 9] and not near["inner 1 within 5"].any()
    p = world.dynamics.continuing.toarray().reshape(36, 5, 36)
    assert p[7, 4, [7, 1, 8, 13, 6]] == pytest.approx([0.7, *[0.075] * 4])


def test_several_episodes_by_the_optimal_agent():
    demo = {"eta": float("inf"), "length": 4, "episodes": 30}
    scenario = Scenario.from_config({"env": "random_maze", "reward": "state", "gamma": 0.9, "demo": demo})
    truth = scenario.realise(0)
    pairs, episodes = truth.demonstration()
    assert episodes.tolist() == np.repeat(np.arange(30), 4).tolist() and len(set(pairs[::4])) > 10
    assert truth.loss(truth.policy) < 1e-9 and truth.policy[pairs].all()
    assert Scenario.from_config(json.loads(json.dumps(scenario.config(), allow_nan=False))) == scenario
