"""Exact values of an MDP. Reward is paid on acting: Q = r + gamma P V.

At gamma 1 every state must be able to end, and the optimum is over the policies that do. It is infinite if a loop
pays or, under the soft backup, costs too little.
"""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from irlx.arrays import Bools, Floats, Ints
from irlx.errors import InputError
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.endings import NEVER, loop_pairs, steps_to_end, toward
from irlx.mdp.kernels.layout import FACTOR_READY, Factor
from irlx.mdp.kernels.linear import solve
from irlx.mdp.kernels.planning import plan_each
from irlx.mdp.kernels.setup import as_process, factor_pattern, new_workspace

LARGEST_GAMMA = 0.999999  # short of 1
TIED = 1e-9  # of a difference of Q, relative to the rewards behind it
Plan = Any  # what an agent expects to do, in the form that its planner gives: here, a policy (n,)


def check_gamma(gamma: float) -> float:
    if not 0 <= gamma <= 1:
        raise InputError(f"gamma={gamma}: it must lie in [0, 1].")
    if LARGEST_GAMMA < gamma < 1:
        reason = "Beyond it, rounding hides which action is best."
        raise InputError(f"gamma={gamma}: short of 1, the limit is {LARGEST_GAMMA}. {reason}")
    return float(gamma)


class Planner:
    """Plans for any reward on fixed dynamics.

    It starts from its last answer, so the last digits depend on earlier calls. Take a `fresh` one for each
    thread, and for each result that must not depend on what ran before.
    """

    near = (
        True  # whether one reward is like the last. Only then is an inverse kept, at O(S^2) a changed action
    )

    def __init__(self, dynamics: Dynamics, gamma: float, pattern: Factor | None = None) -> None:
        self.dynamics, self.gamma = dynamics, check_gamma(gamma)
        self.cost = dynamics.size.transitions  # of a plan, roughly
        self.process = as_process(dynamics, self.gamma)
        self.work = new_workspace(dynamics, pattern or factor_pattern(dynamics), np.empty(0, int))
        # The pairs that can make values infinite.
        self.loops = loop_pairs(dynamics) if gamma == 1 else np.zeros(0, bool)
        if self.loops.any():
            self.work = new_workspace(dynamics, self.work.factor, self._quickest())

    @property
    def network(self) -> Dynamics:
        """The MDP whose pairs a reward is given for."""
        return self.dynamics

    def _quickest(self) -> Ints:
        """(S,) the pairs of the policy that ends soonest."""
        if not self.work.factor.order.size:
            raise InputError(
                "gamma=1: this MDP has loops, and is too tangled to factorise. Use a gamma below 1."
            )
        hurried = self.varied(LARGEST_GAMMA)
        hurried.work.greedy[:] = toward(self.dynamics, steps_to_end(self.dynamics), self.dynamics.leaks)
        hurried.optimal_q(np.full(self.dynamics.n_pairs, -1.0))
        return hurried.work.greedy

    def fresh(self, far: bool = False) -> Self:
        """A planner for the same MDP with no memory. `far` says that its rewards, and its copies', are not `near`."""
        other = copy.copy(self)
        other.near = self.near and not far
        other.work = new_workspace(self.dynamics, self.work.factor, self.work.safe, other.near)
        return other

    def varied(self, gamma: float | None = None, dynamics: Dynamics | None = None) -> Self:
        """A fresh one for a brief use, with another gamma below 1 or other chances for the same transitions."""
        other = copy.copy(self)
        other.dynamics = dynamics or self.dynamics
        other.gamma = self.gamma if gamma is None else gamma
        other.process = as_process(other.dynamics, other.gamma)
        other.work = new_workspace(self.dynamics, self.work.factor, self.work.safe, invert=False)
        other.work.greedy[:], other.work.v[:] = self.work.greedy, self.work.v
        return other

    def discounting(self, gammas: Floats) -> Self:
        """Likewise with a gamma (n,) for each pair. One below the largest is a chance that all ends."""
        top, dynamics = float(gammas.max()), self.dynamics
        if gammas.min() == top:
            return self.varied(top)
        kept, going = sparse.diags_array(gammas / top), dynamics.continuing
        ending = sparse.csr_array(dynamics.ending + going - kept @ going)
        other = self.varied(top, replace(dynamics, continuing=sparse.csr_array(kept @ going), ending=ending))
        other.dynamics = dynamics
        return other

    def after(self, other: Self) -> Self:
        """To be `varied` from the last answer of `other`."""
        primed = copy.copy(self)
        primed.work = other.work
        return primed

    def paid(self, reward: Floats) -> Floats:
        """(..., n) the reward of each pair of `dynamics`, from those of `network`."""
        return reward

    def optimal_q(self, reward: Floats, soft: bool = False) -> Floats:
        """Q* (..., n) of rewards (..., n), with V = max Q or, if `soft`, V = logsumexp Q; NaN if infinite."""
        rewards = np.array(reward, dtype=float, order="C").reshape(-1, self.dynamics.n_pairs)
        if not np.isfinite(rewards).all():
            raise InputError("Rewards must be finite.")
        q = np.empty_like(rewards) if self.gamma else rewards
        if self.gamma:
            plan_each(self.process, self.work, rewards, soft, q)
        return q.reshape(np.shape(reward))

    def is_finite(self, reward: Floats, soft: bool) -> bool:
        return not np.isnan(self.optimal_q(reward, soft)[0])

    def best_pairs(self, q: Floats, reward: Floats) -> Bools:
        """Which pairs (..., n) tie for the largest `q` in their state, up to rounding.

        Only the best pairs' rewards reach the values, so a ruinous option elsewhere blurs nothing.
        """
        dynamics, gamma = self.dynamics, self.gamma
        top = dynamics.max_by_state(q)[..., dynamics.state]
        own = dynamics.max_by_state(np.abs(self.paid(reward)) * (q == top))
        if gamma < 1:
            ahead = gamma * (TIED + 1e-11 / (1 - gamma)) * own.max(axis=-1, keepdims=True)
        else:
            ahead = TIED * (own.max(axis=-1, keepdims=True) + np.abs(top).max(axis=-1, keepdims=True))
        return q >= top - (TIED * own + ahead)[..., dynamics.state]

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

    def plan_for(self, reward: Floats, q: Floats, soft: bool) -> Plan:
        """That of `reward`, whose optimal Q is `q`."""
        if soft:
            return np.exp(self.dynamics.log_softmax(q))
        if self.gamma == 1:  # rounding may favour a loop that only ties with the way out
            return self.dynamics.normalise(self.best_pairs(q, reward))
        return self.dynamics.greedy(q)

    @cached_property
    def any_plan(self) -> Plan:
        """An arbitrary one, with every action possible. Where it could loop for long, steps have a cost."""
        mass = np.random.default_rng(0).uniform(0.2, 1, self.dynamics.n_pairs)
        if not self.loops.any():
            return self.dynamics.normalise(mass)
        cost = (1 + mass) * np.log(1 + np.diff(self.dynamics.first_pair))[self.dynamics.state]
        return self.plan_for(-cost, self.fresh().optimal_q(-cost, True), True)

    def plan_like(self, policy: Floats) -> Plan:
        """`policy`, except where it would never end and so have no value."""
        if not self.loops.any():
            return policy
        stuck = steps_to_end(self.dynamics, policy) == NEVER
        return np.where(stuck[self.dynamics.state], self.any_plan, policy)

    def ahead(self, plan: Plan, rewards: Floats) -> Floats:
        """(m, n) gamma P V for each of `rewards` (m, n), when `plan` is followed."""
        return self.gamma * (self.dynamics.continuing @ self.policy_values(plan, rewards).T).T

    def whole_paths(self, counts: Floats) -> bool:
        """Whether no state is left less often than the decisions `counts` (n,) lead to it."""
        arrived, left = counts @ self.dynamics.continuing, self.dynamics.sum_by_state(counts)
        return bool(np.all((arrived <= left) | self.dynamics.terminal))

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
