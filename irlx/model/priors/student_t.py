"""A prior with heavy tails, which clear data can overrule."""

from typing import Any

import numpy as np
from pydantic import Field
from scipy.special import betaln

from irlx.arrays import Floats
from irlx.compiled.closure import VALUE, Closure, opened
from irlx.compiled.jit import inline, kernel
from irlx.model.priors.base import Distribution, Positive


@inline
def log_kernel(z: Any, df: float) -> Any:
    return -(df + 1) / 2 * np.log1p(z * z / df)


@kernel
def _map(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    (df, loc, scale), m, total = opened(pointer), x.size, 0.0
    for j in range(m):
        out[j], out[m + j], out[2 * m + j] = loc + scale * x[j], scale, -x[j] * (df + 1) / (df + x[j] ** 2)
        total += log_kernel(x[j], df) if wanted & VALUE else 0.0
    return total


class StudentT(Distribution):
    name = "student_t"
    df: float = Field(4.0, ge=3, le=1e6)  # with fewer, a posterior that the prior bounds has no steady sd
    loc: float = Field(0.0, ge=-1e12, le=1e12)
    scale: Positive = 1.0

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return self.loc + self.scale * rng.standard_t(self.df, size)

    def log_density(self, x: Floats) -> Floats:
        shape = log_kernel((x - self.loc) / self.scale, self.df)
        return shape - betaln(0.5, self.df / 2) - np.log(self.scale * np.sqrt(self.df))

    def moments(self) -> tuple[float, float]:
        return self.loc, self.scale * (self.df / (self.df - 2)) ** 0.5

    def coordinates(self) -> Closure:
        return Closure(_map, (float(self.df), float(self.loc), float(self.scale)))
