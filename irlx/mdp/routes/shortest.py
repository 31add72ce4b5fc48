"""The hard backup with sure moves and gamma 1: best paths."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import kernel
from irlx.compiled.vector import Rows, fill
from irlx.mdp.routes.elimination import WIDTH, Factors
from irlx.mdp.routes.graph import Graph, Lanes
from irlx.mdp.routes.layout import Solved

TOLL = 1e-12  # of a typical reward, on each step, so that a loop that is free never ties with the way on
UNSEEN, ON_THE_WAY = -1, -2


@kernel
def _trees(edges: Rows, z: Floats, block: Lanes, nodes: Ints, found: Ints, scratch: Ints) -> int:
    """The best paths from the wanted places, merged. Each of `nodes` is an edge and an earlier node that follows.

    Both are -1 at a destination. `found` takes the node of each place. Returns the number of nodes.
    """
    count, node, path, taken = 0, scratch[0], scratch[1], scratch[2]
    for w in range(block.flat.size):
        i, lane = divmod(block.flat[w], WIDTH)
        if w == 0 or lane != block.lane[w - 1]:
            fill(node, UNSEEN)
            node[block.ends[lane] // WIDTH], nodes[count, 0], nodes[count, 1] = count, -1, -1
            count += 1
        length = 0
        while node[i] == UNSEEN:
            best, most = np.int64(edges.start[i]), -np.inf
            for k in range(np.int64(edges.start[i]), np.int64(edges.start[i + 1])):
                if edges.value[k] + z[edges.column[k], lane] > most:
                    best, most = np.int64(k), edges.value[k] + z[edges.column[k], lane]
            node[i], path[length], taken[length] = ON_THE_WAY, i, best
            i, length = np.int64(edges.column[best]), length + 1
        after = max(node[i], -1)
        for j in range(length - 1, -1, -1):
            node[path[j]], nodes[count, 0], nodes[count, 1] = count, taken[j], after
            after, count = count, count + 1
        found[w] = after
    return count


@kernel
def _carry(after: Ints, x: Floats, forward: bool) -> None:
    """Sum x along each path: what lies ahead of each node or, if `forward`, what flows through it."""
    for step in range(after.size):
        i = after.size - 1 - step if forward else step
        if after[i] >= 0:
            x[after[i] if forward else i] += x[i if forward else after[i]]


def hard_factors(graph: Graph, reward: Floats) -> Factors | None:
    moves = reward[graph.pair]
    tolled = moves - TOLL * np.median(np.abs(moves[::16])) - 1e-300
    return Factors.of(graph.pattern, graph.weighted(tolled), True)


def best_returns(graph: Graph, factors: Factors, block: Lanes) -> Floats:
    z = graph.zeros()
    z.fill(-np.inf)
    z.flat[block.ends] = 0
    return factors.solve(z)


class Shortest(Solved):
    def __init__(self, graph: Graph, reward: Floats, factors: Factors) -> None:
        self.graph, self.reward, self.edges = graph, reward, factors.edges
        self.z = [best_returns(graph, factors, block) for block in graph.blocks]
        self.values = reward[graph.stop][graph.routes.wanted_goal]
        for block, z in zip(graph.blocks, self.z, strict=True):
            self.values[block.wanted] += z.take(block.flat)

    @cached_property
    def _forest(self) -> tuple[Ints, Ints, Ints]:
        """Each node's pair and the node that follows, and the node (W,) of each wanted place."""
        graph, pairs, afters, count = self.graph, [], [], 0
        nodes, scratch = np.empty((self.z[0].size, 2), np.int64), np.empty((3, len(graph.rank)), np.int64)
        node = np.empty(len(self.values), np.int64)
        for block, z in zip(graph.blocks, self.z, strict=True):
            found = np.empty(len(block.flat), np.int64)
            edge, after = nodes[: _trees(self.edges, z, block, nodes, found, scratch)].T
            pairs.append(pair := graph.pair[edge])
            pair[edge < 0] = graph.stop[block.goals[np.unique(block.lane)]]
            afters.append(np.where(after < 0, -1, after + count))
            node[block.wanted], count = found + count, count + len(edge)
        return np.concatenate(pairs), np.concatenate(afters), node

    def following(self, rewards: Floats) -> Floats:
        pair, after, node = self._forest
        sums = np.ascontiguousarray(rewards[:, pair])
        for row in sums:
            _carry(after, row, False)
        return sums[:, node]

    def flows(self, start: Floats) -> Floats:
        pair, after, node = self._forest
        _carry(after, mass := np.bincount(node, start, len(pair)), True)
        return np.bincount(pair, mass, len(self.reward)).astype(float)

    def each(self) -> Iterator[tuple[int, Floats]]:
        for block, z in zip(self.graph.blocks, self.z, strict=True):
            table = np.maximum(z.T[:, self.graph.rank], -1e200)
            for lane, goal in enumerate(block.goals):
                yield goal, table[lane] + self.reward[self.graph.stop[goal]]
