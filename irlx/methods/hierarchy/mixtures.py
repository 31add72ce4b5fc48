"""Integrate each subject's weights out, given the population, where their likelihood may have several modes.

Each of C surrogates, times the population, is a normal distribution of the subject's z, as in `noncentring`. Their
mixture q, with the population itself as one more part, gives M points by systematic sampling, so that

    m = mean of likelihood(z) Normal(z; 0, I) / q(z)

is unbiased for the subject's marginal likelihood. One point, picked by its weight, is the subject's new place. If the
present place stands in for one of the points, Metropolis steps on the product of the m keep the posterior exactly
(Andrieu, Doucet and Holenstein 2010).
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, VALUE, Closure, call, opened
from irlx.compiled.jit import kernel
from irlx.compiled.vector import add_scaled, copy, dot, fill
from irlx.mcmc.hamiltonian.proposal import pick
from irlx.methods.hierarchy.noncentring import Surrogate
from irlx.methods.hierarchy.shared import Constrained
from irlx.model.each_subject import SubjectLikelihood

PARTS = 8  # the population gives one in so many points, which bounds the weights
NEWTON_STEPS = 2


class Work(NamedTuple):
    """Part 0 of a mixture is the population, and part c + 1 comes from surrogate c."""

    likelihood: Ints
    gradient: Floats  # (n, C, k) and
    curvature: Floats  # (n, C, k, k) of the surrogates
    newton: int  # steps towards each part's peak
    favoured: Floats  # (C,) half of the shares follow these, and half the subject's Laplace approximations
    centres: Floats  # (n, k)
    factor: Floats  # (k, k)
    present: Floats  # (n, k) z
    values: Floats  # scratch for the likelihood, with the behaviour filled in,
    out: Floats  # and for its gradient
    root: Floats  # (C + 1, k, k) R, where R R' is the precision
    middle: Floats  # (C + 1, k)
    parts: Floats  # (3, C + 1) the shares, log |R|, and scratch
    points: Floats  # (M, k)
    weights: Floats  # (M,)
    scratch: Floats  # (k + 1, k)


@kernel
def _log_density(work: Work, subject: int, z: Floats, wanted: int) -> float:
    for a in range(z.size):
        work.values[a] = work.centres[subject, a] + dot(work.factor[a], z)
    work.values[work.values.size - 1] = subject
    log_density = call(work.likelihood, work.values, work.out, wanted) - 0.5 * dot(z, z)
    return log_density if log_density > -math.inf else -math.inf


@kernel
def _divide(root: Floats, y: Floats, both: bool) -> None:
    """y = R^-T y, or if `both`, (R R')^-1 y."""
    for a in range(y.size if both else 0):
        y[a] = (y[a] - dot(root[a, :a], y[:a])) / root[a, a]
    for a in range(y.size - 1, -1, -1):
        y[a] /= root[a, a]
        add_scaled(y[:a], -y[a], root[a, :a])


@kernel
def _fit_part(work: Work, subject: int, c: int) -> float:
    """Fill in part c + 1, and return Laplace's approximation to its log mass."""
    root, middle = work.root[c + 1], work.middle[c + 1]
    factor, curvature = work.factor, work.curvature[subject, c]
    k, log_size = middle.size, 0.0
    bent, trial = work.scratch[:k], work.scratch[k]
    fill(middle, 0.0)
    for a in range(k):
        add_scaled(middle, work.gradient[subject, c, a] - dot(curvature[a], work.centres[subject]), factor[a])
        fill(bent[a], 0.0)
        for b in range(k):
            add_scaled(bent[a], curvature[a, b], factor[b])
    for a in range(k):
        fill(root[a], 0.0)
        for b in range(a, k):
            add_scaled(root[a], factor[b, a], bent[b])
        for b in range(a + 1):
            rest = root[a, b] - dot(root[a, :b], root[b, :b])
            root[a, b] = math.sqrt(1.0 + max(rest, 0.0)) if a == b else rest / root[b, b]
        log_size += math.log(root[a, a])
    _divide(root, middle, True)
    log_density = _log_density(work, subject, middle, VALUE | GRADIENT if work.newton else VALUE)
    for _ in range(work.newton):
        for a in range(k):
            trial[a] = -middle[a]
        for a in range(k):
            add_scaled(trial, work.out[a], factor[a])
        _divide(root, trial, True)
        add_scaled(trial, 1.0, middle)
        higher = _log_density(work, subject, trial, VALUE | GRADIENT)
        if not higher > log_density:
            break
        copy(middle, trial)
        log_density = higher
    work.parts[1, c + 1] = log_size
    return log_density - log_size


@kernel
def _normalise(x: Floats) -> float:
    """From logarithms to shares. It returns the logarithm of their sum."""
    top, total = -1e300, 1e-300
    for j in range(x.size):
        top = max(top, x[j])
    for j in range(x.size):
        x[j] = math.exp(max(x[j], -1e300) - top)
        total += x[j]
    for j in range(x.size):
        x[j] /= total
    return top + math.log(total)


@kernel
def _log_mixture(work: Work, z: Floats) -> float:
    """log q(z), leaving each part's share of it in parts[2]."""
    u = work.scratch[0]
    for c in range(len(work.middle)):
        fill(u, 0.0)
        for a in range(z.size):
            add_scaled(u[: a + 1], z[a] - work.middle[c, a], work.root[c, a, : a + 1])
        work.parts[2, c] = math.log(work.parts[0, c]) + work.parts[1, c] - 0.5 * dot(u, u)
    return _normalise(work.parts[2])


@kernel
def _integrate_each(pointer: Any, uniforms: Floats, out: Floats, conditional: int) -> float:
    """`uniforms` has three draws for each subject. `out` brings n M k normal draws, after room for (n, k + 1)."""
    work = opened(pointer)
    (n, k), size, share = work.centres.shape, work.weights.size, work.parts[0]
    for i in range(n):
        for c in range(work.favoured.size):
            share[c + 1] = _fit_part(work, i, c)
        _normalise(share[1:])
        for c in range(work.favoured.size):
            share[c + 1] = (share[c + 1] + work.favoured[c]) / 2 * (1 - 1 / PARTS)
        offset = uniforms[3 * i]
        if conditional:  # the first point's position, given that it is the present place
            _log_mixture(work, work.present[i])
            part = pick(work.parts[2], uniforms[3 * i + 1])
            offset *= share[part]
            for c in range(part):
                offset += share[c]
        for j in range(size):
            z, part = work.points[j], pick(share, (offset + j / size) % 1.0)
            at = n * (k + 1) + (i * size + j) * k
            copy(z, out[at : at + k])
            _divide(work.root[part], z, False)
            add_scaled(z, 1.0, work.middle[part])
            if conditional and j == 0:
                copy(z, work.present[i])
            work.weights[j] = _log_density(work, i, z, VALUE) - _log_mixture(work, z)
        out[i * (k + 1) + k] = _normalise(work.weights) - math.log(size)
        copy(out[i * (k + 1) : i * (k + 1) + k], work.points[pick(work.weights, uniforms[3 * i + 2])])
    return 0.0


class Integrated(NamedTuple):
    log_m: Floats  # (n,)
    v: Floats  # (n, k) a place for each subject


class Mixtures:
    """For one thread. If the behaviour `varies`, the surrogates' peaks move with it, so each part climbs a little."""

    def __init__(
        self,
        likelihood: SubjectLikelihood,
        surrogates: Sequence[Surrogate],
        size: int,
        others: int,
        varies: bool,
    ) -> None:
        (n, k), parts = surrogates[0].gradient.shape, len(surrogates) + 1
        self.work = Work(
            likelihood.closure.handle,
            np.ascontiguousarray(np.stack([one.gradient for one in surrogates], axis=1)),
            np.ascontiguousarray(np.stack([one.curvature for one in surrogates], axis=1)),
            NEWTON_STEPS * varies,
            favoured=np.zeros(parts - 1),
            centres=np.zeros((n, k)),
            factor=np.zeros((k, k)),
            present=np.zeros((n, k)),
            values=np.ones(k + 2 + others),
            out=np.zeros(k + 2 + others),
            root=np.tile(np.eye(k), (parts, 1, 1)),
            middle=np.zeros((parts, k)),
            parts=np.zeros((3, parts)),
            points=np.zeros((size, k)),
            weights=np.zeros(size),
            scratch=np.zeros((k + 1, k)),
        )
        self.work.parts[0, 0] = 1 / PARTS
        self.closure = Closure(_integrate_each, self.work, keep=likelihood)
        self.out = np.empty(n * (k + 1 + size * k))

    def __call__(
        self, at: Constrained, favoured: Floats, rng: np.random.Generator, v: Floats | None = None
    ) -> Integrated:
        """`favoured` (C,) sums to 1, and may depend on the population alone. `v` (n, k) is the present place."""
        work, normal, (n, k) = self.work, at.normal, at.normal.centres.shape
        work.centres[...], work.favoured[...], work.values[k + 1 : -1] = normal.centres, favoured, at.others
        work.factor[...] = normal.square
        if v is not None:
            work.present[...] = (v - normal.centres) @ np.linalg.inv(work.factor).T
        rng.standard_normal(out=self.out[n * (k + 1) :])
        self.closure(rng.random(3 * n), self.out, int(v is not None))
        found = self.out[: n * (k + 1)].reshape(n, k + 1)
        return Integrated(found[:, k].copy(), normal.centres + found[:, :k] @ work.factor.T)
