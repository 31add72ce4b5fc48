"""The log densities that the forest sampler's moves compare, up to constants."""

from typing import Any

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import dot, exp, log
from irlx.methods.forest.layout import Point, Priors, Target
from irlx.model.priors.beta import log_kernel as beta_kernel
from irlx.model.priors.normal import log_kernel as normal_kernel

IMPOSSIBLE = -1e200  # finite, so that differences and multiples stay numbers
INSIDE = 1e-100  # a bounded reward stays above this


@inline
def is_uniform(priors: Priors) -> bool:
    return priors.bounded and priors.a == 1.0 and priors.b == 1.0


@inline
def in_box(reward: float) -> bool:
    return (reward > INSIDE) & (reward < 1.0)


@inline
def log_prior(priors: Priors, reward: float) -> float:
    if not priors.bounded:
        return normal_kernel((reward - priors.mean) ** 2 * (1.0 / priors.variance))
    if is_uniform(priors):
        return 0.0 if in_box(reward) else IMPOSSIBLE
    inside = beta_kernel(log(reward), log(1.0 - reward), priors.a, priors.b)
    return inside if in_box(reward) else IMPOSSIBLE


@kernel
def log_prior_ratios(priors: Priors, new: Floats, old: Floats, out: Floats) -> None:
    """out = log prior(new) - log prior(old). The loop is repeated so that each prior gets its own code."""
    if not priors.bounded:
        for i in range(out.size):
            out[i] = log_prior(priors, new[i]) - log_prior(priors, old[i])
    elif is_uniform(priors):
        for i in range(out.size):
            out[i] = log_prior(priors, new[i])
    else:
        for i in range(out.size):
            out[i] = log_prior(priors, new[i]) - log_prior(priors, old[i])


@inline
def log_likelihood(target: Target, point: Point, eta: float, totals: Floats) -> float:
    """From the gaps of `point`, whose odds it also sets. `totals` is (S,) scratch."""
    gap, odds, first = point.gap, point.odds, target.first_pair
    for pair in range(gap.size):
        odds[pair] = exp(eta * gap[pair])
    for s in range(totals.size):
        totals[s] = total_odds(odds, first[s], first[s + 1])
    normalisers = 0.0
    for s in range(totals.size):
        normalisers += target.visits[s] * log(totals[s])
    return eta * dot(target.counts, gap) - normalisers


@inline
def total_odds(odds: Floats, pair: Any, stop: int) -> float:
    total = 0.0
    while pair < stop:
        total += odds[pair]
        pair += np.uint32(1)
    return total
