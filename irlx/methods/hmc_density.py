"""A problem's posterior as a density for the general sampler."""

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import Closure
from irlx.mcmc.posterior import Draws
from irlx.model.compiled import as_likelihood
from irlx.model.priors import Beta, Gamma, Normal, StudentT
from irlx.model.problem import Problem
from irlx.model.target import LINEAR, Target, log_posterior, stretch


class PosteriorDensity:
    def __init__(self, problem: Problem) -> None:
        self.problem, model, k = problem, problem.model, problem.basis.n_weights
        self.shape = float(model.eta_prior.shape) if isinstance(model.eta_prior, Gamma) else 0.0
        self.dimension, self.record_size = k + (self.shape > 0) + (model.present_bias == "infer"), k + 3
        self.cost = (
            problem.dynamics.size.transitions + 20 * problem.dynamics.n_pairs + problem.basis.matrix.nnz
        )

    def evaluator(self) -> Closure:
        model = self.problem.model
        prior = model.prior
        target = Target(
            as_likelihood(self.problem),
            isinstance(prior, Beta),
            (float(prior.a), float(prior.b)) if isinstance(prior, Beta) else (prior.loc, prior.scale),  # type: ignore[attr-defined]
            1 / prior.df if isinstance(prior, StudentT) else 0.0,
            (self.shape, model.eta_prior.moments()[0]),
            0.0 if model.present_bias == "infer" else float(model.present_bias),
            self.problem.basis.n_weights,
        )
        return Closure(log_posterior, target)

    def own_move(self) -> Closure | None:
        prior = self.problem.model.prior
        if not (isinstance(prior, Normal) and self.shape):
            return None
        return Closure(stretch, (self.problem.basis.n_weights, prior.loc / prior.scale, self.shape))

    def start(self, rng: np.random.Generator) -> Floats:
        x, k, prior = rng.normal(size=self.dimension), self.problem.basis.n_weights, self.problem.model.prior
        if isinstance(prior, Beta):
            x[:k] *= min(1, np.sqrt(1 / prior.a + 1 / prior.b) / LINEAR)
            x[:k] += np.clip(np.log(prior.a / prior.b) / LINEAR, -3, 3)
        if self.shape:
            x[k] = np.log(max(rng.gamma(self.shape), 1e-4) / self.shape)
        return x

    def draws(self, records: Floats) -> Draws:
        return Draws(records[..., :-3], *np.moveaxis(records[..., -3:], -1, 0))
