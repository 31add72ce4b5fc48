"""Environments to simulate demonstrations in, and what each provides."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from irlx.arrays import Floats
from irlx.data.features import Features
from irlx.data.grid import Grid
from irlx.data.mdp import MDP
from irlx.mdp.dynamics import Dynamics, Size
from irlx.settings import Component, Registry


@dataclass(frozen=True, eq=False)
class World:
    dynamics: Dynamics
    start: Floats  # (S,) the distribution of first states
    reward: Floats | None = None  # (n,) the environment's own; if None, one is drawn from `true_reward`
    grid: Grid | None = None
    features: Any = None  # (S, k), dense or sparse, for reward=features
    mdp: MDP | None = None  # with labels of its own, and any copies of the states
    table: Features | None = None  # of its root, in place of `features`. With a total, that sums the first


class Environment(Component):
    """A recipe for worlds."""

    pays: ClassVar[bool] = False  # whether its worlds draw their own rewards
    rearranges: ClassVar[bool] = False  # whether each world has other features, paid by the same rule
    has_total: ClassVar[bool] = False  # whether they have a horizon, and a total that a utility applies to

    @abstractmethod
    def size(self) -> Size:
        """The size of its worlds, or an upper bound, found cheaply."""

    @abstractmethod
    def build(self, rng: np.random.Generator) -> World:
        """One world, depending on nothing but the settings and `rng`."""

    def feature_names(self) -> list[str]:
        """Of the columns of its worlds' `features`, if they have any."""
        return []

    def rewired(self, world: World, rng: np.random.Generator) -> Dynamics:
        """New transitions for the same pairs: by default, uniformly drawn chances of the same outcomes."""
        outcomes, n_states = world.dynamics.outcomes(), world.dynamics.n_states
        outcomes.data = rng.exponential(size=outcomes.nnz)
        outcomes.data /= np.repeat(outcomes.sum(axis=1), np.diff(outcomes.indptr))
        going, ending = sparse.csr_array(outcomes[:, :n_states]), sparse.csr_array(outcomes[:, n_states:])
        return replace(world.dynamics, continuing=going, ending=ending)


ENVIRONMENTS: Registry[Environment] = Registry(
    "env",
    "irlx.environments",
    random_mdp="irlx.envs.random_mdp:RandomMDP",
    random_maze="irlx.envs.random_maze:RandomMaze",
    gridworld="irlx.envs.gridworld:GridWorld",
    objectworld="irlx.envs.objectworld:ObjectWorld",
    coins="irlx.envs.coins:Coins",
    file="irlx.files.environment:FileEnvironment",
    gym="irlx.envs.gym:Gym",
)
