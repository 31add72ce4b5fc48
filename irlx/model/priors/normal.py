"""A prior for rewards of either sign."""

from typing import Any

import numpy as np
from pydantic import Field

from irlx.arrays import Floats
from irlx.compiled.closure import Closure, opened
from irlx.compiled.jit import inline, kernel
from irlx.model.priors.base import Distribution, Positive


@inline
def log_kernel(square: Any) -> Any:
    """The log density up to a constant, from the squared distance to the mean in standard deviations."""
    return -0.5 * square


@kernel
def _map(pointer: Any, x: Floats, out: Floats, _: int) -> float:
    (loc, scale), m, total = opened(pointer), x.size, 0.0
    for j in range(m):
        out[j], out[m + j], out[2 * m + j] = loc + scale * x[j], scale, -x[j]
        total += log_kernel(x[j] ** 2)
    return total


class Normal(Distribution):
    name = "normal"
    loc: float = Field(0.0, ge=-1e12, le=1e12)
    scale: Positive = 1.0

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return rng.normal(self.loc, self.scale, size)

    def log_density(self, x: Floats) -> Floats:
        return log_kernel(((x - self.loc) / self.scale) ** 2) - np.log(self.scale * np.sqrt(2 * np.pi))

    def moments(self) -> tuple[float, float]:
        return self.loc, self.scale

    def coordinates(self) -> Closure:
        return Closure(_map, (float(self.loc), float(self.scale)))
