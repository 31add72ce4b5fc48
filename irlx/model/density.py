"""A problem's posterior as a density for the general sampler: its priors' closures, then its evidence's."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, VALUE, Closure, call, opened, stacked
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import copy
from irlx.mcmc.density import Density
from irlx.mcmc.posterior import Values
from irlx.model.agents import SoftBellman
from irlx.model.finite_values import inside
from irlx.model.one_step import is_one_step, log_likelihoods
from irlx.model.parameters import Block, Parameters
from irlx.model.priors import Distribution, Gamma, Normal, StudentT
from irlx.model.problem import Problem
from irlx.model.terms import summed
from irlx.model.written.problem import WrittenProblem

FARTHEST = 1e8  # beyond it a trajectory has diverged, and planning could overflow
BATCH = 32


class Segment(NamedTuple):
    """A run of free parameters that one prior maps."""

    prior: Distribution
    place: int  # among the flat parameters
    size: int


class PosteriorFactors(NamedTuple):
    priors: Ints  # a closure for each segment
    starts: Ints  # (segments + 1,) of each in x
    places: Ints  # (segments,)
    likelihood: Ints
    values: Floats  # (P,) the parameters, with the fixed ones filled in
    by_values: Floats  # (P,) scratch
    mapped: Floats  # (3 d,) scratch for the priors


@inline
def _log_prior(factors: PosteriorFactors, x: Floats, wanted: int) -> float:
    total = 0.0
    for block in range(factors.places.size):
        low, high = factors.starts[block], factors.starts[block + 1]
        total += call(factors.priors[block], x[low:high], factors.mapped[3 * low : 3 * high], wanted)
        copy(factors.values[factors.places[block] :], factors.mapped[3 * low : 2 * low + high])
    return total


@kernel
def _log_posterior(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    factors, size = opened(pointer), 0.0
    for j in range(x.size):
        size += abs(x[j])
    log_prior = _log_prior(factors, x, wanted) if size < FARTHEST * x.size else -math.inf
    if log_prior == -math.inf:
        return log_prior
    log_likelihood = call(factors.likelihood, factors.values, factors.by_values, wanted)
    for block in range(factors.places.size if wanted & GRADIENT else 0):
        low, high = factors.starts[block], factors.starts[block + 1]
        g, stretch = out[low:high], factors.mapped[2 * low + high :]
        copy(g, factors.mapped[low + 2 * high : 3 * high])
        for j in range(g.size):
            g[j] += factors.by_values[factors.places[block] + j] * stretch[j]
    if wanted & VALUE:
        copy(out[x.size :], factors.values)
        out[x.size + factors.values.size] = log_likelihood
    return log_prior + log_likelihood


@kernel
def _along_ridges(pointer: Any, x: Floats, uniforms: Floats, _: int) -> float:
    """Metropolis steps on u in (w / e^u, eta * e^u) and in w + u, where those leave the likelihood as it is.

    Such a ridge is narrow when data are plenty, and trajectories only creep along it.
    """
    factors, offset, trial, first, k, eta, shifts = opened(pointer)  # x[first : first + k] are the weights
    moved, current = 0.0, _log_prior(factors, x, VALUE)
    for i in range(0, uniforms.size, 2):
        size, scales = 7.0 * (uniforms[i] - 0.5) / math.sqrt(2.0 * k + 1), eta >= 0 and not (shifts and i % 4)
        u, shift = size if scales else 0.0, 0.0 if scales else 1.6 * size
        shrink = math.exp(-u)
        copy(trial, x)
        for j in range(first, first + k):
            trial[j] = (x[j] + offset) * shrink - offset + shift
        trial[max(eta, 0)] += u
        proposed = _log_prior(factors, trial, VALUE)
        if proposed - current - k * u > math.log(uniforms[i + 1]):
            copy(x, trial)
            moved, current = 1.0, proposed
    return moved


class PosteriorDensity(Density):
    """One agent's. Its record is the flat parameters and the log-likelihood."""

    layout: Parameters

    def __init__(self, problem: Problem) -> None:
        self.problem, self.layout, size = problem, problem.parameters, problem.dynamics.size
        planning = problem.planner.cost + 20 * size.pairs + problem.basis.cost
        self.cost = planning if problem.needs_plans else 1
        self.cost += sum(kind.gaps.nnz + 20 * len(kind.counts) for kind in problem.owned)
        self.expensive = problem.planner.network is not problem.dynamics
        self.arrange([self.segment(block) for block in self.layout.blocks if block.free])
        model, alone = problem.model, len(problem.owned) == len(problem.other_evidence)
        weights_alone = alone and model.is_logit and self.dimension == problem.basis.n_weights
        self.concave = weights_alone and (problem.is_concave or not problem.needs_plans)
        if not problem.needs_plans:
            self.turn = 0.6
        if weights_alone and is_one_step(problem) and not problem.other_evidence:
            self.batch = BATCH

    def segment(self, block: Block) -> Segment:
        return Segment(block.prior, self.layout.place(block.name), math.prod(block.shape))

    def arrange(self, segments: list[Segment]) -> None:
        """x holds their coordinates, in this order."""
        self.segments, self.starts = segments, np.cumsum([0, *(one.size for one in segments)])
        self.priors, self.dimension = [one.prior.coordinates() for one in segments], int(self.starts[-1])

    def _factors(self, likelihood: Ints) -> PosteriorFactors:
        places, values = np.array([one.place for one in self.segments]), self.layout.flat({})
        scratch = 0 * values, np.zeros(3 * self.dimension)
        return PosteriorFactors(stacked(self.priors), self.starts, places, likelihood, values, *scratch)

    def likelihood(self) -> Closure:
        return self.problem.fresh().closure()

    def locate(self, values: Values) -> Floats:
        """The x (..., d) of those values."""
        lead = values["weights"].shape[: -len(self.layout.shapes["weights"])]
        flat = self.layout.flat(values, lead)
        parts = (prior.locate(flat[..., at : at + size].ravel()) for prior, at, size in self.segments)
        return np.concatenate([x.reshape(*lead, -1) for x in parts], axis=-1)

    def evaluator(self) -> Closure:
        return self._with(self.likelihood())

    def _with(self, likelihood: Closure) -> Closure:
        return Closure(_log_posterior, self._factors(likelihood.handle), keep=[*self.priors, likelihood])

    def at_each(self, evaluate: Closure, x: Floats) -> tuple[Floats, Floats]:
        if self.batch == 1:
            return super().at_each(evaluate, x)
        log_prior, records = super().at_each(self._with(summed([], self.layout.size)), x)
        values = self.layout.named(records)
        records[:, -1] = log_likelihoods(self.problem, values["eta"][:, None] * values["weights"])
        return log_prior + records[:, -1], records

    def own_move(self) -> Closure | None:
        model, prior, k = self.problem.model, self.problem.model.prior, self.problem.basis.n_weights
        scale_free = all(kind.scale_free for kind in self.problem.other_evidence)
        if not (scale_free and isinstance(prior, Normal | StudentT)):
            return None
        factors, trial = self._factors(np.zeros(0, np.int64)), np.empty(self.dimension)
        in_x = dict(zip(factors.places.tolist(), self.starts.tolist(), strict=False))
        eta = in_x[self.layout.place("eta")] if isinstance(model.noise.prior, Gamma) else -1
        shifts = not (
            self.problem.needs_plans
            or model.gamma
            or any((kind.gaps @ np.ones(k)).any() for kind in self.problem.owned)
        )
        data = factors, prior.loc / prior.scale, trial, in_x[self.layout.place("weights")], k, eta, shifts
        return Closure(_along_ridges, data, keep=self.priors) if shifts or eta >= 0 else None

    def start(self, rng: np.random.Generator) -> Floats:
        x = np.concatenate([prior.start(rng, size) for prior, _, size in self.segments])
        planner, basis = self.problem.planner, self.problem.basis
        if isinstance(self.problem, WrittenProblem) and not self.problem.is_possible(x * self.problem.scales):
            return self._within_constraint(x)
        if planner.loops.any() and not self.problem.model.written:
            return self._within_constraint(x)
        # A round that pays is worth so much as to trap a chain.
        if planner.gamma == 1 and basis.family != "features":
            x[: basis.n_weights] = -np.abs(x[: basis.n_weights])
        return x

    def guesses(self, count: int, rng: np.random.Generator) -> Floats:
        """Opposite pairs, of many lengths. Whatever is not a weight starts as the prior has it."""
        guesses, k = super().guesses(count, rng), self.problem.basis.n_weights
        if not self.problem.planner.loops.any():  # there a shrunken start may have infinite values
            guesses[:, :k] *= 10 ** rng.uniform(-2, 0.3, (count, 1))
            guesses[1::2, :k] = -guesses[: count - 1 : 2, :k]
        return guesses

    @cached_property
    def _inside(self) -> Floats:
        """(k,) in x. Unless the model is a written one, the prior is normal or t."""
        problem, prior = self.problem, self.problem.model.prior
        if isinstance(problem, WrittenProblem):
            return prior.locate(problem.inside())
        assert isinstance(prior, Normal | StudentT)
        soft = isinstance(problem.model.agent, SoftBellman)
        size = max(prior.scale, 1 / problem.model.eta_prior.moments()[0]) if soft else prior.scale
        return (inside(problem.planner, problem.basis, soft) * size - prior.loc) / prior.scale

    def _within_constraint(self, x: Floats) -> Floats:
        """Halfway from a point inside to the last finite one on the way to `x`."""
        inner = np.r_[self._inside, 0 * x[len(self._inside) :]]
        evaluate, out = self.evaluator(), np.zeros(self.dimension + self.layout.size + 1)
        way = x - inner
        shares = (t for t in 0.5 ** np.arange(30) if np.isfinite(evaluate(inner + t * way, out, VALUE)))
        return inner + next(shares, 0.0) / 2 * way
