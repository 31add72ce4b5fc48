"""The prior of a parameter that is known."""

import numpy as np

from irlx.arrays import Floats
from irlx.model.priors.base import Distribution, Positive


class Fixed(Distribution):
    name = "fixed"
    value: Positive = 1.0

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return np.full(size, self.value)

    def log_density(self, x: Floats) -> Floats:
        return np.zeros(np.shape(x))

    def moments(self) -> tuple[float, float]:
        return self.value, 0.0
