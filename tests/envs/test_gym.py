"""Gymnasium's tables, read as its environments behave."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import irlx
from irlx.envs.gym import Gym, gym_world
from irlx.mdp.planner import Planner
from tests.helpers import irlx_command

gymnasium = pytest.importorskip("gymnasium")
TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi"))


def values(world, gamma):
    return world.dynamics.max_by_state(Planner(world.dynamics, gamma).optimal_q(world.reward))


def test_repeated_next_states_are_summed_and_their_rewards_weighted():
    one = np.int64(1)
    outcomes = [(0.25, one, 8.0, False), (0.5, one, -2, False), (0.25, 0, 0, False), (0.0, 0, 99, True)]
    env = SimpleNamespace(P={0: {0: outcomes}, 1: {0: [(1.0, 0, 3, False)]}}, initial_state_distrib=[0, 1])
    world = gym_world(SimpleNamespace(unwrapped=env))
    assert world.dynamics.continuing.toarray().tolist() == [[0.25, 0.75], [1, 0]]
    assert (list(world.reward), list(world.start), world.dynamics.can_end) == ([1, 3], [0, 1], False)


def test_cliff_walking_ends_on_the_terminated_transition():
    world = Gym(id="CliffWalking-v1").world()
    assert values(world, 0.9)[36] == pytest.approx(-7.458, abs=5e-4)
    assert world.start[36] == 1


@pytest.mark.parametrize("name", ["FrozenLake8x8-v1", "CliffWalkingSlippery-v1", TAXI])
def test_values_match_value_iteration_on_the_raw_table(name):
    table = gymnasium.make(name).unwrapped.P
    rows = np.array([(s, a, *outcome) for s in table for a in table[s] for outcome in table[s][a]], float)
    state, action, onto = rows[:, [0, 1, 3]].T.astype(int)
    v = np.zeros(len(table))
    for _ in range(300):
        q = np.zeros((len(table), len(table[0])))
        np.add.at(q, (state, action), rows[:, 2] * (rows[:, 4] + 0.9 * v[onto] * (1 - rows[:, 5])))
        v = q.max(axis=1)
    np.testing.assert_allclose(values(Gym(id=name).world(), 0.9), v, atol=1e-8)


def test_taxi_keeps_masked_actions_and_its_own_starts():
    world = Gym(id=TAXI).world()
    assert (world.dynamics.n_pairs, np.count_nonzero(world.start)) == (3000, 300)


@pytest.mark.parametrize("env", [Gym(is_slippery=False), Gym(id="CliffWalking-v1")])
def test_the_maps_arrows_point_where_the_actions_lead(env):
    world = env.world()
    pairs = np.flatnonzero(world.dynamics.state == 9 + 4 * (world.dynamics.n_states > 16))
    onto = (world.dynamics.continuing + world.dynamics.ending)[pairs].argmax(axis=1)
    steps = world.grid.squares[onto] - world.grid.squares[world.dynamics.state[pairs]]
    assert steps.tolist() == world.grid.moves.tolist()


def test_frozen_lakes_holes_and_goal_are_terminal():
    assert list(np.flatnonzero(irlx.from_gym("FrozenLake-v1").dynamics.terminal)) == [5, 7, 11, 12, 15]


def test_a_sweep_scores_methods_on_the_environments_own_reward(workers):
    irlx_command("run env=gym env.is_slippery=false demo.eta=0 method=demonstrator seeds=1 --jobs 1 --out r")
    row, world = pd.read_parquet("r/results.parquet").iloc[0], Gym(is_slippery=False).world()
    uniform = Planner(world.dynamics, 0.95).policy_values(world.dynamics.normalise(np.ones(49)), world.reward)
    assert (row["env"], row["n_states"]) == ("gym", 16)
    assert row["loss"] == pytest.approx(np.sum(values(world, 0.95) - uniform))


def test_a_fickle_passenger_is_refused():
    with pytest.raises(irlx.InputError, match="fickle_passenger"):
        irlx.from_gym(gymnasium.make(TAXI, fickle_passenger=True))
    ran = irlx_command(f"simulate env=gym env.id={TAXI} env.fickle_passenger=true --out x", expect=2)
    assert "fickle_passenger" in ran.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--gym FrozenLak-v1", "FrozenLake"),
        ("--gym Blackjack-v1", "no table of transitions"),
        ("--gym FrozenLake-v1 env.is_rainy=true", "is_rainy"),
        ("--gym FrozenLake-v1 env.is_slipery=true", "Did you mean 'is_slippery'"),
        ("--gym FrozenLake-v1 --terminal 3", "--terminal goes with a transitions table"),
    ],
)
def test_wrong_environments_are_refused(arguments, message):
    assert message in irlx_command(f"fit method=lp {arguments} --demos d.csv --out x", expect=2).err


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(irlx.InputError, match=r"\[gymnasium\]"):
        irlx.from_gym("FrozenLake-v1")
