"""The probability of a new subject's evidence, all together, with their weights integrated over a population.

It is importance sampling in the subject's non-centred coordinates, from the standard normal, a wider one, and the
population. If that is truncated, the number of draws that it takes to get one inside is unbiased for 1 over its mass.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from irlx.arrays import Floats
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Values
from irlx.methods.hierarchy.subjects import SubjectSampler
from irlx.methods.hierarchy.written import shared_of
from irlx.model.each_subject import SubjectLikelihood, Subjects
from irlx.model.population import Gaussian, normal_of
from irlx.model.problem import Problem

WIDE = 2.0
WIDTHS = (1.0, 1.0, 1.0, 1.0, WIDE, 0.0)  # of the samples in one estimate; 0 draws from the population
SHARES = np.log([4 / 6, 1 / 6, 1 / 6])[:, None]
WINDOWS = (4, 4, 8, 16, 32)  # steps between refits
ENOUGH = 25  # effective samples of a subject


class Marginal(NamedTuple):
    log_p: Floats  # (2, draw, subjects) two independent estimates, whose exponentials are unbiased
    rough: int  # subjects whose total rests on too few samples

    @property
    def averaged(self) -> Floats:
        """(subjects,) over the draws."""
        return logsumexp(self.log_p, axis=(0, 1)) - np.log(2 * self.log_p.shape[1])


def marginal(problem: Problem, draws: Values, rng: np.random.Generator, progress: Progress) -> Marginal:
    """For the subjects of `problem`, with their covariates and any types summed out, at each of `draws` (draw, ...)."""
    types, parts = problem.types, [(problem, draws, np.zeros(len(draws["weights"])))]
    if types and types.per == "subject":
        one, chances = replace(problem, types=None), np.log(types.chances(draws)[:, :, 0] + 1e-300)
        parts = [(one, problem.variation.of_type(draws, j), chances[..., j]) for j in range(types.count)]
    each = zip(*(_sums(*part, rng, progress) for part in parts), strict=True)
    log_sums, log_squares = (logsumexp(x, axis=0) for x in each)
    samples = np.exp(2 * logsumexp(log_sums, axis=(0, 1)) - log_squares)
    return Marginal(log_sums - np.log(len(WIDTHS)), int(np.sum(~(samples >= ENOUGH))))


def _sums(
    problem: Problem, draws: Values, log_chances: Floats, rng: np.random.Generator, progress: Progress
) -> tuple[Floats, Floats]:
    """The log sums of the importance weights (2, draw, subjects) and of their squares, under one label."""
    assert problem.population
    shared, defaults = shared_of(problem), problem.parameters.values()
    design, truncation = problem.population.design, shared.truncation

    def population(values: Values) -> tuple[Gaussian, Floats, Floats]:
        factor = normal_of(problem.variation.of_type(values, 0), design).factor
        return shared.conditions(defaults | values, factor)

    normal, others, _ = population({name: x.mean(axis=0) for name, x in draws.items()})
    sampler = SubjectSampler(
        SubjectLikelihood(Subjects(problem)), normal, others, rng, walls=bool(truncation)
    )
    for length in WINDOWS:
        for _ in range(length):
            sampler.move()
        sampler.refit(0.3)
    size, (n, k) = len(draws["weights"]), sampler.state.v.shape
    log_sums, log_squares = np.empty((2, size, n)), np.full(n, -np.inf)
    for draw in range(size):
        progress(draw, size, "new subjects")
        normal, others, offsets = population({name: x[draw] for name, x in draws.items()})
        transform, weights = sampler.surrogate.transform(normal), np.empty((2 * len(WIDTHS), n))
        for width, weight in zip(2 * WIDTHS, weights, strict=True):
            u = width * rng.normal(size=(n, k)) if width else transform.find(normal.sample(rng))[1]
            state, square = sampler.state_at(u, transform, others), np.sum(u * u, axis=1)
            prior = transform.log_density(state.z)
            parts = np.add(SHARES, (-square / 2, -square / (2 * WIDE**2) - k * np.log(WIDE), prior))
            weight[:] = log_chances[draw] + state.log_density + prior - np.logaddexp.reduce(parts)
            if truncation:
                tries = 1 + np.bincount(truncation.rejected(normal, offsets, rng)[0].owner, minlength=n)
                weight += np.where(truncation.holds(state.v, offsets), np.log(tries), -np.inf)
        log_sums[:, draw] = np.logaddexp.reduce(weights.reshape(2, -1, n), axis=1)
        log_squares = np.logaddexp(log_squares, np.logaddexp.reduce(2 * weights))
    return log_sums, log_squares
