"""Start a chain at a peak, with the metric that fits there. It replaces tempering where gradients are expensive."""

import numpy as np

from irlx.arrays import Floats
from irlx.mcmc.hamiltonian.chain import HamiltonianChain, parts
from irlx.mcmc.hamiltonian.metric import full_metric
from irlx.mcmc.hamiltonian.proposal import MixtureProposal
from irlx.mcmc.hamiltonian.split import secant_curvature

MOST_STEPS = 100
SETTLED = 0.01  # nats that a further step may promise


def _ascend(chain: HamiltonianChain) -> tuple[Floats, Floats]:
    """By BFGS, with steps shortened until they rise, since the density may be 0 in places. Also its covariance."""
    d, point = chain.density.dimension, chain.point
    x, log_density, gradient, _ = parts(point, d)
    spread = np.eye(d) / (1 + np.linalg.norm(gradient))
    for done in range(MOST_STEPS):
        step = spread @ gradient
        if done > d and gradient @ step < SETTLED:
            break
        for _ in range(20):
            if (trial := chain.at(x + step))[d] > log_density:
                break
            step = step / 4
        else:
            break
        point, change = trial, gradient - parts(trial, d).gradient
        x, log_density, gradient, _ = parts(point, d)
        if (bend := change @ step) > 0:
            turn = np.eye(d) - np.outer(step, change) / bend
            spread = turn @ spread @ turn.T + np.outer(step, step) / bend
    return point, spread


def climb(chain: HamiltonianChain) -> MixtureProposal:
    """Leave the chain at a draw from the normal approximation at the peak above it."""
    point, spread = _ascend(chain)
    peak, d = point[: len(spread)], len(spread)

    def gradient_at(x: Floats) -> Floats:
        there = parts(chain.at(x), d)
        return there.gradient if np.isfinite(there.log_density) else np.full(d, np.nan)

    for _ in range(2):
        size, directions = np.linalg.eigh(spread)
        spread = np.linalg.inv(secant_curvature(gradient_at, peak, directions * np.sqrt(np.abs(size)), 0.25))
    near = chain.at(chain.rng.multivariate_normal(peak, spread, method="eigh"))
    chain.point = near if near[d] > point[d] - 10 * d else point
    return full_metric(spread)
