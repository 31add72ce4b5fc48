"""Behaviours: how an agent turns a reward into a policy."""

from abc import abstractmethod
from typing import ClassVar

from irlx.arrays import Floats
from irlx.mdp.planner import Planner
from irlx.model.priors import Distribution
from irlx.settings import Component, Registry


class Agent(Component):
    """A policy for each reward, with one parameter for how noisily the agent chooses."""

    noise_name: ClassVar[str] = "eta"

    def noise_prior(self, eta_prior: Distribution) -> Distribution:
        """The prior of the noise parameter."""
        return eta_prior

    @abstractmethod
    def log_policy(self, planner: Planner, reward: Floats, noise: Floats, present_bias: Floats) -> Floats:
        """Log-probabilities (..., n) from rewards (..., n); `noise` and `present_bias` are (..., 1)."""


def action_values(planner: Planner, reward: Floats, present_bias: Floats, soft: bool = False) -> Floats:
    """r + beta * gamma * E[V*]: the quasi-hyperbolic values of a naive agent, and Q* at beta = 1."""
    now = planner.paid(reward)
    return now + present_bias * (planner.optimal_q(reward, soft) - now)


class Softmax(Agent):
    """The paper's agent: it plans optimally, and plays softmax(eta * Q*)."""

    name = "softmax"

    def log_policy(self, planner: Planner, reward: Floats, noise: Floats, present_bias: Floats) -> Floats:
        return planner.dynamics.log_softmax(noise * action_values(planner, reward, present_bias))


class SoftBellman(Agent):
    """An agent that expects its own noise: V = logsumexp(eta * Q) / eta, and it plays softmax(eta * Q)."""

    name = "soft_bellman"

    def log_policy(self, planner: Planner, reward: Floats, noise: Floats, present_bias: Floats) -> Floats:
        return planner.dynamics.log_softmax(action_values(planner, noise * reward, present_bias, soft=True))


AGENTS: Registry[Agent] = Registry(
    "agent",
    "irlx.agents",
    softmax="irlx.model.agents:Softmax",
    soft_bellman="irlx.model.agents:SoftBellman",
    epsilon_greedy="irlx.model.agents.epsilon_greedy:EpsilonGreedy",
    learner="irlx.model.agents.learner:Learner",
)
