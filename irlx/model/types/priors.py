"""The priors of the types' chances. Unlike other distributions, each is of a whole block."""

import math
from typing import Any

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import Closure, opened
from irlx.compiled.jit import kernel
from irlx.model.priors import Distribution

FARTHEST = 300.0  # of a logit: beyond it a trajectory has diverged


@kernel
def _softmax_rows(pointer: Any, x: Floats, out: Floats, _: int) -> float:
    (counts,), m, total = opened(pointer), x.size, 0.0
    k = counts.shape[1]
    for row in range(len(counts)):
        mass, level, size = 0.0, 0.0, 0.0
        for j in range(row * k, (row + 1) * k):
            if not abs(x[j]) < FARTHEST:
                return -math.inf
            mass, level, size = mass + math.exp(x[j]), level + x[j], size + counts[row, j % k]
        total -= 0.5 * level * level / k
        for j in range(row * k, (row + 1) * k):
            out[j] = out[m + j] = math.exp(x[j]) / mass
            out[2 * m + j] = counts[row, j % k] - size * out[j] - level / k
            total += counts[row, j % k] * (x[j] - math.log(mass))
    return total


class Dirichlet(Distribution):
    """Each row is softmax(x). The sum of its x changes nothing, and is given a normal density.

    The map's derivative is given as the chances themselves. That serves any function which normalises them again.
    """

    name = "dirichlet"
    support = (0, 1)
    counts: list[list[float]]  # (rows, K)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        mass = rng.standard_gamma(np.squeeze(self.counts), size)
        return mass / mass.sum(axis=-1, keepdims=True)

    def log_density(self, x: Floats) -> Floats:
        return (np.squeeze(self.counts) - 1) * np.log(x)

    def moments(self) -> tuple[float, float]:
        return (1 / len(self.counts[0]),) * 2

    def coordinates(self) -> Closure:
        return Closure(_softmax_rows, (np.array(self.counts),))

    def locate(self, values: Floats) -> Floats:
        logs = np.log(values + 1e-30).reshape(-1, len(self.counts[0]))
        return (logs - logs.mean(axis=1, keepdims=True)).ravel()


@kernel
def _scale(pointer: Any, x: Floats, out: Floats, _: int) -> float:
    (sd,), m, total = opened(pointer), x.size, 0.0
    for j in range(m):
        out[j], out[m + j], out[2 * m + j] = sd[j] * x[j], sd[j], -x[j]
        total -= 0.5 * x[j] ** 2
    return total


class Normals(Distribution):
    """About 0, with an sd for each element."""

    name = "normal"
    sd: list[float]

    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return rng.normal(0, np.resize(self.sd, size))

    def log_density(self, x: Floats) -> Floats:
        return -0.5 * (x / np.resize(self.sd, x.shape)) ** 2

    def moments(self) -> tuple[float, float]:
        return 0.0, max(self.sd)

    def coordinates(self) -> Closure:
        return Closure(_scale, (np.array(self.sd),))

    def locate(self, values: Floats) -> Floats:
        return values / np.resize(self.sd, len(values))
