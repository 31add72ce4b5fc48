"""A network with its destinations, and the few states of each that trips visited."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from functools import cached_property

import numpy as np
from scipy import sparse

from irlx.arrays import Bools, Floats, Ints
from irlx.mdp.copies import Copy
from irlx.mdp.dynamics import EXIT, Dynamics
from irlx.mdp.endings import NEVER, steps_after


def ranges(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """The numbers of each range in turn, and the range that each is from."""
    owner = np.repeat(np.arange(len(starts)), ends - starts)
    return np.arange(len(owner)) + (ends - np.cumsum(ends - starts))[owner], owner


def _with_stops(dynamics: Dynamics) -> Copy:
    """Any state may be where a trip ends, so each has an EXIT pair, before its others."""
    real, n_states = np.flatnonzero(dynamics.real), dynamics.n_states
    state = np.r_[:n_states, dynamics.state[real]]
    order = np.argsort(state, kind="stable")
    steps = sparse.vstack([sparse.csr_array((n_states, n_states)), dynamics.continuing[real]], format="csr")
    action = np.r_[np.full(n_states, EXIT), dynamics.action[real]]
    network = Dynamics(state[order], action[order], steps[order], sparse.csr_array(steps.shape))
    return Copy(network, np.arange(n_states), np.r_[dynamics.first_pair[:-1], real][order])


class Routes:
    """The `listed` states are copies, for D destinations. Their Q needs the values at W `wanted` places."""

    def __init__(self, dynamics: Dynamics, goals: Ints, steps: Ints, goal: Ints, state: Ints) -> None:
        """`steps` (D, S) are to `goals` (D,). The states to list, `goal` and `state`, are distinct and sorted."""
        self.copy = _with_stops(dynamics)
        self.network, self.stops = self.copy.dynamics, self.copy.dynamics.first_pair[:-1]
        self._list(goals, steps, goal, state)

    def only(self, listed: Ints) -> "Routes":
        """With those listed states alone, and their destinations. Any moves that were `useful` stay so."""
        used, goal = np.unique(self.goal[listed], return_inverse=True)
        other = copy(self)
        other.useful = self.useful
        other._list(self.goals[used], self.steps[used], goal, self.listed.state[listed])
        return other

    def _list(self, goals: Ints, steps: Ints, goal: Ints, state: Ints) -> None:
        self.goals, self.steps = goals, steps
        self.goal, network = goal, self.network
        n_states = self.network.n_states
        pair, own = ranges(self.stops[state] + 1, network.first_pair[state + 1])
        usable = steps_after(network, steps, goals, goal[own], pair) < NEVER
        self.pair, own = pair[usable], own[usable]  # of the network, for each listed one
        going = network.continuing[self.pair].tocoo()
        keys = np.r_[goal * n_states + state, goal[own[going.row]] * n_states + going.col]
        wanted, place = np.unique(keys, return_inverse=True)
        self.wanted_goal, self.wanted_state = np.divmod(wanted, n_states)
        self.first_wanted = np.searchsorted(self.wanted_goal, np.arange(len(goals) + 1))
        self.own = place[: len(state)]  # the wanted place of each listed state
        entries = going.row, place[len(state) :]
        self.onward = sparse.csr_array((going.data, entries), (len(own), len(wanted)))
        shape = len(own), len(state)
        ending = sparse.csr_array((np.ones(len(own)), own, np.arange(len(own) + 1)), shape)
        menus = Dynamics(own, network.action[self.pair], sparse.csr_array(shape), ending)
        self.listed = Copy(menus, state, self.copy.pair[self.pair])

    def wanted(self, goal: int) -> slice:
        return slice(*self.first_wanted[goal : goal + 2])

    def ends(self, goal: int) -> Bools:
        """(S,) where a trip to that destination is over."""
        return (self.steps[goal] == 0) | (self.steps[goal] == NEVER)

    def usable(self, goal: int) -> Bools:
        """(n,) the network's pairs that such a trip has."""
        network, ends = self.network, self.ends(goal)
        usable = (network.continuing @ (self.steps[goal] < NEVER) > 0) & ~ends[network.state]
        usable[self.stops] = ends
        return usable

    @cached_property
    def useful(self) -> Bools:
        """(n,) the moves that some trip has."""
        going, reach = self.network.continuing.tocoo(), self.steps < NEVER
        goal_at = np.full(self.network.n_states, -1)
        goal_at[self.goals] = np.arange(len(self.goals))
        here = goal_at[self.network.state[going.row]]
        others = reach.sum(axis=0)[going.col] - ((here >= 0) & reach[here, going.col])
        return np.bincount(going.row, others, self.network.n_pairs) > 0


class Solved(ABC):
    """The optimal plans for one reward, to every destination."""

    values: Floats  # (W,)

    @abstractmethod
    def following(self, rewards: Floats) -> Floats:
        """(m, W) the values of other `rewards` (m, n) under these plans."""

    @abstractmethod
    def flows(self, start: Floats) -> Floats:
        """(n,) discounted visits to the network's pairs from `start` (W,): the gradient of start @ values."""

    @abstractmethod
    def each(self) -> Iterator[tuple[int, Floats]]:
        """Each destination, with its values (S,). They are finite, but mean nothing where no trip goes."""
