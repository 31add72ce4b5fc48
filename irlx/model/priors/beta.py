"""The paper's prior on the mean of a Bernoulli reward."""

import numpy as np
from scipy.special import betaln, xlog1py, xlogy

from irlx.arrays import Floats
from irlx.compiled.random import fill_uniform
from irlx.model.priors.base import Distribution, Shape


class Beta(Distribution):
    name = "beta"
    a: Shape = 1.0
    b: Shape = 1.0

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        if not self.a == self.b == 1:
            return rng.beta(self.a, self.b, size)
        out = np.empty(size)  # NumPy's uniform draws would be a third of the cost of `mh`
        fill_uniform(rng.bit_generator.random_raw(1), out.reshape(-1))
        return out

    def log_density(self, x: Floats) -> Floats:
        return xlogy(self.a - 1, x) + xlog1py(self.b - 1, -x) - betaln(self.a, self.b)

    def moments(self) -> tuple[float, float]:
        mean = self.a / (self.a + self.b)
        return mean, (mean * (1 - mean) / (self.a + self.b + 1)) ** 0.5
