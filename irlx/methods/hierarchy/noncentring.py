"""Coordinates u in which each subject's weights are nearly standard normal, whatever the population.

Let a subject's weights be v = c + L z, and let b'v - v'Hv / 2 roughly match their log-likelihood. Then z given the
population is about Normal(P^-1 L'(b - Hc), P^-1), with P = I + L'HL = RR', and

    z = P^-1 L'(b - Hc) + R^-T u,      log p(u, data | c, L) = log-likelihood(v) - |z|^2 / 2 - log |R|.

That is exact for any b and H. It is non-centred where a subject's data say little, and centred where they say much,
direction by direction. A `Noncentring` is this map for one population, with its gradient in c and L.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import dot, fill
from irlx.model.population import Gaussian

Which = Ints | slice
ALL = slice(None)


def times(matrices: Floats, vectors: Floats) -> Floats:
    """(n, a, b) and (n, b) to (n, a)."""
    return (matrices @ vectors[..., None])[..., 0]


class Surrogate:
    def __init__(self, gradient: Floats, curvature: Floats) -> None:
        self.gradient, self.curvature = gradient, curvature  # b (n, k) and H (n, k, k)
        self._tiled: Surrogate | None = None

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats]:
        size, directions = np.linalg.eigh(self.curvature)
        return np.maximum(size, 0), directions

    @cached_property
    def across(self) -> Floats:
        """H as (k, k, n)."""
        return np.ascontiguousarray(self.curvature.transpose(1, 2, 0))

    @cached_property
    def work(self) -> Floats:
        return np.empty((2, *self.across.shape))

    def transform(self, normal: Gaussian) -> "Noncentring":
        """`normal` may have several centres for each subject, with all the subjects' in each run."""
        if (times := len(normal.centres) // len(self.gradient)) > 1:
            self._tiled = self._tiled or Surrogate(
                np.tile(self.gradient, (times, 1)), np.tile(self.curvature, (times, 1, 1))
            )
            return self._tiled.transform(normal)
        return _Round(self, normal) if len(normal.factor) == 1 else _General(self, normal)


class Noncentring(ABC):
    """Arrays are (subjects, k). `slope` is the gradient of the log-likelihood in v."""

    log_volume: Floats  # (n,) -log |R|

    @abstractmethod
    def place(self, u: Floats) -> tuple[Floats, Floats]:
        """z and v."""

    @abstractmethod
    def find(self, v: Floats, at: Which = ALL) -> tuple[Floats, Floats]:
        """z and u, for the subjects `at`."""

    def log_density(self, z: Floats) -> Floats:
        """(n,) log p, less the log-likelihood."""
        return self.log_volume - 0.5 * np.einsum("ij,ij->i", z, z)

    @abstractmethod
    def back(self, u: Floats, z: Floats, gradient: Floats, weight: Floats) -> Gaussian:
        """The gradient in c and in L of log p, summed over the subjects with each one's `weight` (n,)."""

    @abstractmethod
    def axes(self) -> Floats:
        """(n, k, k) the derivative of v in u."""


@inline
def _take_product(target: Floats, a: Floats, b: Floats) -> None:
    for i in range(target.size):
        target[i] -= a[i] * b[i]


@kernel
def invert_root(p: Floats, total: Floats) -> None:
    """Turn each P - I of (k, k, n) into R^-1, which is NaN if rounding broke P. `total` (n,) is scratch."""
    k, n = len(p), total.size
    for a in range(k):
        for b in range(a + 1):  # R, with its diagonal inverted
            for c in range(b):
                _take_product(p[a, b], p[a, c], p[b, c])
            for i in range(n):
                p[a, b, i] = 1.0 / math.sqrt(1.0 + p[a, a, i]) if a == b else p[a, b, i] * p[b, b, i]
    for a in range(k):
        for b in range(a):
            fill(total, 0.0)
            for c in range(b, a):
                _take_product(total, p[a, c], p[c, b])
            for i in range(n):
                p[a, b, i], p[b, a, i] = total[i] * p[a, a, i], 0.0


@kernel
def through_root(
    bent: Floats, inverse: Floats, u: Floats, y: Floats, offset: Floats, w: Floats, work: Floats, out: Floats
) -> None:
    """out (k, k) = the sum over subjects of w H L R^-T (X + X' + I) R^-1. `work` (2, k, k, n) is scratch.

    X is y offset', plus the lower triangle of u y' with half its diagonal. `y` comes times w.
    """
    k, inner, half = len(out), work[0], work[1]
    for a in range(k):
        for b in range(a + 1):
            for i in range(u.shape[1]):
                inner[a, b, i] = (u[a, i] + offset[a, i]) * y[b, i] + y[a, i] * offset[b, i] + (a == b) * w[i]
    for a in range(k):
        for b in range(a + 1):
            fill(half[a, b], 0.0)
            for c in range(b, k):
                _take_product(half[a, b], inner[max(a, c), min(a, c)], inverse[c, b])
    for a in range(k):
        for b in range(a + 1):
            fill(inner[a, b], 0.0)
            for c in range(a, k):
                _take_product(inner[a, b], inverse[c, a], half[c, b])
    for a in range(k):
        for b in range(k):
            out[a, b] = 0.0
            for c in range(k):
                out[a, b] += dot(bent[c, a], inner[max(b, c), min(b, c)])


def _product(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("abn,bn->an", matrices, vectors)


class _General(Noncentring):
    """Inside, subjects are on the last axis, along which the products of small matrices vectorise."""

    def __init__(self, surrogate: Surrogate, normal: Gaussian) -> None:
        (self.centres, self.factor), curvature = normal, surrogate.across
        k = len(self.factor)
        self.bent = (self.factor.T @ curvature.reshape(k, -1)).reshape(curvature.shape)  # L'H
        self.inverse, self.work = self.factor.T @ self.bent, surrogate.work  # P - I, at first
        invert_root(self.inverse, np.empty(len(self.centres)))
        self.log_volume = np.log(self.inverse.diagonal()).sum(axis=1)
        self.pull = surrogate.gradient.T - _product(curvature, self.centres.T.copy())
        self.offset = _product(self.inverse, self.factor.T @ self.pull)  # z = R^-T (offset + u)

    def place(self, u: Floats) -> tuple[Floats, Floats]:
        z = _product(self.inverse.swapaxes(0, 1), self.offset + u.T).T
        return z, self.centres + z @ self.factor.T

    def find(self, v: Floats, at: Which = ALL) -> tuple[Floats, Floats]:
        apart = (v - self.centres[at]).T.copy()
        z = np.linalg.inv(self.factor) @ apart
        u = _product(self.inverse[..., at], z + _product(self.bent[..., at], apart)) - self.offset[:, at]
        return z.T, u.T

    def back(self, u: Floats, z: Floats, gradient: Floats, weight: Floats) -> Gaussian:
        """The Cholesky factor moves by R^-1 dR = the lower triangle of R^-1 dP R^-T, with half its diagonal."""
        inverse, k, gradient = self.inverse, len(self.factor), gradient * weight[:, None]
        y = _product(inverse, self.factor.T @ gradient.T - z.T * weight)
        t = _product(inverse.swapaxes(0, 1), y)
        by_root, vectors = np.empty((k, k)), map(np.ascontiguousarray, (u.T, y, self.offset))
        through_root(self.bent, inverse, *vectors, weight, self.work, by_root)
        by_factor = gradient.T @ z + self.pull @ t.T - by_root
        return Gaussian(gradient - _product(self.bent.swapaxes(0, 1), t).T, by_factor)

    def axes(self) -> Floats:
        return (self.factor @ self.inverse).T


class _Round(Noncentring):
    """With one spread s, P is diagonal along the eigenvectors of H, in which we hold z. It costs k^2, not k^3."""

    def __init__(self, surrogate: Surrogate, normal: Gaussian) -> None:
        (self.size, self.directions), self.centres = surrogate.spectrum, normal.centres
        self.spread = s = float(normal.factor[0, 0])
        self.pull = times(self.directions.mT, surrogate.gradient - times(surrogate.curvature, self.centres))
        self.width = 1 / np.sqrt(1 + s * s * self.size)
        self.offset, self.log_volume = s * self.pull * self.width, np.log(self.width).sum(axis=1)

    def place(self, u: Floats) -> tuple[Floats, Floats]:
        z = self.width * (self.offset + u)
        return z, self.centres + self.spread * times(self.directions, z)

    def find(self, v: Floats, at: Which = ALL) -> tuple[Floats, Floats]:
        z = times(self.directions[at].mT, v - self.centres[at]) / self.spread
        return z, z / self.width[at] - self.offset[at]

    def back(self, u: Floats, z: Floats, gradient: Floats, weight: Floats) -> Gaussian:
        s, share, along = self.spread, self.width**2, times(self.directions.mT, gradient)
        rest, narrowing = s * along - z, s * self.size * share
        drift = self.pull * share * (2 * share - 1) - u * self.width * narrowing
        by_spread = np.full((1, 1), np.sum(weight @ (along * z + rest * drift - narrowing)))
        return Gaussian(weight[:, None] * (gradient - times(self.directions, rest * narrowing)), by_spread)

    def axes(self) -> Floats:
        return self.spread * self.directions * self.width[:, None]
