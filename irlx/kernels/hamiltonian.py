"""Hamiltonian Monte Carlo transitions: leapfrog for a random time, then accept on the change in energy."""

import math
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats
from irlx.kernels.dense import add_product, add_transposed_product
from irlx.kernels.jit import inline, kernel
from irlx.kernels.target import Target, force, log_posterior, stretch
from irlx.kernels.vector import add_scaled, copy, dot, fill

ACCEPT_TARGET = 0.75


class Metric(NamedTuple):
    """The inverse mass matrix D (I + U' (diag(stretch) - I) U) D, with D = diag(scale)."""

    scale: Floats  # (d,)
    directions: Floats  # (rank, d) U, with orthonormal rows
    stretch: Floats  # (rank,)


class Point(NamedTuple):
    x: Floats  # (d,)
    g: Floats  # (d,) the gradient of the log posterior
    natural: Floats  # see Target


class Scratch(NamedTuple):
    x: Floats
    g: Floats
    momentum: Floats
    velocity: Floats
    along: Floats  # (rank,)


@inline
def _correlate(metric: Metric, v: Floats, along: Floats, inverse_root: bool) -> None:
    """v = (I + U' (diag(stretch) - I) U) v, or that matrix to the power -1/2."""
    if along.size:
        fill(along, 0.0)
        add_product(along, metric.directions, v)
        for i in range(along.size):
            along[i] *= (1.0 / math.sqrt(metric.stretch[i]) if inverse_root else metric.stretch[i]) - 1.0
        add_transposed_product(v, metric.directions, along)


@kernel
def _set_velocity(metric: Metric, s: Scratch) -> None:
    for j in range(s.x.size):
        s.velocity[j] = metric.scale[j] * s.momentum[j]
    _correlate(metric, s.velocity, s.along, False)
    for j in range(s.x.size):
        s.velocity[j] *= metric.scale[j]


@kernel
def _leapfrog(target: Target, metric: Metric, s: Scratch, step: float, leaps: int) -> float:
    """Move (s.x, s.momentum), and return minus the kinetic energy there; -inf if the path diverged."""
    for leap in range(leaps):
        add_scaled(s.momentum, step if leap else 0.5 * step, s.g)
        _set_velocity(metric, s)
        add_scaled(s.x, step, s.velocity)
        if not force(target, s.x, s.g):
            return -math.inf
    add_scaled(s.momentum, 0.5 * step, s.g)
    _set_velocity(metric, s)
    return -0.5 * dot(s.momentum, s.velocity)


@kernel
def transitions(
    target: Target,
    metric: Metric,
    point: Point,
    s: Scratch,
    rng: np.random.Generator,
    step: float,
    time: float,
    max_leaps: int,
    gains: Floats,
    history: Point,
) -> tuple[float, float, int]:
    """One transition for each row of `history`, which it fills.

    After transition i the log step size moves by gains[i] * (acceptance - ACCEPT_TARGET), so zero gains leave a
    valid Markov chain. Returns the step size, the summed acceptance probabilities and the gradients taken.
    """
    current, accepted, gradients = 0.0, 0.0, 0
    for i in range(gains.size):
        if stretch(target, point.x, rng) or i == 0:
            force(target, point.x, point.g)
            current = log_posterior(target, point.x)
            copy(point.natural, target.natural)
        for j in range(s.x.size):
            s.momentum[j] = rng.standard_normal()
        before = current - 0.5 * dot(s.momentum, s.momentum)
        _correlate(metric, s.momentum, s.along, True)
        for j in range(s.x.size):
            s.momentum[j] /= metric.scale[j]
        copy(s.x, point.x)
        copy(s.g, point.g)
        # Random steps and times avoid resonance, and let the chain leave places where the curvature is high.
        size = step * rng.uniform(0.7, 1.3)
        leaps = 1 + int(min(time / size, max_leaps) * rng.uniform(0.6, 1.4))
        after, proposed = _leapfrog(target, metric, s, size, leaps), -math.inf
        if after > -math.inf:
            proposed = log_posterior(target, s.x)
        change = after + proposed - before
        chance = math.exp(min(change, 0.0)) if change == change else 0.0
        if rng.random() < chance:
            copy(point.x, s.x)
            copy(point.g, s.g)
            copy(point.natural, target.natural)
            current = proposed
        step = min(step * math.exp(gains[i] * (chance - ACCEPT_TARGET)), 2.0 * time)
        accepted, gradients = accepted + chance, gradients + leaps
        copy(history.x[i], point.x)
        copy(history.g[i], point.g)
        copy(history.natural[i], point.natural)
    return step, accepted, gradients
