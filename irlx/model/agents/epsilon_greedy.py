"""An agent that picks any available action with probability epsilon, and otherwise a best one."""

import numpy as np

from irlx.arrays import Floats
from irlx.mdp.planner import Planner
from irlx.model.agents import Agent, action_values
from irlx.model.priors import Beta, Distribution
from irlx.model.priors.base import Shape


class EpsilonGreedy(Agent):
    """The prior on epsilon is Beta(a, b)."""

    name = "epsilon_greedy"
    noise_name = "epsilon"
    a: Shape = 1.0
    b: Shape = 1.0

    def noise_prior(self, eta_prior: Distribution) -> Distribution:
        return Beta(a=self.a, b=self.b)

    def log_policy(self, planner: Planner, reward: Floats, noise: Floats, present_bias: Floats) -> Floats:
        dynamics = planner.dynamics
        greedy = dynamics.normalise(planner.best_pairs(action_values(planner, reward, present_bias), reward))
        with np.errstate(divide="ignore"):
            return np.log((1 - noise) * greedy + noise * dynamics.normalise(np.ones(dynamics.n_pairs)))
