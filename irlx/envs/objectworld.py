"""The objectworld of Levine, Popović and Koltun (2011), whose reward is not linear in its features."""

import numpy as np
from pydantic import Field
from scipy import ndimage, sparse

from irlx.arrays import Floats, Ints
from irlx.data.grid import Grid
from irlx.envs import Environment, World
from irlx.envs.squares import MOVES, full_grid, slippery
from irlx.mdp.dynamics import Size

STEPS = np.vstack([MOVES, (0, 0)])
LAYERS = ("outer", "inner")


class ObjectWorld(Environment):
    name = "objectworld"
    pays = rearranges = True
    side: int = Field(32, ge=2, le=128)
    density: float = Field(0.05, ge=0, le=1)  # the chance that a cell holds an object
    colours: int = Field(2, ge=2, le=12)
    noise: float = Field(0.3, ge=0, le=1)  # the chance of one of the other four moves

    def size(self) -> Size:
        return Size(self.side**2, 5 * self.side**2, 25 * self.side**2)

    def feature_names(self) -> list[str]:
        kinds = [f"{layer} {colour + 1}" for layer in LAYERS for colour in range(self.colours)]
        return [f"{kind} within {reach}" for kind in kinds for reach in range(1, self.side)]

    def build(self, rng: np.random.Generator) -> World:
        shape = self.side, self.side
        return self.around(
            np.where(rng.random(shape) < self.density, rng.integers(self.colours, size=(2, *shape)), -1)
        )

    def around(self, objects: Ints) -> World:
        """`objects` (2, side, side) holds each cell's outer and inner colour from 0, or -1."""
        squares = full_grid(self.side)
        dynamics = slippery(squares, STEPS, np.where(np.eye(5, dtype=bool), 1 - self.noise, self.noise / 4))
        distance = np.column_stack([_distances(layer, c) for layer in objects for c in range(self.colours)])
        reward = np.where(distance[:, 0] < 3, np.where(distance[:, 1] < 2, 1.0, -1.0), 0.0)
        near = (distance[..., None] < np.arange(1, self.side)).reshape(len(squares), -1)
        start, features = np.full(len(squares), 1 / len(squares)), sparse.csr_array(near, dtype=float)
        return World(dynamics, start, reward[dynamics.state], Grid(squares, STEPS), features)


def _distances(layer: Ints, colour: int) -> Floats:
    """(S,) in a straight line to the nearest object of that colour."""
    if not np.any(layer == colour):
        return np.full(layer.size, np.inf)
    return ndimage.distance_transform_edt(layer != colour).ravel()
