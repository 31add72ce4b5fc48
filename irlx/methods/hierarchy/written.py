"""The shared parameters of a written model, in which each weight says what it varies by.

What one leaves out stays in x, with a PINNED scale. A weight that is not by type takes the first type's mean.
"""

import numpy as np

from irlx.arrays import Floats
from irlx.methods.hierarchy.shared import MeanPrior, Shared
from irlx.methods.hierarchy.truncation import Drawn
from irlx.model.parameters import Block
from irlx.model.priors.standard import PINNED, Spreads, Standard
from irlx.model.priors.student_t import log_kernel
from irlx.model.problem import Problem


class WrittenShared(Shared):
    def __init__(self, problem: Problem) -> None:
        written = problem.model.written
        assert written
        self.written, terms, count = written, written.terms, problem.variation.classes.count
        self.varies, self.typed = np.array([(term.by_subject, term.by_type) for term in terms]).T
        self.tails = np.array([written.parameters[term.parameter].tails for term in terms])
        owners = [written.parameters[term.parameter] for term in terms]
        self.bounded = np.flatnonzero(
            self.varies & [one.link == "logit" and one.role != "reward" for one in owners]
        )
        shifts = [[c in term.covariates for term in terms] for c in range(problem.variation.design.shape[1])]
        effects = np.where(np.reshape(shifts, (-1, len(terms))), written.widths, PINNED)
        self.sizes = np.r_[np.tile(written.prior.scale, (count, 1)), effects]
        super().__init__(problem)
        self.idle = 1.0 - self.varies[self.lower[0]] * self.varies[self.lower[1]]
        self.n_varying = self.varies.sum()
        # For each weight that varies: from its part of x to its slopes.
        self.slopes = self.sizes.T[:, None] * np.eye(len(self.sizes))
        self.slopes[~self.typed, :count, :count] = self.slopes[~self.typed, :1, :count]
        self.slopes = self.slopes[self.varies]

    def own_blocks(self) -> list[Block]:
        k, effects = len(self.varies), self.sizes[self.types.count :]
        widths = np.where(self.varies, self.written.widths, PINNED)
        spread = Block("spread", Spreads(df=tuple(self.tails * self.varies), scale=tuple(widths)), (k,))
        if not len(effects):
            return [spread]
        prior = Standard(df=tuple(np.resize(self.tails, effects.size)), scale=tuple(effects.ravel()))
        return [spread, Block("effects", prior, effects.shape)]

    def prior_of_mean(self) -> MeanPrior | None:
        """Slices would not see a tilt."""
        df = np.array([self.written.prior.df] * self.types.count + [self.tails] * len(self.steps))
        spreads = self.tails * self.varies, np.where(self.varies, self.written.widths, PINNED)
        self._prior = MeanPrior(0.0, 1.0, df, self.sizes, *spreads)
        return None if self.written.tilt else self._prior

    def tied(self, means: Floats) -> Floats:
        return means if means.ndim == 1 else np.where(self.typed, means, means[0])

    def untied(self, by_means: Floats) -> Floats:
        first = np.arange(len(by_means))[:, None] == 0
        return np.where(self.typed, by_means, first * by_means.sum(axis=0))

    def regress(self, x: Floats, seen: Drawn, eta: float, rng: np.random.Generator) -> Floats:
        """For the weights that vary. Each spread is proposed as if its prior were flat, which then alone judges it."""
        prior, varies, k = self._prior, self.varies, len(self.varies)
        if self.switches or "correlation" in self.free.columns or not varies.any():
            return x
        trial, at = x.copy(), self.free.places(["spread"])[varies]
        places = self.scaled.reshape(-1, k).T[varies]
        df = prior.df.T[varies]
        widths = prior.spread_sizes[varies]
        design, y = self.regressors[seen.owner] @ self.slopes, seen.v.T[varies, :, None]
        variance = ((widths * np.exp(x[at])) ** 2)[:, None, None]
        tightness = 2 * rng.standard_gamma((df + 1) / 2) / (df + x[places] ** 2)
        precision = design.mT @ design / variance + tightness[:, None] * np.eye(df.shape[1])
        noise = np.linalg.cholesky(precision) @ rng.normal(size=(*df.shape, 1))
        trial[places] = np.linalg.solve(precision, design.mT @ y / variance + noise)[..., 0]
        if self.truncation and not self._allows(self(trial).means):
            trial = x.copy()
        squares = np.sum((y - design @ trial[places][..., None]) ** 2, axis=(1, 2))
        new, tails = np.sqrt(squares / rng.chisquare(len(seen.v) - 1, len(at))) / widths, self.tails[varies]
        taken = log_kernel(new, tails) - log_kernel(np.exp(x[at]), tails) > -rng.exponential(size=len(at))
        trial[at[taken]] = np.log(new[taken])
        return trial


def shared_of(problem: Problem) -> Shared:
    return WrittenShared(problem) if problem.model.written else Shared(problem)
