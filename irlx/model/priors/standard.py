"""The priors of a written model, in which each element has its own. They repeat over any leading axes."""

import math
from typing import Any, Self

import numpy as np
from scipy.special import betaln

from irlx.arrays import Floats
from irlx.compiled.closure import Closure, opened
from irlx.compiled.jit import inline, kernel
from irlx.compiled.spline import spline
from irlx.model.priors.base import Distribution
from irlx.model.priors.student_t import log_kernel

NORMAL = 1e30  # degrees of freedom
# The scale of what a model leaves out, such as the spread of a parameter that all subjects share. With it the samplers
# need no special case, and no figure moves in the digits that draws can settle.
PINNED = 1e-6


@kernel
def _map(pointer: Any, x: Floats, out: Floats, _: int) -> float:
    (df, scale, tilt, tilted, unit), m, total = opened(pointer), x.size, 0.0
    for j in range(m):
        own, size = df[j % df.size], scale[j % df.size]
        out[j], out[m + j], out[2 * m + j] = size * x[j], size, -x[j] * (own + 1) / (own + x[j] ** 2)
        total += log_kernel(x[j], own)
        if tilt.size and j % df.size == tilted:
            chance = 1 / (1 + math.exp(-unit * x[j]))
            rise, derivative = spline(tilt, chance)
            total += rise
            out[2 * m + j] += derivative * unit * chance * (1 - chance)
    return total


class Standard(Distribution):
    """Student's t about 0. The log density of element `tilted` gains the spline `tilt` at logistic(unit * x)."""

    name = "standard"
    df: tuple[float, ...]
    scale: tuple[float, ...]
    tilt: tuple[float, ...] = ()
    tilted: int = 0
    unit: float = 1.0

    def part(self, start: int, stop: int) -> Self:
        own = {"df": self.df[start:stop], "scale": self.scale[start:stop], "tilted": self.tilted - start}
        return self.model_copy(update=own)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return np.resize(self.scale, size) * rng.standard_t(np.resize(self.df, size))

    def log_density(self, x: Floats) -> Floats:
        """Without any tilt."""
        df, scale = np.resize(self.df, x.shape), np.resize(self.scale, x.shape)
        return log_kernel(x / scale, df) - betaln(0.5, df / 2) - np.log(scale * np.sqrt(df))

    def moments(self) -> tuple[float, float]:
        """Roughly, as elements differ."""
        return 0.0, 1.0

    def coordinates(self) -> Closure:
        df, scale, tilt = (np.array(x, float) for x in (self.df, self.scale, self.tilt))
        return Closure(_map, (df, scale, tilt, self.tilted, float(self.unit)))

    def locate(self, values: Floats) -> Floats:
        return values / np.resize(self.scale, len(values))


@inline
def log_spread_kernel(x: float, df: float) -> float:
    """The log density of x, if exp(x) is half-t. With no degrees of freedom, x is standard normal."""
    return x + log_kernel(math.exp(x), df) if df else -0.5 * x * x


@kernel
def _map_spreads(pointer: Any, x: Floats, out: Floats, _: int) -> float:
    (df, scale), m, total = opened(pointer), x.size, 0.0
    for j in range(m):
        z = math.exp(min(x[j], 100.0))
        out[j] = out[m + j] = scale[j] * z
        out[2 * m + j] = 1 - (df[j] + 1) * z * z / (df[j] + z * z) if df[j] else -x[j]
        total += log_spread_kernel(x[j], df[j]) if x[j] < 100 else -math.inf
    return total


class Spreads(Standard):
    """The sizes of such draws. One with no degrees of freedom is lognormal, which suits one that is pinned."""

    name = "spreads"
    support = (0, np.inf)

    def coordinates(self) -> Closure:
        return Closure(_map_spreads, (np.array(self.df, float), np.array(self.scale, float)))

    def locate(self, values: Floats) -> Floats:
        return np.log(super().locate(values))
