"""The paper's prior on the mean of a Bernoulli reward."""

import numpy as np
from scipy.special import betaln, xlog1py, xlogy

from irlx.arrays import Floats
from irlx.kernels.conjugate import TABLE_UP_TO, propose_beta
from irlx.kernels.random import fill_uniform
from irlx.model.priors.base import Conjugate, Shape


class Beta(Conjugate):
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

    def hidden_rewards(self, rng: np.random.Generator, mean: Floats) -> Floats:
        return (rng.random(mean.shape) < mean).astype(float)

    def given_hidden_rewards(
        self, rng: np.random.Generator, mean: Floats, visits: Floats, size: int
    ) -> Floats:
        out = np.empty((len(mean), size))
        propose_beta(rng, mean, visits, self.a, self.b, np.empty(TABLE_UP_TO), out)
        return out
