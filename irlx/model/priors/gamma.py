"""The paper's prior on the inverse temperature eta."""

import numpy as np
from scipy.special import gammaln, xlogy

from irlx.arrays import Floats
from irlx.model.priors.base import Distribution, Positive, Shape


class Gamma(Distribution):
    name = "gamma"
    shape: Shape = 1.0
    scale: Positive = 1.0

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return rng.gamma(self.shape, self.scale, size)

    def log_density(self, x: Floats) -> Floats:
        z = x / self.scale
        return xlogy(self.shape - 1, z) - z - gammaln(self.shape) - np.log(self.scale)

    def moments(self) -> tuple[float, float]:
        return self.shape * self.scale, self.shape**0.5 * self.scale
