import numpy as np

from irlx.envs import Environment, World
from irlx.mdp.dynamics import Dynamics, Size


class Ring(Environment):
    name = "ring"
    n_states: int = 5

    def size(self):
        return Size(self.n_states, 2 * self.n_states, 2 * self.n_states)

    def build(self, rng):
        n = self.n_states
        state, action = np.divmod(np.arange(2 * n), 2)
        dynamics = Dynamics.from_transitions(n, state, action, (state + 2 * action - 1) % n, np.ones(2 * n))
        return World(dynamics, np.full(n, 1 / n))
