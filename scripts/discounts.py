"""Problems with features and any gamma, from a simulator that shares no code with irlx."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from irlx.arrays import Floats
from scripts.worlds import World, optimal_q, random_moves, slippery_grid

LEAST, MOST = 0.3, 0.99


class Case(NamedTuple):
    world: World
    gamma: float
    starts: Any
    length: int

    def demos(self, soft: bool, rng: np.random.Generator, weights: Floats | None = None) -> pd.DataFrame:
        reward = self.world.x @ (self.world.weights if weights is None else weights)
        q = optimal_q(self.world.p, reward, self.gamma, soft, sweeps=int(30 + 12 / (1 - self.gamma)))
        return self.world.walk(softmax(q, axis=1), self.starts, self.length, rng)

    def tables(self) -> dict[str, Any]:
        terminal = np.flatnonzero(~self.world.p.any(axis=(1, 2))).tolist()
        return {
            "transitions": self.world.transitions(),
            "features": self.world.features(),
            "terminal": terminal,
        }


def random_mdp(rng: np.random.Generator) -> Case:
    world = World(random_moves(15, 3, 2, rng), rng.normal(size=(15, 3, 3)), rng.normal(size=3))
    return Case(world, rng.uniform(LEAST, MOST), rng.integers(15, size=20), 25)


def grid(rng: np.random.Generator) -> Case:
    """Features are of the state, so only the future pulls."""
    world = slippery_grid(rng, 5)
    return Case(
        world._replace(weights=2.5 * world.weights), rng.uniform(LEAST, MOST), rng.integers(25, size=40), 15
    )


def _far_gamma(steps: int, rng: np.random.Generator) -> float:
    """At which a prize so many steps away needs to be at most 100,000 times as large as one at hand."""
    return rng.uniform(max(LEAST, 1e-5 ** (1 / steps)), MOST)


def prizes(steps: int, rng: np.random.Generator) -> Case:
    """Cash now, or one of three prizes after about so many steps. The last state is terminal."""
    gamma, waits = _far_gamma(steps, rng), steps + np.array([-2, 0, 2])
    chain, offers = (
        waits.max(),
        [(prize, wait, cash) for prize in range(3) for wait in waits for cash in (1, 3)],
    )
    n = 3 * chain + len(offers) + 1
    p, x = np.zeros((n, 2, n)), np.zeros((n, 2, 4))
    for prize, first in enumerate(range(0, 3 * chain, chain)):
        p[first, 0, -1] = p[first, 1, -1] = x[first, :, 1 + prize] = 1
        p[first + np.arange(1, chain), :, first + np.arange(chain - 1)] = 1
    for state, (prize, wait, cash) in enumerate(offers, 3 * chain):
        p[state, 0, -1] = p[state, 1, prize * chain + wait - 1] = 1
        x[state, 0, 0] = cash
    weights = np.r_[1, rng.uniform(1.5, 3, 3) / gamma**steps]
    return Case(World(p, x, weights), gamma, np.repeat(3 * chain + np.arange(len(offers)), 15), 1)


def corridor(steps: int, rng: np.random.Generator) -> Case:
    """A prize at each end, so many steps from the middle, near which 15 walks begin."""
    gamma, n = _far_gamma(steps, rng), 2 * steps + 2
    p, x, inner = np.zeros((n, 2, n)), np.zeros((n, 2, 2)), np.arange(1, n - 2)
    p[inner, 0, inner - 1] = p[inner, 1, inner + 1] = p[[0, n - 2], :, -1] = 1
    x[0, :, 0] = x[n - 2, :, 1] = 1
    weights = rng.uniform(0.3, 1, 2) / gamma**steps / (1 - gamma**2)
    return Case(World(p, x, weights), gamma, steps + rng.integers(-3, 4, size=15), 4 * steps)


DESIGNS: dict[str, Callable[[np.random.Generator], Case]] = {
    "random MDP": random_mdp,
    "grid": grid,
    "prizes at 10": partial(prizes, 10),
    "prizes at 30": partial(prizes, 30),
    "corridor of 10": partial(corridor, 10),
    "corridor of 30": partial(corridor, 30),
}
