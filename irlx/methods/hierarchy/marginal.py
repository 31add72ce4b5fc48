"""The probability of a new subject's decisions, all together, with their weights integrated over a population.

It is importance sampling in the subject's non-centred coordinates, from the standard normal, a wider one, and the
population. If that is truncated, the number of draws that it takes to get one inside is unbiased for 1 over its mass.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from irlx.arrays import Floats
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Values
from irlx.methods.hierarchy.subjects import SubjectSampler
from irlx.methods.hierarchy.truncation import Truncation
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


def marginal(
    problem: Problem,
    draws: Values,
    rng: np.random.Generator,
    progress: Progress,
) -> Marginal:
    """For the subjects of `problem.decisions`, at each of `draws` (draw, ...)."""

    def population(values: Values) -> tuple[Gaussian, Floats]:
        eta, *others = (
            values.get(block.name, block.prior.moments()[0]) for block in problem.parameters.blocks[1:]
        )
        assert problem.population
        centres, factor = normal_of(values, problem.population.design)
        return Gaussian(eta * centres, eta * factor), np.array(others)

    middle = population({name: x.mean(axis=0) for name, x in draws.items()})
    truncation = Truncation(problem) if problem.planner.loops.any() else None
    sampler = SubjectSampler(SubjectLikelihood(Subjects(problem)), *middle, rng, walls=bool(truncation))
    for length in WINDOWS:
        for _ in range(length):
            sampler.move()
        sampler.refit(0.3)
    size, (n, k) = len(draws["weights"]), sampler.state.v.shape
    log_p, log_squares = np.empty((2, size, n)), np.full(n, -np.inf)
    for draw in range(size):
        progress(draw, size, "new subjects")
        normal, others = population({name: x[draw] for name, x in draws.items()})
        transform, weights = sampler.surrogate.transform(normal), []
        for width in 2 * WIDTHS:
            u = width * rng.normal(size=(n, k)) if width else transform.find(normal.sample(rng))[1]
            state, square = sampler.state_at(u, transform, others), np.sum(u * u, axis=1)
            prior = transform.log_density(state.z)
            parts = np.add(SHARES, (-square / 2, -square / (2 * WIDE**2) - k * np.log(WIDE), prior))
            weights.append(state.log_density + prior - np.logaddexp.reduce(parts))
            if truncation:
                tries = 1 + np.bincount(truncation.rejected(normal, rng)[0].owner, minlength=n)
                weights[-1] += np.where(truncation.holds(state.v), np.log(tries), -np.inf)
        log_p[:, draw] = np.logaddexp.reduce(np.reshape(weights, (2, -1, n)), axis=1) - np.log(len(WIDTHS))
        log_squares = np.logaddexp(log_squares, np.logaddexp.reduce(2 * np.array(weights)))
    samples = np.exp(2 * (logsumexp(log_p, axis=(0, 1)) + np.log(len(WIDTHS))) - log_squares)
    return Marginal(log_p, int(np.sum(~(samples >= ENOUGH))))
