"""Where a policy leads, with no discount: visits in an episode or, if episodes never end, long-run shares.

Both come from d = start + c P_policy' d, with c = 1 - 1 / HORIZON. That makes one solve serve every chain:
periodic ones, those with several closed classes, and those whose exits are too rare for floating point. It moves a
figure by about the episode's length, or the mixing time, over HORIZON.
"""

import copy

import numpy as np
from scipy import sparse

from irlx.arrays import Bools, Floats
from irlx.errors import InputError
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.kernels.layout import PREFER_FACTOR
from irlx.mdp.planner import Planner

HORIZON = 1e10  # steps
MOST_SWEEPS, FEWEST_SWEEPS = 20_000, 150
SWEEP_COST = 8  # one here, in those of `Factor.cost`


class Visits:
    """Call it with a policy (n,), for the figure of each state (S,). It is infinite in a trap that episodes enter."""

    def __init__(self, planner: Planner, start: Floats) -> None:
        dynamics, self.planner, self.start = planner.dynamics, planner.varied(1 - 1 / HORIZON), start
        self.planner.work.flags[PREFER_FACTOR] = 1
        factor = self.planner.work.factor
        self.sweeps = [
            factor.cost // SWEEP_COST if factor.order.size else MOST_SWEEPS
        ]  # shared with its copies
        graph = dynamics.graph()
        entered = reachable(graph, start)
        ends = dynamics.sum_by_state(dynamics.leaks) > 0
        self.episodic = bool(np.any(ends & entered))
        self.traps = _closed(graph, ends) & entered & self.episodic

    def under(self, dynamics: Dynamics, start: Floats) -> "Visits":
        """With other chances for the same transitions and starts."""
        if dynamics is self.planner.dynamics and start is self.start:
            return self
        other = copy.copy(self)
        other.planner, other.start = self.planner.varied(dynamics=dynamics), start
        other.planner.work.flags[PREFER_FACTOR] = 1
        return other

    def __call__(self, policy: Floats) -> Floats:
        """Sweeps are tried until they have once cost as much as the factors."""
        if self.sweeps[0] < FEWEST_SWEEPS or (visits := self._by_sweeps(policy)) is None:
            self.sweeps[0] = 0
            visits = np.maximum(self.planner.solve(policy, self.start, transposed=True), 0)
        return np.where(self.traps & (visits > 0), np.inf, visits) if self.episodic else visits / visits.sum()

    def _by_sweeps(self, policy: Floats) -> Floats | None:
        """Where factors would fill in, chains mix fast. Half steps damp cycles, and the tail is geometric."""
        dynamics = self.planner.dynamics
        leak, total, mass = dynamics.sum_by_state(policy * dynamics.leaks), 0 * self.start, self.start
        step = sparse.csr_array((dynamics.policy_matrix(policy) @ dynamics.continuing).T)
        for done in range(self.sweeps[0]):
            total = total + mass / 2
            before, mass = mass, (mass + step @ mass) / 2
            if done % 8:
                continue
            if mass.sum() < 1e-15 or np.abs(mass / mass.sum() - before / before.sum()).sum() < 1e-11:
                return total + mass / (mass @ leak / mass.sum() + 1 / HORIZON)
        if self.planner.work.factor.order.size:
            return None
        raise InputError(
            f"The agent's visits have not settled after {MOST_SWEEPS:,} steps, and this MDP is too tangled to "
            "solve for them directly."
        )


def reachable(graph: sparse.csr_array, start: Floats) -> Bools:
    """(S,) the states that the edges of `graph` (S, S) lead to from `start` (S,)."""
    graph.indices, graph.indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
    steps = sparse.csgraph.dijkstra(graph, indices=np.flatnonzero(start), unweighted=True, min_only=True)
    return np.isfinite(steps)


def _closed(graph: sparse.csr_array, ends: Bools) -> Bools:
    """(S,) the states of the classes that are never left."""
    n_classes, group = sparse.csgraph.connected_components(graph, connection="strong")
    origin, onto = (group[states] for states in graph.nonzero())
    return (np.bincount(np.r_[origin[origin != onto], group[ends]], minlength=n_classes) == 0)[group]
