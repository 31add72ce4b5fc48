"""The parameters that subjects share, as unconstrained coordinates x with their prior.

The mean has the reward prior. With s its scale, each spread is half-t(4, s), and each effect of a typical change in a
covariate is t(4, s). A correlation matrix is LKJ(2): row j of its Cholesky factor is (t, 1), normalised, where t has
the density (1 + |t|^2)^(-(k + 3) / 2).

With types, each has a mean. If a subject keeps one type, that is their label, and they have a centre under each label.
Otherwise their likelihood sums the types out, and they have one label, as with no types.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.mcmc.posterior import Layout, Values
from irlx.methods.hierarchy.truncation import Drawn, truncation_of
from irlx.model import priors
from irlx.model.parameters import Block
from irlx.model.population import SUBJECT_WEIGHTS, Gaussian
from irlx.model.priors.half_t import DF, HalfT
from irlx.model.priors.standard import NORMAL, PINNED
from irlx.model.problem import Problem
from irlx.model.types import SHARE_EFFECTS, SHARES
from irlx.model.variation import SUBJECT_TYPE


class Constrained(NamedTuple):
    """Of one x."""

    values: Values
    normal: Gaussian  # of the weights times eta. Its centres are every subject's under each label in turn
    others: Floats  # the parameters after eta, as `SubjectLikelihood` takes them
    offsets: Floats  # (K or 1, k) from a subject's weights times eta to those of each type that they may take
    chances: Floats  # (subjects or 1, labels)
    log_prior: float
    # In x, with the prior's: from those in `normal` and `others`, and each subject's posterior over the labels.
    gradient: Callable[[Gaussian, Floats, Floats], Floats]

    def given(self, rows: Ints) -> Gaussian:
        """With each subject's centre under one label."""
        return Gaussian(self.normal.centres[rows], self.normal.factor)

    @property
    def means(self) -> Floats:
        """(K, k) times eta."""
        return self.values["eta"] * np.atleast_2d(self.values["weights"])

    @property
    def is_sound(self) -> bool:
        """Whether no spread has underflowed or overflowed."""
        spreads = self.normal.factor.diagonal()
        return math.isfinite(self.log_prior) and bool(np.all((spreads > 0) & (spreads < np.inf)))


class MeanPrior(NamedTuple):
    """A normal or t prior of the mean, with those that go with it. Slope (r, j) is scale * sizes[r, j] * x."""

    loc: float
    scale: float
    df: Floats  # (q, k) of the means, and of each effect
    sizes: Floats  # (q, k)
    spread_df: Floats  # (k,) or (1,)
    spread_sizes: Floats  # likewise


class Shared:
    idle: Floats | float = 0.0  # 1 for each of the correlations that the model leaves out
    bounded: Ints = np.empty(0, np.int64)  # the weights by subject whose links have two bounds
    n_varying = 0  # weights that are correlated, if not all are

    def __init__(self, problem: Problem) -> None:
        assert problem.population
        self.problem, population, k = problem, problem.population, problem.basis.n_weights
        self.design, self.steps = population.design / population.steps, population.steps[:, None]
        self.truncation = truncation_of(problem) if problem.planner.loops.any() else None
        self.types, n = problem.variation.classes, population.size
        count, self.switches = self.types.count, self.types.per != "subject"
        self.n_labels = 1 if self.switches else count
        self.blocks = blocks = [*problem.variation.parameters(problem.parameters).blocks, *self.own_blocks()]
        self.fixed = {b.name: np.asarray(b.prior.moments()[0]) for b in blocks if not b.free}
        self.maps = {b.name: b.prior.coordinates() for b in blocks if b.free}
        self.lower = np.tril_indices(k if population.kind == "correlated" else 0, -1)
        tilts = {"correlation": (len(self.lower[0]),)} if len(self.lower[0]) else {}
        shapes = {b.name: b.shape for b in blocks}
        self.free = Layout({name: shapes[name] for name in self.maps} | tilts)
        own = {SUBJECT_WEIGHTS: (n, k)} | ({SUBJECT_TYPE: (n,)} if self.n_labels > 1 else {})
        self.layout = Layout(shapes | tilts | own, [*self.fixed, SUBJECT_TYPE], own)
        summed = {"offsets": (count, k)} | {b.name: b.shape for b in self.types.blocks}
        behaviour = {b.name: b.shape for b in problem.parameters.blocks[2:]}
        self.others = Layout(behaviour | summed if self.switches else behaviour)
        self.scaled = np.r_[self.free.columns["weights"], self.free.columns.get("effects", slice(0))]
        means = np.full((1, count), 1 / count) if self.switches else np.eye(count)
        self.regressors = np.c_[means.repeat(n, axis=0), np.tile(self.design, (self.n_labels, 1))]
        self.mean_prior = self.prior_of_mean()

    def own_blocks(self) -> list[Block]:
        """The population's, less any correlation."""
        problem, prior, k = self.problem, self.problem.model.prior, self.problem.basis.n_weights
        scale = getattr(prior, "scale", prior.moments()[1])
        each = problem.basis.family == "features" or problem.variation.kind == "correlated"
        effects = Block("effects", priors.StudentT(df=DF, loc=0, scale=scale), (len(self.steps), k))
        spread = Block("spread", HalfT(scale=scale), (k if each else 1,))
        return [spread, effects] if len(self.steps) else [spread]

    def prior_of_mean(self) -> MeanPrior | None:
        prior, spreads = self.problem.model.prior, np.ones(self.free.shapes["spread"])
        if not isinstance(prior, priors.Normal | priors.StudentT):
            return None
        df = np.array([getattr(prior, "df", NORMAL)] * self.types.count + [DF] * len(self.steps), float)
        sizes = np.ones((len(df), self.problem.basis.n_weights))
        return MeanPrior(prior.loc, prior.scale, df[:, None] * sizes, sizes, DF * spreads, spreads)

    def tied(self, means: Floats) -> Floats:
        """The types' weights, from what x has for them. It is linear, and `untied` is its transpose."""
        return means

    def untied(self, by_means: Floats) -> Floats:
        return by_means

    def conditions(self, values: Values, factor: Floats) -> tuple[Gaussian, Floats, Floats]:
        """The `normal`, `others` and `offsets` of `Constrained`."""
        eta, means = float(values["eta"]), values["weights"].reshape(self.types.count, -1)
        slopes = np.concatenate([means, values["effects"] * self.steps]) if len(self.steps) else means
        offsets = eta * (means - means.mean(axis=0)) if self.switches else 0 * means[:1]
        named = values | {"offsets": offsets}
        others = np.concatenate([named[name].ravel() for name in self.others.shapes])
        return Gaussian(self.regressors @ (eta * slopes), eta * factor), others, offsets

    def locate(self, values: Values) -> Floats:
        """The x with those of its values, and 0 elsewhere. Its spreads are NaN."""
        x = np.zeros(self.free.size)
        for name, prior, *_ in self.blocks:
            if name in values and name in self.maps:
                x[self.free.columns[name]] = prior.locate(np.ravel(values[name]))
        x[self.free.columns["spread"]] = np.nan
        return x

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
        rows, power, count = np.eye(len(spread)), (self.n_varying or len(spread)) + 3, self.types.count
        values["weights"], tilts = self.tied(values["weights"]), np.maximum(1 - self.idle, PINNED)
        if "correlation" in columns:
            rows[self.lower] = tilts * (tilt := x[columns["correlation"]]) / math.sqrt(power)
            rows /= (length := np.linalg.norm(rows, axis=1, keepdims=True))
            values["correlation"] = (rows @ rows.T)[self.lower]
            log_prior -= power * float(np.log(length).sum()) + float(np.sum(self.idle * tilt**2)) / 2
        values |= {"effects": values["effects"] / self.steps} if len(self.steps) else {}
        normal, others, offsets = self.conditions(values, spread * rows)
        chances = self.types.chances(values)[:, 0] if self.n_labels > 1 else np.ones((1, 1))

        def gradient(by: Gaussian, by_others: Floats, labelled: Floats) -> Floats:
            total, found = np.zeros(len(x)), self.others.named(by_others)
            by_slopes = eta * (self.regressors.T @ by.centres)
            found |= {"weights": by_slopes[:count], "effects": by_slopes[count:]}
            found["spread"] = eta * np.vecdot(by.factor, rows)
            found["eta"] = (np.vdot(by.centres, normal.centres) + np.vdot(by.factor, normal.factor)) / eta
            if self.switches:
                found["weights"] += eta * (found["offsets"] - found["offsets"].mean(axis=0))
                found["eta"] += np.vdot(found["offsets"], offsets) / eta
            elif count > 1:
                surplus = labelled - chances
                found[SHARES] = surplus.sum(axis=0) / values[SHARES]
                found |= {SHARE_EFFECTS: self.types.design.T @ surplus} if len(self.types.steps) else {}
            found["weights"] = self.untied(found["weights"])
            for name in self.maps:
                total[columns[name]] = found[name].ravel()
            total = total * stretch + force
            if "correlation" in columns:
                by_rows = eta * spread * by.factor
                by_tilt = (by_rows - rows * (np.sum(rows * by_rows, axis=1, keepdims=True) + power)) / length
                total[columns["correlation"]] = (
                    tilts * by_tilt[self.lower] / math.sqrt(power) - self.idle * tilt
                )
            return total

        return Constrained(values, normal, others, offsets, chances, log_prior, gradient)

    def regress(self, x: Floats, seen: Drawn, eta: float, rng: np.random.Generator) -> Floats:
        """Gibbs steps given the draws `seen`, with each t prior as a mixture over its variance."""
        prior, columns, k = self.mean_prior, self.free.columns, seen.v.shape[1]
        if not prior or self.switches or "correlation" in columns:
            # Only walls hold trajectories back enough to need this.
            return self._redraw(x, seen, prior.scale * eta, rng) if prior and self.truncation else x
        x, places, design = x.copy(), self.scaled, self.regressors[seen.owner]
        y = (seen.v / eta - prior.loc) / prior.scale  # in x's units
        slopes, variance = x[places].reshape(-1, k), np.exp(2 * x[columns["spread"]])
        df = prior.df
        tightness = 2 * rng.standard_gamma((df + 1) / 2, slopes.shape) / (df + slopes**2)
        precision = design.T @ design / variance[:, None, None] + tightness.T[:, None] * np.eye(len(slopes))
        noise = np.linalg.cholesky(precision) @ rng.normal(size=(k, len(slopes), 1))
        drawn = np.linalg.solve(precision, (design.T @ y / variance).T[..., None] + noise)[..., 0].T
        if self._allows(eta * (prior.loc + prior.scale * drawn[: self.n_labels])):
            slopes = drawn
        squares = np.sum((y - design @ slopes).reshape(-1, len(variance)) ** 2, axis=0)
        mixing = rng.standard_gamma((DF + 1) / 2, len(variance)) / (DF / variance + 1)
        shape = (DF + y.size / len(variance)) / 2
        variance = (DF * mixing + squares / 2) / rng.standard_gamma(shape, len(variance))
        x[places], x[columns["spread"]] = slopes.ravel(), np.log(variance) / 2
        return x

    def _redraw(self, x: Floats, seen: Drawn, unit: float, rng: np.random.Generator) -> Floats:
        """Propose the slopes, and then the covariance, as if x's prior were flat. So that prior alone judges them.

        The least change that fits leaves any offsets as they are.
        """
        here, (m, k), at = self(x), seen.v.shape, self.free.columns["spread"]
        for slopes in (True, False)[: 1 + (m > k + 1)]:
            trial, z = x.copy(), rng.normal(size=(m, k))
            apart = (seen.v - here.normal.centres[seen.owner]) / unit
            if slopes:
                noisy = apart + z @ here.normal.square.T / unit
                trial[self.scaled] += np.linalg.lstsq(self.regressors[seen.owner], noisy)[0].ravel()
            elif "correlation" in self.free.columns:  # inverse Wishart
                half = np.linalg.qr(apart).R.T
                root = np.linalg.cholesky(half @ np.linalg.solve(z.T @ z, half.T))
                trial[at], tilt = np.log(np.linalg.norm(root, axis=1)), root / root.diagonal()[:, None]
                trial[self.free.columns["correlation"]] = tilt[self.lower] * math.sqrt(k + 3)
            else:
                ours, standard = (np.linalg.norm(y.reshape(-1, len(x[at])), axis=0) for y in (apart, z))
                trial[at] = np.log(ours / standard)
            there = self(trial)
            if there.log_prior - here.log_prior > -rng.exponential() and self._allows(there.means):
                x, here = trial, there
        return x

    def _allows(self, means: Floats) -> bool:
        return not self.truncation or bool(self.truncation.holds(means).all())

    def trade_scale(self, x: Floats, rng: np.random.Generator) -> Floats:
        """Metropolis steps that raise eta and shrink the rewards alike, which changes no choice."""
        prior, columns = self.mean_prior, self.free.columns
        if "eta" not in columns or not prior:
            return x
        scaled = self.scaled
        offset = np.where(scaled < columns["weights"].stop, prior.loc / prior.scale, 0)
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
