"""The soft backup with sure moves and gamma 1: the recursive logit (Fosgerau, Frejinger and Karlström 2013).

With G = (I - M)^-1, the value of s on the way to d is log G[s, d] - log G[d, d]: dividing takes out the paths that
pass through d. Where G would underflow, M is scaled by the best returns to a destination nearby, which changes no
ratio that we use.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats
from irlx.mdp.routes.elimination import WIDTH, Factors, add_edge_products, sweep
from irlx.mdp.routes.graph import Graph, Lanes
from irlx.mdp.routes.layout import Solved
from irlx.mdp.routes.shortest import best_returns, hard_factors

RANGE = 1e-280  # the least z that is accurate, over the largest
FAR = 500  # nats: a reward or a return of this size may be out of range


class OutOfRange(ArithmeticError):
    """No scaling keeps some destination's values within floating point."""


class Pass(NamedTuple):
    block: Lanes
    factors: Factors
    potential: Floats  # (S,)
    z: Floats


def _potential(graph: Graph, hard: Factors, goal: int) -> Floats:
    """The best returns to `goal`. A state with none takes that of one before it."""
    best = best_returns(graph, hard, graph.block(np.array([goal])))[:, 0].copy()
    for _ in range(100):
        if not (lacking := np.isinf(best[graph.head]) & np.isfinite(best[graph.tail])).any():
            break
        best[graph.head[lacking]] = best[graph.tail[lacking]]
    return np.where(np.isfinite(best), best, 0.0)


def soft_factors(graph: Graph, moves: Floats) -> Factors | None:
    return Factors.of(graph.pattern, graph.weighted(np.exp(moves)), False)


def _parts(graph: Graph, reward: Floats) -> list[Pass] | None:
    """None if values are infinite."""
    moves, parts, hard, anchor = reward[graph.pair], [], None, -1
    potential: Floats = np.zeros(len(graph.rank))
    pending = graph.blocks[::-1]
    factors = soft_factors(graph, moves) if moves.max() < FAR else None
    if factors is None and moves.max() <= 0:
        return None
    while pending:
        block, z = pending.pop(), graph.zeros()
        lost = np.ones(len(block.goals), bool)
        if factors:
            z.flat[block.ends] = 1
            factors.solve(z)
            least = z.take(block.flat)
            lost[:] = False
            if not least.min(initial=np.inf) > RANGE * z.max():
                top = np.nan_to_num(z.max(axis=0), nan=np.inf)
                lost[block.lane[~(least > RANGE * top[block.lane])]] = True
            if not lost.any():
                parts.append(Pass(block, factors, potential, z))
                continue
            if not lost.all():
                pending += [graph.block(block.goals[which]) for which in (lost, ~lost)]
                continue
        if anchor in block.goals:
            raise OutOfRange
        if (hard := hard or hard_factors(graph, reward)) is None:
            return None
        anchor = block.goals[len(block.goals) // 2]
        potential = _potential(graph, hard, anchor)
        scaled = moves + potential[graph.head] - potential[graph.tail]
        if (factors := soft_factors(graph, scaled)) is None:
            if scaled.max() < FAR:
                return None
            raise OutOfRange
        pending.append(block)
    return parts


class Logit(Solved):
    def __init__(self, graph: Graph, reward: Floats, parts: list[Pass]) -> None:
        self.graph, self.reward, self.parts = graph, reward, parts
        self.values = reward[graph.stop][graph.routes.wanted_goal]
        for block, _, potential, z in parts:
            here, end = (np.log(z.take(at)) + potential[at // WIDTH] for at in (block.flat, block.ends))
            self.values[block.wanted] += here - end[block.lane]

    @classmethod
    def of(cls, graph: Graph, reward: Floats) -> "Logit | None":
        with np.errstate(over="ignore", invalid="ignore"):
            parts = _parts(graph, reward)
        return None if parts is None else cls(graph, reward, parts)

    def following(self, rewards: Floats) -> Floats:
        """dz = G dM z."""
        graph, ones, gradient = self.graph, np.ones(len(self.graph.rank)), self.graph.zeros()
        found, moves = rewards[:, graph.stop[graph.routes.wanted_goal]], rewards[:, graph.pair]
        for block, factors, _, z in self.parts:
            here, end = z.take(block.flat), z.take(block.ends)
            for row, own in zip(found, moves, strict=True):
                gradient.fill(0)
                sweep(graph.weighted(factors.edges.value * own), ones, z, gradient, False, False)
                factors.solve(gradient)
                at_end = gradient.take(block.ends) / end
                row[block.wanted] += gradient.take(block.flat) / here - at_end[block.lane]
        return found

    def flows(self, start: Floats) -> Floats:
        graph, y, last = self.graph, self.graph.zeros(), None
        moves, flows = np.zeros(len(graph.pair)), np.zeros(len(self.reward))
        for block, factors, _, z in self.parts:
            if factors is not last:
                last, turned = factors, factors.transposed(graph.pattern)
            own = start[block.wanted]
            flows[graph.stop[block.goals]] = trips = np.bincount(block.lane, own, len(block.goals))
            y.fill(0)
            y.reshape(-1)[block.flat] = own / z.take(block.flat)
            y.reshape(-1)[block.ends] -= trips / z.take(block.ends)
            add_edge_products(factors.edges, factors.solve_transposed(turned, y), z, moves)
        flows[graph.pair] = moves
        return flows

    def each(self) -> Iterator[tuple[int, Floats]]:
        for block, _, potential, z in self.parts:
            table = (np.log(np.maximum(z.T, 5e-324)) + potential)[:, self.graph.rank]
            for row, goal in zip(table, block.goals, strict=False):
                yield goal, row + (self.reward[self.graph.stop[goal]] - row[self.graph.routes.goals[goal]])
