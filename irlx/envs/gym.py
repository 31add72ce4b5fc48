"""Gymnasium's tabular environments, such as FrozenLake, CliffWalking and Taxi."""

import warnings
from typing import Any

import numpy as np

from irlx.data.grid import Grid
from irlx.envs import Environment, World
from irlx.errors import InputError
from irlx.mdp.dynamics import Dynamics, Size, check_size

MOVES = {
    "FrozenLakeEnv": [(0, -1), (1, 0), (0, 1), (-1, 0)],
    "CliffWalkingEnv": [(-1, 0), (0, 1), (1, 0), (0, -1)],
}


class Gym(Environment):
    """Options left unset keep Gymnasium's defaults."""

    name = "gym"
    id: str = "FrozenLake-v1"
    map_name: str | None = None
    is_slippery: bool | None = None
    is_rainy: bool | None = None
    fickle_passenger: bool | None = None

    def size(self) -> Size:
        return self.world().dynamics.size

    def build(self, rng: np.random.Generator) -> World:
        return self.world()

    def world(self) -> World:
        try:
            import gymnasium
        except ImportError:
            advice = 'In the irlx folder: pip install ".[gymnasium]"'
            raise InputError(f"Gymnasium is not installed. {advice}") from None
        options = self.model_dump(exclude={"id"}, exclude_none=True)
        try:
            # The error repeats this warning.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                env = gymnasium.make(self.id, **options)
        except (gymnasium.error.Error, ImportError, KeyError, TypeError, ValueError) as error:
            given = "".join(f" env.{key}={value}" for key, value in options.items())
            reason = str(error).partition(" was raised from")[0]
            raise InputError(f"Gymnasium cannot make {self.id}{given}: {reason}") from None
        return gym_world(env)


def gym_world(env: Any) -> World:
    """Read `env.unwrapped.P`, where P[s][a] lists (probability, next state, reward, terminated).

    The pair's reward is the expected one. A state that only loops, ending the episode unpaid, is terminal:
    that is how FrozenLake writes its holes and its goal.
    """
    env = env.unwrapped
    kind = type(env).__name__
    if not hasattr(env, "P") or not hasattr(env, "initial_state_distrib"):
        raise InputError(f"{kind} has no table of transitions. FrozenLake, CliffWalking and Taxi do.")
    if getattr(env, "fickle_passenger", False):
        raise InputError("fickle_passenger=True changes destinations outside Taxi's table of transitions.")
    listed = [(s, a, *outcome) for s in range(len(env.P)) for a in env.P[s] for outcome in env.P[s][a]]
    rows = np.array(listed, dtype=float)
    rows = rows[rows[:, 2] > 0]
    state, _, _, onto, pay, ends = rows.T
    acts = np.bincount(state.astype(int), (onto != state) | (pay != 0) | (ends == 0)) > 0
    state, action, p, onto, pay, ends = rows[acts[state.astype(int)]].T
    dynamics = Dynamics.from_transitions(len(env.P), state, action, onto, p, ends)
    check_size(dynamics.size)
    pair = np.unique(np.column_stack([state, action]), axis=0, return_inverse=True)[1].ravel()
    reward = np.zeros(dynamics.n_pairs)
    reward[dynamics.real] = np.bincount(pair, p * pay) / np.bincount(pair, p)
    grid = None
    if kind in MOVES:
        width = env.ncol if kind == "FrozenLakeEnv" else env.shape[1]
        grid = Grid(np.column_stack(np.divmod(np.arange(len(env.P)), width)), np.array(MOVES[kind]))
    return World(dynamics, np.asarray(env.initial_state_distrib, dtype=float), reward, grid)
