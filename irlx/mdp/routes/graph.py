"""A network of sure moves as a graph, numbered for elimination, with its destinations in blocks."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.compiled.lanes import aligned
from irlx.compiled.vector import Rows
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.kernels.layout import Factor
from irlx.mdp.kernels.setup import factor_pattern
from irlx.mdp.routes.elimination import WIDTH, Pattern
from irlx.mdp.routes.layout import Routes, ranges

MOST_TURNS = 40  # into or out of one link


def network_pattern(network: Dynamics) -> Factor:
    """Links that meet at a junction lead to the same links, or come from the same.

    Ordering by those kinships too finds the junctions, and halves the fill in a grid of streets.
    """
    moves = network.graph()
    crowded = max(np.diff(moves.indptr).max(), np.bincount(moves.indices).max()) > MOST_TURNS
    return factor_pattern(network, None if crowded else sparse.csr_array(moves @ moves.T + moves.T @ moves))


class Lanes(NamedTuple):
    """Up to WIDTH destinations, one to a lane."""

    goals: Ints
    ends: Ints  # the flat place in a block of each destination's own state
    wanted: Ints  # (w,) among all the wanted places
    lane: Ints  # (w,)
    flat: Ints  # (w,) in a block


class Graph:
    def __init__(self, routes: Routes, factor: Factor) -> None:
        network, self.rank = routes.network, factor.rank.astype(np.int64)
        moves = np.flatnonzero(routes.useful)
        self.pair = moves[np.argsort(self.rank[network.state[moves]], kind="stable")]  # of each edge
        self.tail = self.rank[network.state[self.pair]]
        self.head = self.rank[network.continuing[self.pair].indices]
        start = np.searchsorted(self.tail, np.arange(network.n_states + 1))
        self.edges = Rows(start.astype(np.uint32), self.head.astype(np.uint32), np.zeros(len(moves)))
        self.pattern = Pattern(self.edges, factor)
        # Neighbours share a block. A sink is eliminated early, so it stands where the link into it does.
        self.near = self.rank.copy()
        self.near[factor.order[self.head]] = self.tail
        self.aim(routes)

    def aim(self, routes: Routes) -> None:
        """At the destinations of `routes`, on the same network."""
        self.routes, self.stop = routes, routes.stops[routes.goals]  # the pair that ends a trip to each
        self.in_order = np.argsort(self.near[routes.goals], kind="stable")
        self.blocks = [self.block(self.in_order[i : i + WIDTH]) for i in range(0, len(self.in_order), WIDTH)]

    def block(self, goals: Ints) -> Lanes:
        routes = self.routes
        wanted, lane = ranges(routes.first_wanted[goals], routes.first_wanted[goals + 1])
        ends = self.rank[routes.goals[goals]] * WIDTH + np.arange(len(goals))
        return Lanes(goals, ends, wanted, lane, self.rank[routes.wanted_state[wanted]] * WIDTH + lane)

    def weighted(self, weights: Floats) -> Rows:
        return self.edges._replace(value=weights)

    def zeros(self) -> Floats:
        return aligned((len(self.rank), WIDTH))
