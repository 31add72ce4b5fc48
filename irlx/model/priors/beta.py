"""The paper's prior on the mean of a Bernoulli reward."""

import numpy as np
from scipy.special import betaln, xlog1py, xlogy

from irlx.arrays import Floats
from irlx.model.priors.base import Distribution, Shape


class Beta(Distribution):
    name = "beta"
    a: Shape = 1.0
    b: Shape = 1.0

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return rng.random(size) if self.a == self.b == 1 else rng.beta(self.a, self.b, size)

    def log_density(self, x: Floats) -> Floats:
        return xlogy(self.a - 1, x) + xlog1py(self.b - 1, -x) - betaln(self.a, self.b)

    def moments(self) -> tuple[float, float]:
        mean = self.a / (self.a + self.b)
        return mean, (mean * (1 - mean) / (self.a + self.b + 1)) ** 0.5
