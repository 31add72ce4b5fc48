"""Exact values of a discounted MDP. Reward is paid on acting: Q = r + gamma P V."""

import copy
from typing import Self

import numpy as np

from irlx.arrays import Bools, Floats
from irlx.errors import InputError
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.kernels.layout import FACTOR_READY
from irlx.mdp.kernels.linear import solve
from irlx.mdp.kernels.planning import plan_each
from irlx.mdp.kernels.setup import as_process, factor_pattern, new_workspace

LARGEST_GAMMA = 0.999999


def check_gamma(gamma: float) -> float:
    if not 0 <= gamma < 1:
        raise InputError(f"gamma={gamma}: it must lie in [0, 1), since values need not be finite at 1.")
    if gamma > LARGEST_GAMMA:
        reason = "Beyond it, rounding hides which action is best."
        raise InputError(f"gamma={gamma}: the limit is {LARGEST_GAMMA}. {reason}")
    return float(gamma)


class Planner:
    """Plans for any reward on fixed dynamics.

    It starts from its last answer, so the last digits depend on earlier calls. Take a `fresh` one for each
    thread, and for each result that must not depend on what ran before.
    """

    def __init__(self, dynamics: Dynamics, gamma: float) -> None:
        self.dynamics = dynamics
        self.gamma = check_gamma(gamma)
        self.process = as_process(dynamics, self.gamma)
        self.work = new_workspace(dynamics, factor_pattern(dynamics))

    def fresh(self) -> Self:
        """A planner for the same MDP with no memory."""
        other = copy.copy(self)
        other.work = new_workspace(self.dynamics, self.work.factor)
        return other

    def optimal_q(self, reward: Floats, soft: bool = False) -> Floats:
        """Q* (..., n) of rewards (..., n), with V = max Q or, if `soft`, V = logsumexp Q."""
        rewards = np.array(reward, dtype=float, order="C").reshape(-1, self.dynamics.n_pairs)
        if not np.isfinite(rewards).all():
            raise InputError("Rewards must be finite.")
        q = np.empty_like(rewards)
        plan_each(self.process, self.work, rewards, soft, q)
        return q.reshape(np.shape(reward))

    def best_pairs(self, q: Floats, reward: Floats) -> Bools:
        """Which pairs (..., n) tie for the largest `q` in their state, up to rounding.

        Only the best pairs' rewards reach the values, so a ruinous option elsewhere blurs nothing.
        """
        dynamics, gamma = self.dynamics, self.gamma
        top = dynamics.max_by_state(q)[..., dynamics.state]
        own = dynamics.max_by_state(np.abs(reward) * (q == top))
        ahead = gamma * (1e-9 + 1e-11 / (1 - gamma)) * own.max(axis=-1, keepdims=True)
        return q >= top - (1e-9 * own + ahead)[..., dynamics.state]

    def greedy_policy(self, reward: Floats) -> Floats:
        """The optimal policy (..., n), with tied actions sharing their probability equally."""
        return self.dynamics.normalise(self.best_pairs(self.optimal_q(reward), reward))

    def solve(self, policy: Floats, b: Floats, transposed: bool = False) -> Floats:
        """x (..., S) with (I - gamma P_policy) x = b, or with that matrix transposed."""
        self.work.policy[:] = policy
        self.work.flags[FACTOR_READY] = 0
        sides = np.array(b, dtype=float, order="C").reshape(-1, self.dynamics.n_states)
        x = np.empty_like(sides)
        for side, answer in zip(sides, x, strict=True):
            solve(self.process, self.work, side, answer, transposed)
        return x.reshape(np.shape(b))

    def policy_values(self, policy: Floats, reward: Floats) -> Floats:
        """V^policy (..., S) of rewards (..., n)."""
        return self.solve(policy, self.dynamics.sum_by_state(policy * reward))

    def occupancy(self, policy: Floats, start: Floats) -> Floats:
        """Expected discounted visits (n,) to each pair from the start distribution (S,)."""
        return self.solve(policy, start, transposed=True)[self.dynamics.state] * policy

    def loss(self, policy: Floats, reward: Floats) -> float:
        """The L1 value loss sum_s V*(s) - V^policy(s).

        It is the policy's value under the regret V* - Q*, which spares us a difference of large numbers.
        """
        q = self.optimal_q(reward)
        regret = self.dynamics.max_by_state(q)[self.dynamics.state] - q
        return float(self.policy_values(policy, regret).sum())
