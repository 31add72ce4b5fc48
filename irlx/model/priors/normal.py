"""A prior for rewards of either sign."""

import numpy as np
from pydantic import Field

from irlx.arrays import Floats
from irlx.model.priors.base import Distribution, Positive


class Normal(Distribution):
    name = "normal"
    loc: float = Field(0.0, ge=-1e12, le=1e12)
    scale: Positive = 1.0

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return rng.normal(self.loc, self.scale, size)

    def log_density(self, x: Floats) -> Floats:
        return -0.5 * ((x - self.loc) / self.scale) ** 2 - np.log(self.scale * np.sqrt(2 * np.pi))

    def moments(self) -> tuple[float, float]:
        return self.loc, self.scale
