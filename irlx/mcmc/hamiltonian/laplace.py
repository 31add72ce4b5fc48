"""Sample a density that is nearly normal by independence Metropolis steps from its Laplace approximation.

A proposal does not depend on the chain's state, so a step needs no gradient, and many are evaluated together. It is a
mixture of two Student's t: one close to normal, and a wide one that keeps the weights bounded. Warm-up moves its mean
and covariance to those of its own draws, weighted, which serves a density that is skewed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from irlx.arrays import Floats
from irlx.mcmc.driver import Driver
from irlx.mcmc.hamiltonian.chain import WORK_A_CALL, HamiltonianChain
from irlx.mcmc.hamiltonian.climb import Ascent

WIDTH = 1.6  # of the wide part
WIDE, WIDE_AT_FIRST, FURTHER = 0.03, 0.3, 0.04  # shares: of that part, and of one in a long tail
ROUNDS, FEWEST_DRAWS = 3, 80  # of adaptation, and in each
SPARE_WORK = 2e9  # of a chain whose points are evaluated together
HOPELESS, ENOUGH, NEAR = 0.05, 0.35, 0.8  # effective shares of the draws


class Laplace:
    def __init__(self, centre: Floats, covariance: Floats, wide: float = WIDE) -> None:
        size, directions = np.linalg.eigh(covariance)
        size, self.d = np.maximum(size, 1e-16 * size.max()), len(size)
        self.centre, self.root, self.whiten = centre, directions * size**0.5, directions / size**0.5
        self.shares, self.df = np.array([1 - wide, wide]), np.array([30.0 + 10 * self.d, 3.0])
        self.widths, self.offsets = np.array([1.0, WIDTH]), np.zeros((2, self.d))  # in standard coordinates
        self.log_volume = np.log(size).sum() / 2

    def reach(self, x: Floats) -> None:
        """Add a part at x (d,)."""
        self.shares, self.df = np.r_[(1 - FURTHER) * self.shares, FURTHER], np.r_[self.df, self.df[0]]
        self.widths, self.offsets = np.r_[self.widths, WIDTH], np.vstack([self.offsets, self.standard(x)])

    def standard(self, x: Floats) -> Floats:
        return (x - self.centre) @ self.whiten

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        which = rng.choice(len(self.shares), count, p=self.shares)
        length = self.widths[which] * np.sqrt(self.df[which] / rng.chisquare(self.df[which]))
        return (
            self.centre
            + (self.offsets[which] + length[:, None] * rng.normal(size=(count, self.d))) @ self.root.T
        )

    def log_density(self, x: Floats) -> Floats:
        """(m,) up to a constant that depends on d alone."""
        df, d, widths = self.df, self.d, self.widths
        peaks = np.log(self.shares) + gammaln((df + d) / 2) - gammaln(df / 2) - d * np.log(widths * df**0.5)
        squares = np.sum((self.standard(x)[:, None] - self.offsets) ** 2, axis=2) / widths**2
        return np.logaddexp.reduce(peaks - (df + d) / 2 * np.log1p(squares / df), axis=1) - self.log_volume


class Adapted(NamedTuple):
    laplace: Laplace
    log_mass: float  # of the density, in the proposal's units: the logarithm of the mean weight
    draws: Floats  # (m, d) of the density, roughly


def adapted(driver: Driver, chains: Sequence[HamiltonianChain], peak: Ascent, steps: int) -> Adapted | None:
    """From about `steps` draws for each chain. None if the density is too far from normal."""
    density, d, size = chains[0].density, len(peak.peak), max(steps // ROUNDS, FEWEST_DRAWS // len(chains))
    tried, now = [Laplace(peak.peak, peak.covariance, WIDE_AT_FIRST)], Laplace(peak.peak, peak.covariance)
    points = np.empty((ROUNDS, len(chains), size, d + 1))

    def draw(index: int) -> None:
        x = tried[-1].draw(size, (chain := chains[index]).rng)
        points[len(tried) - 1, index] = np.c_[x, np.fmax(density.at_each(chain.evaluate, x)[0], -np.inf)]

    def efficiency(laplace: Laplace) -> float:
        """1 / E[weight^2], for weights of mean 1."""
        return float(np.exp(log_mass - logsumexp(log_density - laplace.log_density(x), b=weights)))

    for done in range(1, ROUNDS + 1):
        driver.context.progress(done - 1, ROUNDS, "warming up")
        driver.for_each(draw)
        x, log_density = points[:done, ..., :d].reshape(-1, d), points[:done, ..., d].ravel()
        if not np.isfinite(log_density).any():
            return None
        drawn = logsumexp([one.log_density(x) for one in tried], axis=0)
        log_weights = log_density - drawn
        weights, log_mass = softmax(log_weights), float(logsumexp(log_weights)) - np.log(len(x) / done)
        if (worth := 1 / (weights @ weights)) < HOPELESS * len(x):
            return None
        if efficiency(now) < NEAR:  # the Laplace approximation counts for d^2 draws
            share, mean = worth / (worth + d * d), weights @ x
            covariance = share * ((x - mean).T * weights @ (x - mean)) + (1 - share) * peak.covariance
            now = Laplace(peak.peak + worth / (worth + d) * (mean - peak.peak), covariance)
        else:  # the draws' own noise is in both means, and cancels
            shift = (weights - softmax(now.log_density(x) - drawn)) @ x
            now = Laplace(now.centre + shift, now.root @ now.root.T)
        tried.append(now)
    draws = x[chains[0].rng.choice(len(x), len(chains), p=weights)]
    return Adapted(now, log_mass, draws) if efficiency(now) > ENOUGH else None


class LaplaceChain(HamiltonianChain):
    """A Hamiltonian chain until it is given an approximation. Meanwhile its point has no gradient."""

    laplace: Laplace | None = None

    @property
    def chunk(self) -> int:  # type: ignore[override]
        most = int(np.clip(10 * WORK_A_CALL / self.density.cost, self.density.batch, 1000))
        return most if self.laplace else super().chunk

    @property
    def spare(self) -> int:  # type: ignore[override]
        return int(SPARE_WORK / self.density.cost) if self.laplace and self.density.batch > 1 else 0

    def advance(self, steps: int) -> Floats:
        if not self.laplace:
            return super().advance(steps)
        d, x = self.density.dimension, self.laplace.draw(steps, self.rng)
        log_density, records = self.density.at_each(self.evaluate, x)
        points = np.vstack([self.point, np.c_[x, log_density, 0 * x, records]])
        weights, held = (points[:, d] - self.laplace.log_density(points[:, :d])).tolist(), [0]
        for i, slack in enumerate(self.rng.exponential(size=steps), 1):
            held.append(i if weights[i] + slack > weights[held[-1]] else held[-1])
        self.tried, self.accepted = self.tried + steps, self.accepted + np.count_nonzero(np.diff(held))
        self.point = points[held[-1]]
        return points[held[1:], 2 * d + 1 :]

    def leave_laplace(self) -> None:
        self.laplace, self.point = None, self.at(self.point[: self.density.dimension])
        self.history = self.point[None]
