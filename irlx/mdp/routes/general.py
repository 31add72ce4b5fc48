"""Any network and any gamma: the usual planner, for one destination after another, with the other pairs barred."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.mdp.endings import toward
from irlx.mdp.kernels.layout import FACTOR_READY
from irlx.mdp.planner import Planner
from irlx.mdp.routes.layout import Routes, Solved

BARRED = -1e250


class General(Solved):
    safe: Ints  # (D, S) pairs
    greedy: Ints  # likewise
    table: Floats  # (D, S) values

    def __init__(
        self, routes: Routes, planner: Planner, reward: Floats, soft: bool, last: Solved | None
    ) -> None:
        """`planner` is the network's. `values` are NaN if they are infinite."""
        self.routes, self.planner, self.reward, self.soft = routes, planner.varied(), reward, soft
        if isinstance(last, General):
            self.safe, self.greedy, self.table = last.safe, last.greedy.copy(), last.table.copy()
        else:
            barred = (-2.0 * ~routes.usable(goal) for goal in range(len(routes.goals)))
            self.safe = np.array(list(map(partial(toward, routes.network), routes.steps, barred)))
            self.greedy, self.table = self.safe.copy(), 0.0 * self.safe
        self.planner.work = work = self.planner.work._replace(safe=self.planner.work.safe.copy())
        self.values = np.full(len(routes.wanted_state), np.nan)
        for goal in range(len(routes.goals)):
            work.safe[:], work.greedy[:] = self.safe[goal, : work.safe.size], self.greedy[goal]
            work.v[:], work.flags[FACTOR_READY] = self.table[goal], 0
            if np.isnan(self.planner.optimal_q(np.where(routes.usable(goal), reward, BARRED), soft)[0]):
                return
            self.table[goal], self.greedy[goal] = work.v, self.greedy[goal] if soft else work.greedy
        self.values = self.table[routes.wanted_goal, routes.wanted_state]

    def _policy(self, goal: int) -> Floats:
        network = self.routes.network
        if not self.soft:
            return np.bincount(self.greedy[goal], minlength=network.n_pairs) * 1.0
        q = self.reward + self.planner.gamma * (network.continuing @ self.table[goal])
        return np.exp(network.log_softmax(np.where(self.routes.usable(goal), q, BARRED)))

    def following(self, rewards: Floats) -> Floats:
        routes, plans = self.routes, map(self._policy, range(len(self.routes.goals)))
        found = (self.planner.policy_values(policy, rewards) for policy in plans)
        return np.hstack([values[:, routes.wanted_state[routes.wanted(g)]] for g, values in enumerate(found)])

    def flows(self, start: Floats) -> Floats:
        routes, flows = self.routes, np.zeros(len(self.reward))
        for goal in range(len(routes.goals)):
            at = routes.wanted(goal)
            mass = np.bincount(routes.wanted_state[at], start[at], routes.network.n_states).astype(float)
            flows += self.planner.occupancy(self._policy(goal), mass)
        return flows

    def each(self) -> Iterator[tuple[int, Floats]]:
        return enumerate(self.table)
