"""Goal-like rewards: 1 with probability `density`, and otherwise 0."""

import numpy as np
from pydantic import Field

from irlx.arrays import Floats
from irlx.model.priors.base import Distribution


class Sparse(Distribution):
    name = "sparse"
    density: float = Field(0.1, gt=0, lt=1)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return (rng.random(size) < self.density).astype(float)

    def log_density(self, x: Floats) -> Floats:
        return np.log(np.where(x > 0, self.density, 1 - self.density))

    def moments(self) -> tuple[float, float]:
        return self.density, (self.density * (1 - self.density)) ** 0.5
