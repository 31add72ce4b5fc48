"""The maximum likelihood of a written model, for `maxent`. Its priors give only the links, and where climbs begin.

Climbs by L-BFGS keep a trace of the prior, which stops one that has no maximum far out. Derivatives beyond the
gradient are differences.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy

from irlx.arrays import Bools, Floats
from irlx.mcmc.context import Progress
from irlx.model.density import PosteriorDensity
from irlx.model.geometry.surface import Local
from irlx.model.written.problem import WrittenProblem

CLIMBS = 12
RIDGES = (1.0, 1e-2, 1e-6)  # shares of the prior's precision, one after another
FAINT = 1e-3  # of that precision: a direction with less information has no maximum
NEAR, LOPSIDED = 2.0, 4.4  # nats, and standard errors


class Maximum(NamedTuple):
    weights: Floats  # (k,)
    local: Local
    basis: Floats  # (k, m) of the directions that the data bound
    unknown: Bools  # (k,) weights that have a part in any other
    endless: Bools  # (k,) and of those, the ones along which the likelihood keeps rising
    settled: bool
    rival: bool  # whether another maximum is nearly as high
    lopsided: bool


def maximise(problem: WrittenProblem, rng: np.random.Generator, progress: Progress) -> Maximum:
    closure, k = problem.closure(), problem.basis.n_weights

    def at(weights: Floats) -> tuple[float, Floats]:
        value = closure(np.r_[weights, 1.0, 1.0], out := np.zeros(k + 2))
        return (value, out[:k]) if value > -np.inf else (-np.inf, np.zeros(k))

    def climb(x: Floats, ridge: float) -> Floats:
        floor = at(x)[0] - ridge * x @ x / 2 - 10  # a higher cliff would end the line search

        def cost(x: Floats) -> tuple[Any, Floats]:
            value, gradient = at(x)
            return -max(value - ridge * x @ x / 2, floor), ridge * x - gradient

        found = scipy.optimize.minimize(
            cost, x, jac=True, method="L-BFGS-B", options={"ftol": 1e-14, "gtol": 1e-8}
        )
        return found.x if at(found.x)[0] > -np.inf else x

    def curvature(x: Floats, step: float = 1e-5) -> Floats:
        half = np.array([at(x - change)[1] - at(x + change)[1] for change in step * np.eye(k)]) / (4 * step)
        return half + half.T

    density, ends = PosteriorDensity(problem), []
    for done in range(CLIMBS // (3 if density.expensive else 1)):
        progress(done, CLIMBS, "climbing")
        ends.append(climb(climb(density.start(rng), RIDGES[0]), RIDGES[1]))
    nearer = max(ends, key=lambda x: at(x)[0])
    x = climb(nearer, RIDGES[2])
    for _ in range(5):
        step = np.linalg.lstsq(curvature(x) + RIDGES[2] * np.eye(k), at(x)[1] - RIDGES[2] * x)[0]
        x = x + step if at(x + step)[0] > at(x)[0] else x
    (top, gradient), dynamics, jacobian = (
        at(x),
        problem.dynamics,
        np.nan_to_num(np.array(list(problem.derivatives(x)))),
    )
    expected = dynamics.sum_by_state(problem.counts)[dynamics.state] * np.exp(problem.log_policy(x))
    information, axes = np.linalg.eigh(jacobian * expected @ jacobian.T)
    bound = information > max(FAINT, 1e-11 * information[-1])
    basis, unknown = axes[:, bound], np.abs(axes[:, ~bound]).max(axis=1, initial=0) > 1e-3
    local = Local(gradient @ basis, basis.T @ curvature(x) @ basis, basis.T @ jacobian, expected)
    sizes, ways = np.linalg.eigh(local.curvature)
    roots = (basis @ ways / np.sqrt(np.abs(sizes) + 1e-300)).T  # each is one standard error long
    settled = bool(np.all(sizes > 0) and np.all(np.abs(roots @ gradient) < 0.01))
    apart = [
        end for end in ends if np.any(np.abs(end - x)[~unknown] > np.linalg.norm(roots, axis=0)[~unknown])
    ]
    rival = any(at(end)[0] > top - NEAR and at((end + x) / 2)[0] < at(end)[0] - 0.01 for end in apart)
    lopsided = any(at(x + side * LOPSIDED * root)[0] > top - NEAR for root in roots for side in (1, -1))
    endless = unknown & (np.abs(x) > 1.05 * np.abs(nearer) + 0.01)
    return Maximum(x, local, basis, unknown, endless, settled, rival, lopsided)
