from pathlib import Path

import numpy as np

from irlx.envs import Environment, World
from irlx.mdp.dynamics import Dynamics, Size


class FromFile(Environment):
    """Each world takes one of the file's chances that a move succeeds."""

    name = "from_file"

    def size(self):
        return Size(2, 4, 8)

    def build(self, rng):
        p = rng.choice(np.array(Path("chances.txt").read_text().split(), float))
        return World(Dynamics.from_dense(np.array([[[p, 1 - p], [1 - p, p]]] * 2)), np.full(2, 0.5))
