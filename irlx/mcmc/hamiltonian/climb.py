"""Climb to a peak of a density, and find the covariance of the normal that fits there."""

from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats
from irlx.mcmc.hamiltonian.chain import HamiltonianChain, parts
from irlx.mcmc.hamiltonian.metric import full_metric
from irlx.mcmc.hamiltonian.proposal import MixtureProposal
from irlx.mcmc.hamiltonian.split import secant_curvature

MOST_STEPS, MOST_ROUNDS = 100, 5
SETTLED = 0.01  # nats that a further step may promise
AGREED = 2.5  # the factor by which a last round may change a variance


class Ascent(NamedTuple):
    path: Floats  # (steps, width) points, each higher than the last
    covariance: Floats  # (d, d)

    @property
    def peak(self) -> Floats:
        return self.path[-1, : len(self.covariance)]

    @property
    def log_density(self) -> float:
        return float(self.path[-1, len(self.covariance)])

    @property
    def log_mass(self) -> float:
        """By the normal approximation, up to a constant."""
        return self.log_density + float(np.linalg.slogdet(self.covariance)[1]) / 2


def ascend(chain: HamiltonianChain, point: Floats, covariance: Floats | None = None) -> Ascent:
    """By BFGS, with steps shortened until they rise, since the density may be 0 in places."""
    d, path = chain.density.dimension, [point]
    x, log_density, gradient, _ = parts(point, d)
    spread = np.eye(d) / (1 + 4 * np.linalg.norm(gradient)) if covariance is None else covariance
    for done in range(MOST_STEPS + 2 * d):
        step = spread @ gradient
        if (done > d or covariance is not None) and gradient @ step < SETTLED:
            break
        for _ in range(20):
            if (trial := chain.at(x + step))[d] > log_density or gradient @ step < SETTLED**2:
                break
            step = step / 4
        if not trial[d] > log_density:
            break
        path.append(trial)
        change = gradient - parts(trial, d).gradient
        x, log_density, gradient, _ = parts(trial, d)
        if (bend := change @ step) > 0:
            turned = spread @ change
            half = np.outer(step, step * (1 + change @ turned / bend) / 2 - turned) / bend
            spread = spread + half + half.T
        else:  # it curves up, so the steps can grow
            spread = 2 * spread
    return Ascent(np.array(path), spread)


def measured(chain: HamiltonianChain, ascent: Ascent) -> Ascent:
    """With the covariance from secants as wide as the density, in rounds that may also climb on."""
    d = chain.density.dimension

    def gradient_at(x: Floats) -> Floats:
        there = parts(chain.at(x), d)
        return there.gradient if np.isfinite(there.log_density) else np.full(d, np.nan)

    for _ in range(MOST_ROUNDS):
        size, directions = np.linalg.eigh(ascent.covariance)
        axes = directions * np.sqrt(np.abs(size) + 1e-300)
        precision = secant_curvature(gradient_at, ascent.peak, axes, 0.05)
        ascent = ascent._replace(covariance=np.linalg.inv(precision))
        ascent = ascent._replace(path=ascend(chain, ascent.path[-1], ascent.covariance).path)
        if np.abs(np.log(np.abs(np.linalg.eigvalsh(axes.T @ precision @ axes)))).max() < np.log(AGREED):
            break
    return ascent


def start_near(chain: HamiltonianChain, ascent: Ascent) -> MixtureProposal:
    """Leave the chain at a draw from the normal approximation, and give the metric that suits it."""
    d = chain.density.dimension
    near = chain.at(
        chain.rng.multivariate_normal(ascent.peak, ascent.covariance, method="eigh", check_valid="ignore")
    )
    chain.point = near if near[d] > ascent.log_density - 10 * d else ascent.path[-1]
    return full_metric(ascent.covariance)


def climb(chain: HamiltonianChain) -> MixtureProposal:
    """`start_near` the peak above the chain."""
    return start_near(chain, measured(chain, ascend(chain, chain.point)))
