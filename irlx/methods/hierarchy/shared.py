"""The parameters that subjects share, as unconstrained coordinates x with their prior.

The mean has the reward prior. With s its scale, each spread is half-t(4, s), and each effect of a typical change in a
covariate is t(4, s). A correlation matrix is LKJ(2): row j of its Cholesky factor is (t, 1), normalised, where t has
the density (1 + |t|^2)^(-(k + 3) / 2).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats
from irlx.mcmc.posterior import Layout, Values
from irlx.methods.hierarchy.truncation import Drawn, Truncation
from irlx.model import priors
from irlx.model.parameters import Block
from irlx.model.population import SUBJECT_WEIGHTS, Gaussian
from irlx.model.priors.half_t import DF, HalfT
from irlx.model.problem import Problem


class Constrained(NamedTuple):
    """Of one x."""

    values: Values
    normal: Gaussian  # of the weights times eta
    others: Floats  # the parameters after eta
    log_prior: float
    gradient: Callable[[Gaussian, Floats], Floats]  # in x, with the prior's, from those in the two above

    @property
    def is_sound(self) -> bool:
        """Whether no spread has underflowed or overflowed."""
        spreads = self.normal.factor.diagonal()
        return math.isfinite(self.log_prior) and bool(np.all((spreads > 0) & (spreads < np.inf)))


class MeanPrior(NamedTuple):
    """A normal or t prior of the mean."""

    loc: float
    scale: float
    df: Floats  # of the mean, and of each effect


def blocks_of(problem: Problem) -> list[Block]:
    """The population's own, less any correlation."""
    population, prior, k = problem.population, problem.model.prior, problem.basis.n_weights
    assert population
    scale = getattr(prior, "scale", prior.moments()[1])
    each = problem.basis.family == "features" or population.kind == "correlated"
    effects = Block("effects", priors.StudentT(df=DF, loc=0, scale=scale), (len(population.steps), k))
    return [
        Block("spread", HalfT(scale=scale), (k if each else 1,)),
        *([effects] if len(population.steps) else []),
    ]


class Shared:
    def __init__(self, problem: Problem) -> None:
        assert problem.population
        self.problem, population, k = problem, problem.population, problem.basis.n_weights
        self.design, self.steps = population.design / population.steps, population.steps[:, None]
        self.truncation = Truncation(problem) if problem.planner.loops.any() else None
        blocks = [*problem.parameters.blocks, *blocks_of(problem)]
        self.fixed = {b.name: np.asarray(b.prior.moments()[0]) for b in blocks if not b.free}
        self.maps = {b.name: b.prior.coordinates() for b in blocks if b.free}
        self.lower = np.tril_indices(k if population.kind == "correlated" else 0, -1)
        tilts = {"correlation": (len(self.lower[0]),)} if len(self.lower[0]) else {}
        self.free = Layout({b.name: b.shape for b in blocks if b.free} | tilts)
        shapes = {b.name: b.shape for b in blocks} | tilts | {SUBJECT_WEIGHTS: (population.size, k)}
        self.layout = Layout(shapes, self.fixed, many=[SUBJECT_WEIGHTS])
        self.others = [block.name for block in problem.parameters.blocks[2:]]
        self.scaled = np.r_[
            tuple(at for name, at in self.free.columns.items() if name in ("weights", "effects"))
        ]
        self.regressors = np.c_[np.ones(population.size), self.design]
        prior = problem.model.prior
        df = np.array([getattr(prior, "df", 1e30)] + [DF] * len(self.steps), float)
        self.mean_prior = (
            MeanPrior(prior.loc, prior.scale, df)
            if isinstance(prior, priors.Normal | priors.StudentT)
            else None
        )

    def _mapped(self, x: Floats) -> tuple[Values, Floats, float]:
        """The values, their derivatives and the prior's gradient (2, d), and the log prior; less any correlation."""
        values, slopes, log_prior = dict(self.fixed), np.zeros((2, len(x))), 0.0
        for name, closure in self.maps.items():
            at = self.free.columns[name]
            out = np.empty((3, at.stop - at.start))
            log_prior += closure(x[at], out.reshape(-1))
            values[name], slopes[:, at] = out[0].reshape(self.free.shapes[name]), out[1:]
        return values, slopes, log_prior

    def __call__(self, x: Floats) -> Constrained:
        values, (stretch, force), log_prior = self._mapped(x)
        columns, eta, spread = self.free.columns, float(values["eta"]), values["spread"][:, None]
        tilt, power = np.eye(len(spread)), len(spread) + 3
        if "correlation" in columns:
            tilt[self.lower] = x[columns["correlation"]] / math.sqrt(power)
        length = np.linalg.norm(tilt, axis=1, keepdims=True)
        rows, effects = tilt / length, values.get("effects", np.empty((0, len(values["weights"]))))
        normal = Gaussian(eta * (values["weights"] + self.design @ effects), eta * spread * rows)

        def gradient(by: Gaussian, by_others: Floats) -> Floats:
            by_rows, total = eta * spread * by.factor, np.zeros(len(x))
            found = dict(zip(self.others, by_others, strict=True))
            found |= {"weights": eta * by.centres.sum(axis=0), "effects": eta * self.design.T @ by.centres}
            found["spread"] = eta * np.sum(by.factor * rows, axis=1)
            found["eta"] = sum(np.vdot(a, b) for a, b in zip(by, normal, strict=True)) / eta
            for name in self.maps:
                total[columns[name]] = np.ravel(found[name])
            total = total * stretch + force
            if "correlation" in columns:
                by_tilt = (by_rows - rows * (np.sum(rows * by_rows, axis=1, keepdims=True) + power)) / length
                total[columns["correlation"]] = by_tilt[self.lower] / math.sqrt(power)
            return total

        values |= {"effects": effects / self.steps, "correlation": (rows @ rows.T)[self.lower]}
        others = np.array([values[name] for name in self.others])
        return Constrained(values, normal, others, log_prior - power * float(np.log(length).sum()), gradient)

    def regress(self, x: Floats, seen: Drawn, eta: float, rng: np.random.Generator) -> Floats:
        """Gibbs steps given the draws `seen`, with each t prior as a mixture over its variance."""
        prior, columns, k = self.mean_prior, self.free.columns, seen.v.shape[1]
        if "correlation" in columns or not prior:
            return x
        x, places, design = x.copy(), self.scaled, self.regressors[seen.owner]
        y = (seen.v / eta - prior.loc) / prior.scale  # in x's units
        slopes, variance = x[places].reshape(-1, k), np.exp(2 * x[columns["spread"]])
        df = prior.df[:, None]
        tightness = 2 * rng.standard_gamma((df + 1) / 2, slopes.shape) / (df + slopes**2)
        precision = design.T @ design / variance[:, None, None] + tightness.T[:, None] * np.eye(len(slopes))
        noise = np.linalg.cholesky(precision) @ rng.normal(size=(k, len(slopes), 1))
        drawn = np.linalg.solve(precision, (design.T @ y / variance).T[..., None] + noise)[..., 0].T
        if not self.truncation or self.truncation.holds(eta * (prior.loc + prior.scale * drawn[:1])).all():
            slopes = drawn
        squares = np.sum((y - design @ slopes).reshape(-1, len(variance)) ** 2, axis=0)
        mixing = rng.standard_gamma((DF + 1) / 2, len(variance)) / (DF / variance + 1)
        shape = (DF + y.size / len(variance)) / 2
        variance = (DF * mixing + squares / 2) / rng.standard_gamma(shape, len(variance))
        x[places], x[columns["spread"]] = slopes.ravel(), np.log(variance) / 2
        return x

    def trade_scale(self, x: Floats, rng: np.random.Generator) -> Floats:
        """Metropolis steps that raise eta and shrink the rewards alike, which changes no choice."""
        prior, columns = self.mean_prior, self.free.columns
        if "eta" not in columns or not prior:
            return x
        scaled = self.scaled
        offset = np.where(scaled < self.problem.basis.n_weights, prior.loc / prior.scale, 0)
        current = self._mapped(x)[2]
        for u in rng.normal(0, 2 / math.sqrt(2 * len(scaled) + 1), 4):
            trial = x.copy()
            trial[scaled] = (x[scaled] + offset) * math.exp(-u) - offset
            trial[columns["spread"]] -= u
            trial[columns["eta"]] += u
            proposed = self._mapped(trial)[2]
            if proposed - current - len(scaled) * u > -rng.exponential():
                x, current = trial, proposed
        return x
