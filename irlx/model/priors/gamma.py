"""The paper's prior on the inverse temperature eta."""

import math
from typing import Any

import numpy as np
from scipy.special import gammaln

from irlx.arrays import Floats
from irlx.compiled.closure import Closure, opened
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import exp
from irlx.model.priors.base import Distribution, Positive, Shape


@inline
def log_kernel(x: Any, log_x: Any, shape: float, scale: float) -> Any:
    """The log density up to a constant. A vague prior has much of its mass where x underflows."""
    return (shape - 1) * log_x - x / scale


@kernel
def _map(pointer: Any, x: Floats, out: Floats, _: int) -> float:
    """The value is the mean times exp(x)."""
    (shape, scale), m, total = opened(pointer), x.size, 0.0
    for j in range(m):
        out[j] = out[m + j] = shape * scale * exp(x[j])
        out[2 * m + j] = shape - out[j] / scale
        total += log_kernel(out[j], x[j], shape, scale) + x[j] if x[j] < 100 else -math.inf
    return total


class Gamma(Distribution):
    name = "gamma"
    support = (0, np.inf)
    shape: Shape = 1.0
    scale: Positive = 1.0

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return rng.gamma(self.shape, self.scale, size)

    def log_density(self, x: Floats) -> Floats:
        shape = log_kernel(x, np.log(np.maximum(x, 1e-320)), self.shape, self.scale)
        return shape - gammaln(self.shape) - self.shape * np.log(self.scale)

    def moments(self) -> tuple[float, float]:
        return self.shape * self.scale, self.shape**0.5 * self.scale

    def coordinates(self) -> Closure:
        return Closure(_map, (float(self.shape), float(self.scale)))

    def start(self, rng: np.random.Generator, size: int) -> Floats:
        return np.log(np.maximum(rng.gamma(self.shape, size=size), 1e-4) / self.shape)
