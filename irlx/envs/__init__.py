"""Environments to simulate demonstrations in."""

from irlx.envs.base import Environment, Grid, World
from irlx.settings import Registry

ENVIRONMENTS: Registry[Environment] = Registry(
    "env",
    {
        "random_mdp": "irlx.envs.random_mdp:RandomMDP",
        "random_maze": "irlx.envs.random_maze:RandomMaze",
        "gym": "irlx.envs.gym:Gym",
    },
    "irlx.environments",
)

__all__ = ["ENVIRONMENTS", "Environment", "Grid", "World"]
