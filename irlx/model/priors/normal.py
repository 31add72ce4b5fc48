"""A prior for rewards of either sign."""

import numpy as np
from pydantic import Field

from irlx.arrays import Floats
from irlx.model.priors.base import Conjugate, Positive


class Normal(Conjugate):
    name = "normal"
    loc: float = Field(0.0, ge=-1e12, le=1e12)
    scale: Positive = 1.0

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return rng.normal(self.loc, self.scale, size)

    def log_density(self, x: Floats) -> Floats:
        return -0.5 * ((x - self.loc) / self.scale) ** 2 - np.log(self.scale * np.sqrt(2 * np.pi))

    def moments(self) -> tuple[float, float]:
        return self.loc, self.scale

    def hidden_rewards(self, rng: np.random.Generator, mean: Floats) -> Floats:
        """Normal with the prior's scale, so that the prior is worth one reward."""
        return rng.normal(mean, self.scale)

    def given_hidden_rewards(
        self, rng: np.random.Generator, mean: Floats, visits: Floats, size: int
    ) -> Floats:
        # The sum's variance N and the posterior's 1 / (N + 1) combine into one normal draw.
        n = visits[:, None]
        deviation = self.scale * np.sqrt(2 * n + 1) * rng.standard_normal((len(mean), size))
        return (self.loc + n * mean[:, None] + deviation) / (n + 1)
