"""Slice moves (Neal 2003) for a population whose trajectories run into cliffs, as when subjects never err.

They need no gradient and no tuning. Each subject moves on an ellipse of the population (Murray, Adams and MacKay
2010). Then, with every subject's z held still, we shift the mean, stretch one spread, and scale everything at once.
"""

import math
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import VALUE, call
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import copy, dot
from irlx.methods.hierarchy.shared import Shared
from irlx.methods.hierarchy.subjects import SubjectSampler
from irlx.model.priors.standard import log_spread_kernel
from irlx.model.priors.student_t import log_kernel

SHIFT, STRETCH, SCALE = range(3)
WIDTH, MOST_TRIES = 4.0, 60


class Place(NamedTuple):
    """In units of the prior's scale. Subject i has the weights `offset + design[i] @ (sizes * slopes) + apart[i]`."""

    slopes: Floats  # (q, k) the mean, and then the effects
    log_spread: Floats  # (k,) or (1,)
    apart: Floats  # (n, k)
    log_density: Floats  # (n,) log-likelihoods


class Ground(NamedTuple):
    likelihood: Ints
    design: Floats  # (n, q)
    df: Floats  # these four are those of `MeanPrior`
    sizes: Floats
    spread_df: Floats
    spread_sizes: Floats
    offset: float
    unit: float  # the prior's scale times eta
    values: Floats  # scratch for the likelihood, with the behaviour filled in,
    out: Floats  # and for its gradient


@kernel
def _log_likelihood(ground: Ground, slopes: Floats, apart: Floats, subject: int) -> float:
    for a in range(apart.size):
        weight = ground.offset + apart[a]
        for r in range(len(slopes)):
            weight += ground.design[subject, r] * ground.sizes[r, a] * slopes[r, a]
        ground.values[a] = ground.unit * weight
    ground.values[ground.values.size - 1] = subject
    return call(ground.likelihood, ground.values, ground.out, VALUE)


@inline
def _log_density(ground: Ground, place: Place) -> float:
    """Of the slopes and the log spreads, given z."""
    total = 0.0
    for i in range(place.log_density.size):
        total += place.log_density[i]
    for r in range(len(place.slopes)):
        for a in range(place.slopes.shape[1]):
            total += log_kernel(place.slopes[r, a], ground.df[r, a])
    for a in range(place.log_spread.size):
        total += log_spread_kernel(place.log_spread[a], ground.spread_df[a])
    return total


@kernel
def _subjects(ground: Ground, place: Place, rows: Floats, work: Floats, rng: np.random.Generator) -> None:
    """`rows` is the Cholesky factor of the correlations, or (1, 1) with one spread. `work` (3, k) is scratch."""
    z, other, trial = work[0], work[1], work[2]
    for i in range(place.log_density.size):
        for a in range(z.size):
            z[a] = rng.standard_normal()
        for a in range(z.size):
            standard = dot(rows[a], z) if len(rows) > 1 else z[a]
            other[a] = (
                ground.spread_sizes[a % len(rows)] * math.exp(place.log_spread[a % len(rows)]) * standard
            )
        level, angle = place.log_density[i] + math.log(rng.random()), 2 * math.pi * rng.random()
        low, high = angle - 2 * math.pi, angle
        for _ in range(MOST_TRIES):
            for a in range(z.size):
                trial[a] = math.cos(angle) * place.apart[i, a] + math.sin(angle) * other[a]
            log_density = _log_likelihood(ground, place.slopes, trial, i)
            if log_density > level:
                copy(place.apart[i], trial)
                place.log_density[i] = log_density
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = low + (high - low) * rng.random()


@kernel
def _together(
    ground: Ground, place: Place, trial: Place, kind: int, way: Floats, rng: np.random.Generator
) -> None:
    """One move of that `kind`. A shift is along `way` (q, k)."""
    (n, k), spreads = place.apart.shape, place.log_spread.size
    level, which = _log_density(ground, place) + math.log(rng.random()), int(spreads * rng.random())
    low = -WIDTH * rng.random()
    high = low + WIDTH
    for _ in range(MOST_TRIES):
        t = low + (high - low) * rng.random()
        growth, shift = (t if kind == SCALE else 0.0), (t if kind == SHIFT else 0.0)
        for a in range(k):
            stretch = t if kind == STRETCH and a % spreads == which else growth
            trial.log_spread[a % spreads] = place.log_spread[a % spreads] + stretch
            for i in range(n):
                trial.apart[i, a] = place.apart[i, a] * math.exp(stretch)
            for r in range(len(way)):
                trial.slopes[r, a] = place.slopes[r, a] * math.exp(growth) + shift * way[r, a]
            trial.slopes[0, a] += ground.offset * math.expm1(growth)
        for i in range(n):
            trial.log_density[i] = _log_likelihood(ground, trial.slopes, trial.apart[i], i)
        if _log_density(ground, trial) + growth * way.size > level:
            for r in range(len(way)):
                copy(place.slopes[r], trial.slopes[r])
            for i in range(n):
                copy(place.apart[i], trial.apart[i])
            copy(place.log_spread, trial.log_spread)
            copy(place.log_density, trial.log_density)
            break
        low, high = (t, high) if t < 0 else (low, t)


@kernel
def _sweep(
    ground: Ground,
    place: Place,
    trial: Place,
    rows: Floats,
    ways: Floats,
    work: Floats,
    rng: np.random.Generator,
) -> None:
    for way in ways:
        _subjects(ground, place, rows, work, rng)
        for kind in range(3):
            _together(ground, place, trial, kind, way, rng)


def sweep(
    shared: Shared, sampler: SubjectSampler, x: Floats, ways: Floats, rng: np.random.Generator
) -> Floats:
    """A sweep for each row of `ways`, a direction of x. It returns x, and leaves the sampler to be recentred."""
    assert shared.mean_prior
    constrained, prior, at = shared(x), shared.mean_prior, shared.free.columns["spread"]
    loc, scale = prior[:2]
    (centres, factor), state, k = constrained.normal, sampler.state, sampler.state.v.shape[1]
    unit, values = float(constrained.values["eta"]) * scale, np.r_[np.ones(k + 1), sampler.others, 0]
    likelihood = sampler.likelihood.closure.handle
    ground = Ground(
        likelihood, shared.regressors, *prior[2:], loc / scale, unit, values, np.empty(len(values))
    )
    parts = x[shared.scaled].reshape(-1, k), x[at], (state.v - centres) / unit, state.log_density
    place, trial = (Place(*(part.copy() for part in parts)) for _ in range(2))
    rows, ways = factor / np.linalg.norm(factor, axis=1, keepdims=True), ways[:, shared.scaled]
    _sweep(ground, place, trial, rows, ways.reshape(len(ways), -1, k).copy(), np.empty((3, k)), rng)
    v, x = unit * (ground.offset + ground.design @ (ground.sizes * place.slopes) + place.apart), x.copy()
    sampler.put(v, sampler.others)
    x[shared.scaled], x[at] = place.slopes.ravel(), place.log_spread
    return x
