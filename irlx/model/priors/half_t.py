"""The prior of a spread: it has mass near 0, and a tail that clear data can overrule."""

import math
from typing import Any

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import Closure, opened
from irlx.compiled.jit import kernel
from irlx.model.priors.base import Distribution, Positive
from irlx.model.priors.student_t import StudentT, log_kernel

DF = 4.0


@kernel
def _map(pointer: Any, x: Floats, out: Floats, _: int) -> float:
    """The value is the scale times exp(x)."""
    (scale,), m, total = opened(pointer), x.size, 0.0
    for j in range(m):
        z = math.exp(min(x[j], 100.0))
        out[j] = out[m + j] = scale * z
        out[2 * m + j] = 1 - (DF + 1) * z * z / (DF + z * z)
        total += log_kernel(z, DF) + x[j] if x[j] < 100 else -math.inf
    return total


class HalfT(Distribution):
    """The size of a draw from Student's t with 4 degrees of freedom."""

    name = "half_t"
    support = (0, np.inf)
    scale: Positive = 1.0

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return np.abs(StudentT(df=DF, loc=0, scale=self.scale).sample(rng, size))

    def log_density(self, x: Floats) -> Floats:
        return StudentT(df=DF, loc=0, scale=self.scale).log_density(x) + np.log(2)

    def moments(self) -> tuple[float, float]:
        return self.scale, self.scale

    def coordinates(self) -> Closure:
        return Closure(_map, (float(self.scale),))
