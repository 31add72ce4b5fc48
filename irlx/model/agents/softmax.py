"""The paper's agent: it plans optimally, and plays softmax(eta * Q*)."""

from irlx.arrays import Floats
from irlx.mdp.planner import Planner
from irlx.model.agents.base import Agent, action_values


class Softmax(Agent):
    name = "softmax"

    def log_policy(self, planner: Planner, reward: Floats, noise: Floats, present_bias: Floats) -> Floats:
        return planner.dynamics.log_softmax(noise * action_values(planner, reward, present_bias))
