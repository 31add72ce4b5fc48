"""Random MDPs: each pair leads to its own random quarter of the states, with uniform weights."""

import numpy as np
from pydantic import Field
from scipy.sparse.csgraph import connected_components

from irlx.envs import Environment, World
from irlx.mdp.dynamics import Dynamics, Size

N_ACTIONS = 4


class RandomMDP(Environment):
    name = "random_mdp"
    n_states: int = Field(16, ge=1, le=2048)

    def size(self) -> Size:
        n = self.n_states
        return Size(n, N_ACTIONS * n, N_ACTIONS * n * max(1, n // 4))

    def build(self, rng: np.random.Generator) -> World:
        n, n_pairs, n_transitions = self.size()
        branching = n_transitions // n_pairs
        state, action = np.divmod(np.repeat(np.arange(n_pairs), branching), N_ACTIONS)
        while True:
            next_state = rng.permuted(np.tile(np.arange(n), (n_pairs, 1)), axis=1)[:, :branching].ravel()
            dynamics = Dynamics.from_transitions(n, state, action, next_state, 1 - rng.random(n_transitions))
            if connected_components(dynamics.graph(), connection="strong", return_labels=False) == 1:
                return World(dynamics, np.full(n, 1 / n))

    def rewired(self, world: World, rng: np.random.Generator) -> Dynamics:
        return self.build(rng).dynamics
