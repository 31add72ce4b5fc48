"""An agent that expects its own noise: V = logsumexp(eta * Q) / eta, and it plays softmax(eta * Q)."""

from irlx.arrays import Floats
from irlx.mdp.planner import Planner
from irlx.model.agents.base import Agent, action_values


class SoftBellman(Agent):
    name = "soft_bellman"

    def log_policy(self, planner: Planner, reward: Floats, noise: Floats, present_bias: Floats) -> Floats:
        return planner.dynamics.log_softmax(action_values(planner, noise * reward, present_bias, soft=True))
