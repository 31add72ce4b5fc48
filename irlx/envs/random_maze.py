"""Random mazes with slippery moves, cut to an exact number of states."""

import math

import numpy as np
from pydantic import Field
from scipy import ndimage, sparse
from scipy.sparse.csgraph import breadth_first_order

from irlx.arrays import Ints
from irlx.data.grid import Grid
from irlx.envs import Environment, World
from irlx.envs.squares import MOVES, neighbours, slippery
from irlx.mdp.dynamics import LIMITS, Size

WALL_CHANCE = 0.25
MOVE_CHANCES = np.where(np.eye(4, dtype=bool), 0.7, 0.1)  # [intended, actual]


class RandomMaze(Environment):
    name = "random_maze"
    n_states: int = Field(25, ge=1, le=LIMITS.states)

    def size(self) -> Size:
        return Size(self.n_states, 4 * self.n_states, 16 * self.n_states)

    def build(self, rng: np.random.Generator) -> World:
        n = self.n_states
        squares = self._open_squares(rng)
        dynamics = slippery(squares, MOVES, MOVE_CHANCES)
        return World(dynamics, np.full(n, 1 / n), grid=Grid(squares, MOVES))

    def _open_squares(self, rng: np.random.Generator) -> Ints:
        """(S, 2) the first squares of a breadth-first walk in the largest open region, in reading order."""
        side = math.ceil(math.sqrt(self.n_states / 0.7))
        region = np.empty((0, 2), int)
        while len(region) < self.n_states:
            labels, n_regions = ndimage.label(rng.random((side, side)) >= WALL_CHANCE)
            if n_regions:
                region = np.argwhere(labels == 1 + np.bincount(labels.ravel())[1:].argmax())
        size = len(region)
        edges = (np.repeat(np.arange(size), 4), neighbours(region).ravel())
        graph = sparse.csr_array((np.ones(4 * size), edges), shape=(size, size))
        walk = breadth_first_order(graph, rng.integers(size), return_predecessors=False)
        return region[np.sort(walk[: self.n_states])]
