"""The posterior over unconstrained coordinates x: the weights, log(eta / its mean) and logit beta, where free.

A weight is `loc + scale * x` under a normal prior. Under Beta(a, b) it is `logistic(z)`, where the cubic
`z = 1.6 x + 0.07 x^3` makes a uniform weight nearly normal in x. With the Jacobians, the log densities are
`a log w + b log(1 - w) + log z'` for Beta, and `shape * (x - eta / mean)` for Gamma.
"""

import math
from typing import Any, NamedTuple

from irlx.arrays import Floats
from irlx.compiled.closure import GRADIENT, VALUE, opened
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import exp
from irlx.model.likelihood import Likelihood, gradient, log_likelihood, respond

LINEAR, CUBIC = 1.6, 0.07
FARTHEST = 1e8  # beyond it a trajectory has diverged, and planning could overflow
LARGEST_LOG_ETA = 100.0


class Target(NamedTuple):
    likelihood: Likelihood
    bounded: bool  # a Beta prior on the weights, and otherwise a normal one
    prior: tuple[float, float]  # (a, b) or (loc, scale)
    tails: float  # 1 / the degrees of freedom of an unbounded prior, so 0 for a normal one
    eta_prior: tuple[float, float]  # (shape, mean), with shape 0 if eta is fixed
    bias: float  # 0 if it is free
    n_weights: int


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


@inline
def _log_prior(target: Target, x: Floats, eta: float) -> float:
    k, (a, b), (shape, scale), total = target.n_weights, target.prior, target.eta_prior, 0.0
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
        total += shape * (x[k] - eta / scale)
    if target.bias == 0:
        total += 2.0 * _log_logistic(x[x.size - 1]) - x[x.size - 1]
    return total


@kernel
def log_posterior(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    """Up to a constant. `out` gets the gradient, and then the weights, eta, beta and the log-likelihood."""
    target = opened(pointer)
    k, g, record = target.n_weights, out[: x.size], out[x.size :]
    weights, (a, b), (shape, scale) = record[:k], target.prior, target.eta_prior
    size = 0.0
    for j in range(x.size):
        size += abs(x[j])
    if not size < FARTHEST * x.size or (shape > 0 and x[k] > LARGEST_LOG_ETA):
        return -math.inf
    if target.bounded:
        for j in range(k):
            weights[j] = _logistic(_logit(x[j]))
    else:
        for j in range(k):
            weights[j] = a + b * x[j]
    eta = record[k] = scale * math.exp(x[k]) if shape > 0 else scale
    bias = record[k + 1] = target.bias if target.bias > 0 else _logistic(x[x.size - 1])
    respond(target.likelihood, weights, eta, bias)
    if wanted & GRADIENT:
        by_bias = gradient(target.likelihood, eta, bias, g[:k])
        if shape > 0:
            by_log_eta = 0.0  # the likelihood depends on eta * weights alone
            for j in range(k):
                by_log_eta += weights[j] * g[j]
            g[k] = by_log_eta + shape * (1.0 - eta / scale)
        if target.bias == 0:
            g[x.size - 1] = by_bias * bias * (1.0 - bias) + 1.0 - 2.0 * bias
        if target.bounded:
            for j in range(k):
                by_logit = g[j] * weights[j] * (1.0 - weights[j]) + a - (a + b) * weights[j]
                g[j] = by_logit * _logit_slope(x[j]) + 6.0 * CUBIC * x[j] / _logit_slope(x[j])
        else:
            for j in range(k):
                g[j] = g[j] * b - x[j] * (1.0 + target.tails) / (1.0 + target.tails * x[j] ** 2)
    if not wanted & VALUE:
        return 0.0
    record[k + 2] = log_likelihood(target.likelihood)
    return record[k + 2] + _log_prior(target, x, eta)


@kernel
def stretch(pointer: Any, x: Floats, luck: Floats, _: int) -> float:
    """Under a normal prior, Metropolis steps on u in (w / e^u, eta * e^u), which leaves the likelihood as it is.

    That ridge is narrow and curved when data are plenty, and trajectories only creep along it. 1 if x moved.
    """
    k, offset, shape = opened(pointer)
    total, squares = 0.0, 0.0
    for j in range(k):
        total, squares = total + x[j] + offset, squares + (x[j] + offset) ** 2
    u, rate = 0.0, shape * math.exp(x[k])
    current = offset * total - 0.5 * squares - rate
    for i in range(0, luck.size, 2):
        v = u + 7.0 * (luck[i] - 0.5) / math.sqrt(2.0 * k + shape)
        c = math.exp(v)
        proposed = offset * total / c - 0.5 * squares / c**2 - rate * c + (shape - k) * v
        if proposed - current > math.log(luck[i + 1]):
            u, current = v, proposed
    for j in range(k):
        x[j] = (x[j] + offset) * math.exp(-u) - offset
    x[k] += u
    return 1.0 if u else 0.0
