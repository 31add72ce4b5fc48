"""The posterior over unconstrained coordinates x: the weights, then log eta and logit beta where they are free.

A weight is `loc + scale * x` under a normal prior. Under Beta(a, b) it is `logistic(z)`, where the cubic
`z = 1.6 x + 0.07 x^3` makes a uniform weight nearly normal in x. With the Jacobians, the log densities are
`a log w + b log(1 - w) + log z'` for Beta, and `shape * x - eta / scale` for Gamma.
"""

import math
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats
from irlx.kernels.jit import inline, kernel
from irlx.kernels.likelihood import Likelihood, gradient, log_likelihood, respond
from irlx.kernels.vector import exp

LINEAR, CUBIC = 1.6, 0.07
FARTHEST = 1e8  # beyond it a trajectory has diverged, and planning could overflow
LARGEST_LOG_ETA = 100.0


class Target(NamedTuple):
    likelihood: Likelihood
    bounded: bool  # a Beta prior on the weights, and otherwise a normal one
    prior: tuple[float, float]  # (a, b) or (loc, scale)
    tails: float  # 1 / the degrees of freedom of an unbounded prior, so 0 for a normal one
    eta_prior: tuple[float, float]  # (shape, scale), or (0, value) if eta is fixed
    bias: float  # 0 if it is free
    natural: Floats  # (k + 3,) the weights, eta, beta and the log-likelihood at the last x


@inline
def _logit(x: float) -> float:
    return x * (LINEAR + CUBIC * x * x)


@inline
def _logit_slope(x: float) -> float:
    return LINEAR + 3.0 * CUBIC * x * x


@inline
def _logistic(x: float) -> float:
    return 1.0 / (1.0 + exp(-x))


@inline
def _log_logistic(x: float) -> float:
    return min(x, 0.0) - math.log1p(exp(-abs(x)))


@kernel
def force(target: Target, x: Floats, g: Floats) -> bool:
    """Write the log posterior's gradient at x to g. False if x is out of range."""
    k = target.natural.size - 3
    weights, (a, b), (shape, scale) = target.natural[:k], target.prior, target.eta_prior
    size = 0.0
    for j in range(x.size):
        size += abs(x[j])
    if not size < FARTHEST * x.size or (shape > 0 and x[k] > LARGEST_LOG_ETA):
        return False
    if target.bounded:
        for j in range(k):
            weights[j] = _logistic(_logit(x[j]))
    else:
        for j in range(k):
            weights[j] = a + b * x[j]
    eta = target.natural[k] = math.exp(x[k]) if shape > 0 else scale
    bias = target.natural[k + 1] = target.bias if target.bias > 0 else _logistic(x[x.size - 1])
    respond(target.likelihood, weights, eta, bias)
    by_bias = gradient(target.likelihood, eta, bias, g[:k])
    if shape > 0:
        by_log_eta = 0.0  # the likelihood depends on eta * weights alone
        for j in range(k):
            by_log_eta += weights[j] * g[j]
        g[k] = by_log_eta + shape - eta / scale
    if target.bias == 0:
        g[x.size - 1] = by_bias * bias * (1.0 - bias) + 1.0 - 2.0 * bias
    if target.bounded:
        for j in range(k):
            by_logit = g[j] * weights[j] * (1.0 - weights[j]) + a - (a + b) * weights[j]
            g[j] = by_logit * _logit_slope(x[j]) + 6.0 * CUBIC * x[j] / _logit_slope(x[j])
    else:
        for j in range(k):
            g[j] = g[j] * b - x[j] * (1.0 + target.tails) / (1.0 + target.tails * x[j] ** 2)
    return True


@kernel
def log_posterior(target: Target, x: Floats) -> float:
    """Up to a constant, at the x last given to `force`."""
    k, (a, b), (shape, scale) = target.natural.size - 3, target.prior, target.eta_prior
    total = target.natural[k + 2] = log_likelihood(target.likelihood)
    for j in range(k):
        if target.bounded:
            z = _logit(x[j])
            total += a * min(z, 0.0) - b * max(z, 0.0) - (a + b) * math.log1p(exp(-abs(z)))
            total += math.log(_logit_slope(x[j]))
        elif target.tails:
            total -= 0.5 * (1.0 + 1.0 / target.tails) * math.log1p(target.tails * x[j] ** 2)
        else:
            total -= 0.5 * x[j] ** 2
    if shape > 0:
        total += shape * x[k] - target.natural[k] / scale
    if target.bias == 0:
        total += 2.0 * _log_logistic(x[x.size - 1]) - x[x.size - 1]
    return total


@kernel
def stretch(target: Target, x: Floats, rng: np.random.Generator) -> bool:
    """Under a normal prior, Metropolis steps on u in (w / e^u, eta * e^u), which leaves the likelihood as it is.

    That ridge is narrow and curved when data are plenty, and trajectories only creep along it. True if x moved.
    """
    k, (loc, sd), (shape, scale) = target.natural.size - 3, target.prior, target.eta_prior
    if target.bounded or target.tails or shape == 0:
        return False
    offset, total, squares = loc / sd, 0.0, 0.0
    for j in range(k):
        total, squares = total + x[j] + offset, squares + (x[j] + offset) ** 2
    u, rate = 0.0, math.exp(x[k]) / scale
    current = offset * total - 0.5 * squares - rate
    for _ in range(6):
        v = u + 2.0 * rng.standard_normal() / math.sqrt(2.0 * k + shape)
        c = math.exp(v)
        proposed = offset * total / c - 0.5 * squares / c**2 - rate * c + (shape - k) * v
        if proposed - current > -rng.standard_exponential():
            u, current = v, proposed
    for j in range(k):
        x[j] = (x[j] + offset) * math.exp(-u) - offset
    x[k] += u
    return u != 0.0
