"""Tastes that may bend: a mixture of normal priors on the options' utilities, each updated by expectation propagation.

Under each hypothesis the utilities are a line in the features, plus steps at thresholds of them, plus something of each
option's own, each part with a scale of its own. The answers weigh the hypotheses, so tastes bend only as far as they
show. The work is on the m gaps that were asked about, whose prior covariance is K. Each answer is replaced by a normal
site, and (K + the sites' variances)^-1 gives every site's cavity at once (Rasmussen and Williams 2006, chapter 3).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr, softmax

from irlx.arrays import Bools, Floats, Ints
from irlx.data.features import Features
from irlx.mcmc.resampling import resampled

DRAWS, MOST_THRESHOLDS, QUANTILES = 600, 96, (0.2, 0.4, 0.6, 0.8)
# Each row has a prior chance; the line's size, in its usual scales; and the sds in log-odds of the steps at QUANTILES,
# and of an option's own part. The last row stands for one hypothesis at each threshold, with a step of the sd LIMIT.
KINDS = np.array(
    [
        (0.08, 0.35, 0.0, 0.0),
        (0.4, 0.8, 0.0, 0.0),
        (0.3, 1.6, 0.0, 0.0),
        (0.01, 0.8, 0.0, 1.5),
        (0.005, 0.5, 0.0, 4.0),
        (0.01, 0.6, 1.5, 0.0),
        (0.005, 0.6, 4.0, 0.0),
        (0.19, 0.9, 0.0, 0.0),
    ]
)
LIMIT = 10.0
# A logistic curve is nearly this mixture of two probits (Monahan and Stefanski 1992), and a tie's is normal.
SHARES, SLOPES, TIE_VARIANCE = np.array([0.56443, 0.43557]), np.array([0.76863, 0.43525]), np.pi**2
SWEEPS, DAMPING, SETTLED, HOPELESS = 25, 0.8, 0.02, 12.0  # the last two in nats
WARY = 4  # it makes the odds even. The bound should serve those who bend, though they are the fewer
RULED_OUT = 20.0  # log-odds against an answer
SURE = 0.85  # the chance that tastes bend, above which the answers show it
SHOWN = 1.5  # log-odds: the expected sd of a step that they then show


class Bends(NamedTuple):
    """The H hypotheses about N options."""

    line: Floats  # (N, k) the features, in their usual scales
    steps: Floats  # (N, T) whether each option is above each threshold
    names: list[str]  # (T,)
    sds: Floats  # (H, T) of the steps
    kinds: Floats  # (H, 4) as KINDS

    @classmethod
    def of(cls, features: Features, scale: Floats) -> "Bends":
        """A feature with two values cannot bend."""
        x, names, usual = features.given, list[str](), list[bool]()
        steps = [x[:, :0]]
        bending = [j for j in range(x.shape[1]) if len(np.unique(x[:, j])) > 2]
        for j in bending:
            below, most = np.unique(x[:, j])[:-1], max(1, MOST_THRESHOLDS // len(bending))
            coarse = np.quantile(x[:, j], QUANTILES[:: 1 + 3 // most], method="lower")
            fine = (
                below
                if len(below) <= most
                else np.quantile(x[:, j], np.arange(1, most - 2) / (most - 2), method="lower")
            )
            cuts = np.intersect1d(below, np.r_[coarse, fine])
            steps.append(1.0 * (x[:, [j]] > cuts))
            names, usual = (
                names + [f"{features.names[j]}>{cut:.10g}" for cut in cuts],
                [*usual, *np.isin(cuts, coarse)],
            )
        kinds = np.vstack([KINDS[:-1], np.tile(KINDS[-1] / [max(len(names), 1), 1, 1, 1], (len(names), 1))])
        sds = np.vstack([np.outer(KINDS[:-1, 2], usual), LIMIT * np.eye(len(names))])
        return cls((x - x.mean(axis=0)) * scale, np.hstack(steps), names, sds, kinds)

    @property
    def bent(self) -> Bools:
        """(H,) whether each is more than a line."""
        return self.sds.any(axis=1) | (self.kinds[:, 3] > 0)


class Draws(NamedTuple):
    utilities: Floats  # (draw, N)
    share: Floats  # (draw,)
    wary: Floats  # (draw,) the shares if the prior odds of a bend were WARY times as high

    def bound(self, policy: Floats) -> float:
        """The 95th percentile of the regret of `policy` (N,), under those odds."""
        regret = self.utilities.max(axis=1) - self.utilities @ policy
        return float(np.quantile(regret, 0.95, weights=self.wary, method="inverted_cdf"))


class Tastes:
    """One person's."""

    def __init__(self, bends: Bends, rng: np.random.Generator) -> None:
        self.bends, self.rng, self.tie = bends, rng, np.zeros(0, bool)
        self.gaps = sparse.csr_array((0, len(bends.line)))
        self.precision, self.shift = np.zeros((2, len(bends.kinds), 0))  # (H, m) of the sites
        self.chances = bends.kinds[:, 0] / bends.kinds[:, 0].sum()

    def _covariances(self, which: Ints) -> Floats:
        """(which, m, m) K"""
        bends, gaps = self.bends, self.gaps
        line, steps, (_, size, _, own) = (
            gaps @ bends.line,
            gaps @ bends.steps,
            bends.kinds[which].T[..., None, None] ** 2,
        )
        found, plain = size * (line @ line.T) + own * (gaps @ gaps.T).toarray(), which < len(KINDS) - 1
        found[plain] += steps * bends.sds[which[plain], None] ** 2 @ steps.T
        single = LIMIT * steps.T[which[~plain] - len(KINDS) + 1]
        found[~plain] += single[:, :, None] * single[:, None]
        return found

    def absorb(self, gaps: sparse.csr_array, tie: Bools) -> None:
        """Each row of `gaps` (m, N) has 1 for the better option and -1 for the other."""
        self.gaps, self.tie = sparse.vstack([self.gaps, gaps], format="csr"), np.r_[self.tie, tie]
        blank = np.zeros((len(self.chances), len(tie)))
        self.precision, self.shift = np.c_[self.precision, blank + 1e-8], np.c_[self.shift, blank]
        live = np.arange(len(blank))
        covariances, evidence = self._covariances(live), np.full(len(blank), -np.inf)
        for sweep in range(SWEEPS):
            before = evidence[live]
            evidence[live] = self._sweep(live, covariances[live]) + np.log(self.bends.kinds[live, 0])
            behind = evidence.max() - evidence[live]
            moved = np.abs(evidence[live] - before)
            if not len(live := live[(moved > SETTLED) & ((behind < HOPELESS + moved) | (sweep < 1))]):
                break
        self.chances = softmax(evidence)

    def _sweep(self, live: Ints, covariances: Floats) -> Floats:
        """Update all their sites at once, and give the log evidence from before that."""
        noise, centre = 1 / self.precision[live], self.shift[live] / self.precision[live]
        whole = covariances + noise[..., None] * np.eye(noise.shape[1])
        inverse = np.linalg.inv(whole)
        diagonal, solved = np.diagonal(inverse, 0, 1, 2), (inverse @ centre[..., None])[..., 0]
        mean, variance = centre - solved / diagonal, np.maximum(1 / diagonal - noise, 1e-9)
        slopes = SLOPES[:, None, None] / np.sqrt(1 + variance * SLOPES[:, None, None] ** 2)
        z, logs = slopes * mean, np.log(SHARES)[:, None, None]
        log_mass = np.logaddexp(*(logs + log_ndtr(z)))
        hazards = slopes * np.exp(logs - z**2 / 2 - log_mass) / np.sqrt(2 * np.pi)
        slope = hazards.sum(axis=0)
        bend = np.maximum(slope**2 + np.sum(hazards * slopes * z, axis=0), 1e-8)
        precision = np.where(self.tie, 1 / TIE_VARIANCE, 1 / np.maximum(1 / bend - variance, 1.0))
        log_mass = np.where(
            self.tie, -(mean**2 / (wide := variance + TIE_VARIANCE) + np.log(wide)) / 2, log_mass
        )
        self.shift[live] += DAMPING * (precision * (mean + slope / bend) * ~self.tie - self.shift[live])
        self.precision[live] += DAMPING * (precision - self.precision[live])
        terms = 2 * log_mass - np.log(diagonal) + solved**2 / diagonal - centre * solved
        return (terms.sum(axis=1) - np.linalg.slogdet(whole)[1]) / 2

    def draw(self) -> Draws:
        """From the prior, each corrected by the sites of its hypothesis (Matheron's rule)."""
        bends, rng, gaps, half = self.bends, self.rng, self.gaps, DRAWS // 2
        which = np.tile(rng.permutation(resampled(self.chances, half, rng)), 2)

        def noise(sd: Floats, size: int) -> Floats:
            """In opposite pairs, so that the mean under each hypothesis is exact."""
            return sd * np.vstack([z := rng.normal(size=(half, size)), -z])

        line, steps, own = bends.kinds[which, 1:2], bends.sds[which], bends.kinds[which, 3:]
        found = noise(line, bends.line.shape[1]) @ bends.line.T + noise(steps, steps.shape[1]) @ bends.steps.T
        found += noise(own, len(bends.line))
        if size := len(self.tie):
            used, place = np.unique(which, return_inverse=True)
            variances = 1 / self.precision[used]
            inverse = np.linalg.inv(self._covariances(used) + variances[..., None] * np.eye(size))
            missed = (
                (self.shift[used] * variances)[place]
                + noise(np.sqrt(variances[place]), size)
                - (gaps @ found.T).T
            )
            pull = (gaps.T @ (inverse[place] @ missed[..., None])[..., 0].T).T
            found += (pull @ bends.line * line**2) @ bends.line.T + (
                pull @ bends.steps * steps**2
            ) @ bends.steps.T
            found += pull * own**2
        # A normal site leaves a tail that its answer rules out, which matters where a gap can be huge.
        against = np.minimum(gaps[~self.tie] @ found.T + RULED_OUT, 0).sum(axis=0)
        return Draws(found, softmax(against), softmax(against + np.log(WARY) * bends.bent[which]))

    def shown(self) -> tuple[Floats, float]:
        """The root mean square of each step's sd (T,), and of an option's own; or 0, where the answers show little."""
        sds, own = self.bends.sds, self.bends.kinds[:, 3]
        chances = self.chances * (self.chances @ self.bends.bent > SURE)
        steps, size = np.sqrt(chances @ sds**2), np.sqrt(chances @ own**2)
        return steps * (steps > SHOWN), float(size * (size > SHOWN * 2 / 3))
