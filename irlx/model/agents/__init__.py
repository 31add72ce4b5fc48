"""Behaviours: how an agent turns a reward into a policy."""

from irlx.model.agents.base import Agent
from irlx.model.agents.soft_bellman import SoftBellman
from irlx.model.agents.softmax import Softmax
from irlx.settings import Registry

AGENTS: Registry[Agent] = Registry(
    "agent",
    {
        "softmax": "irlx.model.agents.softmax:Softmax",
        "soft_bellman": "irlx.model.agents.soft_bellman:SoftBellman",
        "epsilon_greedy": "irlx.model.agents.epsilon_greedy:EpsilonGreedy",
    },
    "irlx.agents",
)

__all__ = ["AGENTS", "Agent", "SoftBellman", "Softmax"]
