"""A planner that takes rewards for a network's pairs, and gives Q for the listed copies of its states.

The copies hold no transitions, so it cannot solve for an arbitrary policy. Its plans are optimal ones.
"""

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.kernels.planning import softmax
from irlx.mdp.planner import Plan, Planner
from irlx.mdp.routes.general import BARRED, General
from irlx.mdp.routes.graph import Graph, network_pattern
from irlx.mdp.routes.layout import Routes, Solved
from irlx.mdp.routes.logit import Logit, OutOfRange, soft_factors
from irlx.mdp.routes.shortest import Shortest, hard_factors


class RoutePlanner(Planner):
    def __init__(self, routes: Routes, gamma: float) -> None:
        self.routes, self.dynamics = routes, routes.listed.dynamics
        self.whole = Planner(routes.network, gamma, network_pattern(routes.network))
        self.gamma, self.cost = gamma, len(routes.goals) * self.whole.cost
        self.loops = self.whole.loops & routes.useful if gamma == 1 else self.whole.loops
        factor, sure = self.whole.work.factor, np.all(routes.network.continuing.data == 1)
        self.graph = Graph(routes, factor) if gamma == 1 and sure and factor.order.size else None
        self.last: tuple[Floats, bool, Solved] | None = None
        self._generic: list[Floats] = []  # `any_plan`'s last rewards and answer. Copies share it

    @property
    def network(self) -> Dynamics:
        return self.routes.network

    def fresh(self, far: bool = False) -> Self:
        other = copy.copy(self)
        other.last = None
        return other

    def only(self, listed: Ints) -> Self:
        """For those listed states alone."""
        other, routes = self.fresh(), self.routes.only(listed)
        other.routes, other.dynamics = routes, routes.listed.dynamics
        other.graph, other._generic = copy.copy(self.graph), []
        other.cost = len(routes.goals) * self.whole.cost
        if other.graph:
            other.graph.aim(routes)
        return other

    def paid(self, reward: Floats) -> Floats:
        return reward.take(self.routes.pair, axis=-1)

    def solved(self, reward: Floats, soft: bool) -> Solved | None:
        """None if values are infinite."""
        if self.last and self.last[1] == soft and np.array_equal(self.last[0], reward):
            return self.last[2]
        reward = np.array(reward, float)
        if found := self._solve(reward, soft):
            self.last = reward, soft, found
        return found

    def _solve(self, reward: Floats, soft: bool) -> Solved | None:
        if self.graph and not soft:
            factors = hard_factors(self.graph, reward)
            return Shortest(self.graph, reward, factors) if factors else None
        if self.graph:
            with suppress(OutOfRange):
                return Logit.of(self.graph, reward)
        found = General(self.routes, self.whole, reward, soft, self.last[2] if self.last else None)
        return None if np.isnan(found.values[0]) else found

    def optimal_q(self, reward: Floats, soft: bool = False) -> Floats:
        q = self.paid(rows := np.reshape(reward, (-1, self.network.n_pairs)))
        for row, own in zip(q, rows, strict=True):
            found = self.solved(own, soft)
            row += self.gamma * (self.routes.onward @ found.values) if found else np.nan
        return q.reshape(*np.shape(reward)[:-1], -1)

    def is_finite(self, reward: Floats, soft: bool) -> bool:
        if self.graph and not soft:
            return hard_factors(self.graph, reward) is not None
        if self.graph and reward[self.graph.pair].max() <= 0:
            return soft_factors(self.graph, reward[self.graph.pair]) is not None
        return self.solved(reward, soft) is not None

    def plan_for(self, reward: Floats, q: Floats, soft: bool) -> Plan:
        return self.solved(reward, soft)

    @property
    def any_plan(self) -> Plan:
        return None

    def plan_like(self, policy: Floats) -> Plan:
        return self.any_plan

    def ahead(self, plan: Plan, rewards: Floats) -> Floats:
        if plan is not None:
            return self.gamma * np.array([self.routes.onward @ values for values in plan.following(rewards)])
        if not (self._generic and np.array_equal(self._generic[0], rewards)):
            menu = np.log(np.diff(self.network.first_pair))[self.network.state]
            plan = self.fresh().solved(-menu * np.random.default_rng(0).uniform(1, 1.3, len(menu)), True)
            self._generic[:] = rewards.copy(), self.ahead(plan, rewards)
        return self._generic[1]

    def whole_paths(self, counts: Floats) -> bool:
        routes = self.routes
        surplus = counts @ routes.onward
        surplus[routes.own] -= self.dynamics.sum_by_state(counts)
        return bool(np.all((surplus <= 0) | (routes.wanted_state == routes.goals[routes.wanted_goal])))

    def flows(self, reward: Floats, soft: bool, start: Floats) -> Floats:
        """Discounted visits to the network's pairs under the optimal plans, from the listed states' `start`."""
        found, routes = self.solved(reward, soft), self.routes
        assert found
        return found.flows(np.bincount(routes.own, start, len(routes.wanted_state)).astype(float))

    def policies(
        self, reward: Floats, soft: bool, present_bias: float
    ) -> Iterator[tuple[int, Floats, Floats]]:
        """Each destination, with its values (S,) and the policy softmax(r + beta gamma P V) on the network."""
        found, network = self.solved(reward, soft), self.network
        assert found
        scratch = np.empty((2, network.n_states))
        for goal, values in found.each():
            q = reward + present_bias * self.gamma * (network.continuing @ values)
            usable, policy = self.routes.usable(goal), np.empty(len(q))
            softmax(self.whole.process, np.where(usable, q, BARRED), policy, *scratch)
            yield goal, values, policy * usable
