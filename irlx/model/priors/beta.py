"""The paper's prior on the mean of a Bernoulli reward."""

from typing import Any

import numpy as np
from scipy.special import betaln

from irlx.arrays import Floats
from irlx.compiled.closure import VALUE, Closure, opened
from irlx.compiled.jit import inline, kernel
from irlx.compiled.random import fill_uniform
from irlx.compiled.vector import exp, log
from irlx.model.priors.base import Distribution, Shape

LINEAR, CUBIC = 1.6, 0.07


@inline
def log_kernel(log_x: Any, log_rest: Any, a: float, b: float) -> Any:
    """The log density up to a constant, from log(x) and log(1 - x)."""
    return (a - 1) * log_x + (b - 1) * log_rest


@kernel
def _map(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    """The value is logistic(z), where the cubic z = 1.6 x + 0.07 x^3 makes a uniform value nearly normal in x."""
    (a, b, centre, width), m, total = opened(pointer), x.size, 0.0
    values, derivatives, gradient = out[:m], out[m:], out[2 * m :]
    for j in range(m):
        z, rise = centre + width * x[j] * (LINEAR + CUBIC * x[j] ** 2), LINEAR + 3.0 * CUBIC * x[j] ** 2
        w = 1.0 / (1.0 + exp(-z))
        values[j], derivatives[j] = w, w * (1.0 - w) * width * rise
        gradient[j] = (a - (a + b) * w) * width * rise + 6.0 * CUBIC * x[j] / rise
    for j in range(m if wanted & VALUE else 0):
        z = centre + width * x[j] * (LINEAR + CUBIC * x[j] ** 2)
        tail, rise = log(1.0 + exp(-abs(z))), LINEAR + 3.0 * CUBIC * x[j] ** 2
        # The logistic's derivative, w (1 - w), adds 1 to each shape.
        total += log_kernel(min(z, 0.0) - tail, -max(z, 0.0) - tail, a + 1, b + 1) + log(rise)
    return total


class Beta(Distribution):
    name = "beta"
    support = (0, 1)
    a: Shape = 1.0
    b: Shape = 1.0

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        if not self.a == self.b == 1:
            return rng.beta(self.a, self.b, size)
        out = np.empty(size)  # NumPy's uniform draws would be a third of the cost of `mh`
        fill_uniform(rng.bit_generator.random_raw(1), out.reshape(-1))
        return out

    def log_density(self, x: Floats) -> Floats:
        return log_kernel(*np.log(np.maximum([x, 1 - x], 1e-320)), self.a, self.b) - betaln(self.a, self.b)

    def moments(self) -> tuple[float, float]:
        mean = self.a / (self.a + self.b)
        return mean, (mean * (1 - mean) / (self.a + self.b + 1)) ** 0.5

    def coordinates(self) -> Closure:
        return self.aimed(0.0, 1.0)

    def aimed(self, centre: float, width: float) -> Closure:
        """Coordinates in which a standard normal covers a narrower range: the logit is centre + width * z."""
        return Closure(_map, (float(self.a), float(self.b), centre, width))

    def start(self, rng: np.random.Generator, size: int) -> Floats:
        middle, sd = np.log(self.a / self.b) / LINEAR, np.sqrt(1 / self.a + 1 / self.b) / LINEAR
        return rng.normal(np.clip(middle, -3, 3), min(1, sd), size)
