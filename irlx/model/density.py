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
from irlx.model.priors import Gamma, Normal, StudentT
from irlx.model.problem import Problem

FARTHEST = 1e8  # beyond it a trajectory has diverged, and planning could overflow


class Terms(NamedTuple):
    priors: Ints  # a closure for each free block
    starts: Ints  # (free + 1,) of each in x
    places: Ints  # (free,) of each among the parameters
    evidence: Ints  # closures
    values: Floats  # (P,) the parameters, with the fixed ones filled in
    slopes: Floats  # (evidence, P) scratch
    mapped: Floats  # (3 d,) scratch for the priors


@inline
def _log_prior(terms: Terms, x: Floats, wanted: int) -> float:
    total = 0.0
    for block in range(terms.places.size):
        low, high = terms.starts[block], terms.starts[block + 1]
        total += call(terms.priors[block], x[low:high], terms.mapped[3 * low : 3 * high], wanted)
        copy(terms.values[terms.places[block] :], terms.mapped[3 * low : 2 * low + high])
    return total


@kernel
def _log_posterior(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    terms, size, log_likelihood = opened(pointer), 0.0, 0.0
    for j in range(x.size):
        size += abs(x[j])
    log_prior = _log_prior(terms, x, wanted) if size < FARTHEST * x.size else -math.inf
    if log_prior == -math.inf:
        return log_prior
    for i in range(len(terms.evidence)):
        log_likelihood += call(terms.evidence[i], terms.values, terms.slopes[i], wanted)
    for block in range(terms.places.size if wanted & GRADIENT else 0):
        low, high = terms.starts[block], terms.starts[block + 1]
        g, stretch = out[low:high], terms.mapped[2 * low + high :]
        copy(g, terms.mapped[low + 2 * high : 3 * high])
        for i in range(len(terms.evidence)):
            gradient = terms.slopes[i, terms.places[block] :]
            for j in range(g.size):
                g[j] += gradient[j] * stretch[j]
    if wanted & VALUE:
        copy(out[x.size :], terms.values)
        out[x.size + terms.values.size] = log_likelihood
    return log_prior + log_likelihood


@kernel
def _trade_scale(pointer: Any, x: Floats, uniforms: Floats, _: int) -> float:
    """Metropolis steps on u in (w / e^u, eta * e^u), which leaves the choices' likelihood as it is.

    That ridge is narrow and curved when data are plenty, and trajectories only creep along it.
    """
    terms, offset, trial = opened(pointer)
    k, moved, current = terms.starts[1], 0.0, _log_prior(terms, x, VALUE)
    for i in range(0, uniforms.size, 2):
        u = 7.0 * (uniforms[i] - 0.5) / math.sqrt(2.0 * k + 1)
        shrink = math.exp(-u)
        copy(trial, x)
        for j in range(k):
            trial[j] = (x[j] + offset) * shrink - offset
        trial[k] += u
        proposed = _log_prior(terms, trial, VALUE)
        if proposed - current - k * u > math.log(uniforms[i + 1]):
            copy(x, trial)
            moved, current = 1.0, proposed
    return moved


class PosteriorDensity(Density):
    def __init__(self, problem: Problem) -> None:
        self.problem, self.layout, size = problem, problem.parameters, problem.dynamics.size
        self.free = [block for block in problem.parameters.blocks if block.free]
        self.starts = np.cumsum([0, *(math.prod(block.shape) for block in self.free)])
        self.priors = [block.prior.coordinates() for block in self.free]
        self.dimension = int(self.starts[-1])
        self.cost = (
            problem.planner.cost + 20 * size.pairs + problem.basis.matrix.nnz if problem.needs_plans else 1
        )
        if compared := problem.comparisons:
            self.cost += compared.gaps.nnz + 20 * len(compared.counts)
        self.expensive = problem.planner.network is not problem.dynamics

    def _terms(self, evidence: list[Closure]) -> Terms:
        places = np.array([self.layout.columns[block.name].start for block in self.free])
        values = np.concatenate([x.ravel() for x in self.problem.parameters.values().values()])
        slopes, mapped = np.zeros((len(evidence), len(values))), np.zeros(3 * self.dimension)
        return Terms(stacked(self.priors), self.starts, places, stacked(evidence), values, slopes, mapped)

    def closures(self) -> list[Closure]:
        return [kind.closure(self.problem) for kind in self.problem.evidence]

    def locate(self, values: Values) -> Floats:
        """The x (..., d) of those values. Each map rises, so bisection inverts it."""
        found, lead = [], values["weights"].shape[:-1]
        for block, prior in zip(self.free, self.priors, strict=True):
            wanted = np.ravel(values[block.name])
            (low, high), out = np.full((2, len(wanted)), [[-90.0], [90.0]]), np.empty(3 * len(wanted))
            for _ in range(50):
                prior(middle := (low + high) / 2, out)
                low, high = np.where(out[: len(wanted)] < wanted, (middle, high), (low, middle))
            found.append(middle.reshape(*lead, -1))
        return np.concatenate(found, axis=-1)

    def evaluator(self) -> Closure:
        evidence = self.closures()
        return Closure(_log_posterior, self._terms(evidence), keep=[*self.priors, *evidence])

    def own_move(self) -> Closure | None:
        model = self.problem.model
        scale_free = all(kind.scale_free for kind in self.problem.other_evidence)
        if not (scale_free and isinstance(model.eta_prior, Gamma)):
            return None
        if not isinstance(model.prior, Normal | StudentT):
            return None
        data = self._terms([]), model.prior.loc / model.prior.scale, np.empty(self.dimension)
        return Closure(_trade_scale, data, keep=self.priors)

    def start(self, rng: np.random.Generator) -> Floats:
        x = np.concatenate([block.prior.start(rng, math.prod(block.shape)) for block in self.free])
        planner, basis = self.problem.planner, self.problem.basis
        if planner.loops.any():
            return self._within_constraint(x)
        if (
            planner.gamma == 1 and basis.family != "features"
        ):  # a round that pays is worth so much as to trap a chain
            x[: basis.n_weights] = -np.abs(x[: basis.n_weights])
        return x

    @cached_property
    def _inside(self) -> Floats:
        problem = self.problem
        return inside(problem.planner, problem.basis, isinstance(problem.model.agent, SoftBellman))

    def _within_constraint(self, x: Floats) -> Floats:
        """Halfway from a point inside to the last finite one on the way to `x`. The prior is normal or t."""
        model, k = self.problem.model, self.problem.basis.n_weights
        assert isinstance(model.prior, Normal | StudentT)
        weights = self._inside * model.prior.scale
        if isinstance(model.agent, SoftBellman):
            weights = self._inside * max(model.prior.scale, 1 / model.eta_prior.moments()[0])
        inner = np.r_[(weights - model.prior.loc) / model.prior.scale, 0 * x[k:]]
        evaluate, out = self.evaluator(), np.zeros(self.dimension + self.layout.size + 1)
        shares = (
            t for t in 0.5 ** np.arange(30) if np.isfinite(evaluate(inner + t * (x - inner), out, VALUE))
        )
        return inner + next(shares, 0.0) / 2 * (x - inner)
