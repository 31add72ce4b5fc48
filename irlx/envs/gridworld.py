"""The gridworld of Abbeel and Ng (2004): each square block of cells is a feature, and few blocks pay."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator
from scipy import sparse

from irlx.data.grid import Grid
from irlx.envs import Environment, World
from irlx.envs.squares import MOVES, full_grid, slippery
from irlx.mdp.dynamics import Size

PAYING = 0.1  # the chance that a block has a weight


class GridWorld(Environment):
    name = "gridworld"
    pays = True
    side: int = Field(32, ge=2, le=1000)
    block: int = Field(4, ge=1)  # the side of one
    noise: float = Field(0.3, ge=0, le=1)  # the chance of a random move, which may be the intended one

    @model_validator(mode="after")
    def _tiles(self) -> Self:
        if self.side % self.block or self.side == self.block:
            raise ValueError(f"env.side={self.side} must be a multiple of env.block={self.block}, and larger")
        return self

    def size(self) -> Size:
        return Size(self.side**2, 4 * self.side**2, 16 * self.side**2)

    def feature_names(self) -> list[str]:
        return [f"block r{row}c{column}" for row, column in full_grid(self.side // self.block)]

    def build(self, rng: np.random.Generator) -> World:
        squares, across = full_grid(self.side), self.side // self.block
        dynamics = slippery(squares, MOVES, (1 - self.noise) * np.eye(4) + self.noise / 4)
        block, weights = squares // self.block @ [across, 1], np.zeros(across**2)
        while np.count_nonzero(weights) < 2:
            weights = rng.random(across**2) * (rng.random(across**2) < PAYING)
        reward, start = (weights / weights.sum())[block], np.full(len(squares), 1 / len(squares))
        features = sparse.eye_array(across**2, format="csr")[block]
        return World(dynamics, start, reward[dynamics.state], Grid(squares, MOVES), features)
