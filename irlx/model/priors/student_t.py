"""A prior with heavy tails, which clear data can overrule."""

import numpy as np
from pydantic import Field
from scipy.special import betaln

from irlx.arrays import Floats
from irlx.model.priors.base import Distribution, Positive


class StudentT(Distribution):
    name = "student_t"
    df: float = Field(4.0, ge=3, le=1e6)  # with fewer, a posterior that the prior bounds has no steady sd
    loc: float = Field(0.0, ge=-1e12, le=1e12)
    scale: Positive = 1.0

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return self.loc + self.scale * rng.standard_t(self.df, size)

    def log_density(self, x: Floats) -> Floats:
        fall = (self.df + 1) / 2 * np.log1p(((x - self.loc) / self.scale) ** 2 / self.df)
        return -fall - betaln(0.5, self.df / 2) - np.log(self.scale * np.sqrt(self.df))

    def moments(self) -> tuple[float, float]:
        return self.loc, self.scale * (self.df / (self.df - 2)) ** 0.5
