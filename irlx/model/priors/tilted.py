"""A density on (0, 1) whose logarithm is a spline."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from irlx.arrays import Floats
from irlx.compiled.closure import Closure, call, opened
from irlx.compiled.jit import kernel
from irlx.compiled.spline import spline, spline_at
from irlx.model.priors.base import Distribution
from irlx.model.priors.beta import Beta

EDGES = np.r_[0, expit(np.linspace(-8, 12, 1001)), 1]  # of the cells in which it is taken for level


@kernel
def _map(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    (uniform, control), m = opened(pointer), x.size
    total = call(uniform, x, out, wanted)
    for j in range(m):
        tilt, derivative = spline(control, out[j])
        total += tilt
        out[2 * m + j] += derivative * out[m + j]
    return total


class Tilted(Distribution):
    name = "tilted"
    support = (0, 1)
    control: tuple[float, ...]  # the log density at the spline's knots, up to a constant
    centre: float = 0.0  # these two aim its coordinates, as in `Beta.aimed`, and leave the density as it is
    width: float = 1.0

    @cached_property
    def _masses(self) -> Floats:
        return np.exp(self._tilt((EDGES[1:] + EDGES[:-1]) / 2)) * np.diff(EDGES)

    def _tilt(self, x: Floats) -> Floats:
        return spline_at(np.array(self.control), x) - max(self.control)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return np.interp(rng.random(size) * self._masses.sum(), np.r_[0, np.cumsum(self._masses)], EDGES)

    def log_density(self, x: Floats) -> Floats:
        return self._tilt(x) - np.log(self._masses.sum())

    def moments(self) -> tuple[float, float]:
        middles = (EDGES[1:] + EDGES[:-1]) / 2
        mean = np.average(middles, weights=self._masses)
        return float(mean), float(np.sqrt(np.average((middles - mean) ** 2, weights=self._masses)))

    def coordinates(self) -> Closure:
        uniform = Beta().aimed(self.centre, self.width)
        return Closure(_map, (uniform.handle, np.array(self.control)), keep=uniform)
