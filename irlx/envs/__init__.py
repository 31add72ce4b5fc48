"""Environments to simulate demonstrations in, and what each provides."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.mdp.dynamics import Dynamics, Size
from irlx.settings import Component, Registry


class Grid(NamedTuple):
    """Where a grid world's states lie."""

    squares: Ints  # (S, 2) row and column
    moves: Ints  # (actions, 2) each action's intended step


@dataclass(frozen=True, eq=False)
class World:
    dynamics: Dynamics
    start: Floats  # (S,) the distribution of first states
    reward: Floats | None = None  # (n,) the environment's own; if None, one is drawn from `true_reward`
    grid: Grid | None = None


class Environment(Component):
    """A recipe for worlds."""

    @abstractmethod
    def size(self) -> Size:
        """The size of its worlds, or an upper bound, found cheaply."""

    @abstractmethod
    def build(self, rng: np.random.Generator) -> World:
        """One world, depending on nothing but the settings and `rng`."""


ENVIRONMENTS: Registry[Environment] = Registry(
    "env",
    "irlx.environments",
    random_mdp="irlx.envs.random_mdp:RandomMDP",
    random_maze="irlx.envs.random_maze:RandomMaze",
    gym="irlx.envs.gym:Gym",
)
