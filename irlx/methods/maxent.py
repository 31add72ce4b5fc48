"""Maximum causal entropy IRL, which is the logit dynamic-choice model, by Newton's method.

The agent is soft-Bellman, with eta fixed. With J = dQ/dw centred under the policy in each state, and y the
adjoint of `kernels.likelihood`, the log-likelihood has

    gradient  N' J,      Fisher information  J' diag(N(s) pi) J,      Hessian  -J' diag((N(s) - y(s)) pi) J.

Feature weights maximise the likelihood alone. Tabular rewards have no unique maximum, so they are penalised by a
normal density with the prior's mean and variance. Standard errors come from the Hessian at the maximum.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from irlx.arrays import Bools, Floats
from irlx.mcmc.context import Context
from irlx.methods.base import Estimate, Method, too_large, unserved
from irlx.model.agents import SoftBellman, Softmax
from irlx.model.priors import Beta, Fixed, Normal, StudentT
from irlx.model.problem import Outline, Problem

MAX_ITERATIONS = 200
FLAT = 1e-7  # a singular value of J, relative to the features' size, that rounding could explain
LONGEST_STEP = 100  # in log-odds
RAYS, SIZES, RESTARTS = 8, 2.0 ** np.arange(-2, 9), 4  # sizes are of the largest reward, times eta
SAME_HEIGHT, RIVAL_WITHIN = 1e-3, 3  # nats
NO_MAXIMUM = (
    "Newton's method found no finite maximum. Most often some weights can grow without end, because they predict "
    "some choices perfectly. Use method=hmc, whose prior keeps them finite."
)
RIVAL = (
    "Other weights are a local maximum nearly as high, which the standard errors do not reflect. "
    "Use method=hmc agent=soft_bellman to weigh both."
)


class Peak(NamedTuple):
    value: float
    z: Floats  # (m,)
    covariance: Floats | None  # (m, m); None if z is only where the search gave up


class Coordinates(NamedTuple):
    """The weights are origin + basis @ z, and the penalty is ridge * |z|^2 / 2."""

    origin: float
    basis: Floats  # (k, m)
    ridge: float
    start: Floats  # (m,)
    unidentified: Bools  # (k,)


def _expected_counts(problem: Problem, policy: Floats) -> tuple[Floats, Floats]:
    """N(s) pi and (N(s) - y(s)) pi, both (n,)."""
    planner, dynamics = problem.planner, problem.dynamics
    expected = dynamics.sum_by_state(problem.counts)[dynamics.state] * policy
    inflow = planner.gamma * (problem.counts - expected) @ dynamics.continuing
    return expected, expected - planner.solve(policy, inflow, transposed=True)[dynamics.state] * policy


def _jacobian(problem: Problem, policy: Floats, directions: Floats) -> Floats:
    """J (n, m), for coordinates that change eta times the reward by the rows of `directions` (m, n)."""
    q = problem.planner.policy_q(policy, directions).T
    return q - (problem.dynamics.policy_matrix(policy) @ q)[problem.dynamics.state]


def _visited(problem: Problem) -> Bools:
    """(n,) whether a decision was seen in the pair's state."""
    return problem.dynamics.sum_by_state(problem.counts)[problem.dynamics.state] > 0


def _feature_coordinates(problem: Problem, eta: float) -> Coordinates:
    """Only the directions that move a visited state's policy, in units that suit the features."""
    features = problem.basis.matrix.toarray()
    size = np.abs(features).max(axis=0)
    size[size == 0] = 1
    # At a generic point, since symmetry can hide a direction at 0.
    at = np.cos(np.arange(1.0, len(size) + 1)) * (1 - problem.planner.gamma) ** 0.5 / size / eta / len(size)
    jacobian = _jacobian(problem, np.exp(problem.log_policy(at, eta)), (features / size).T)
    _, values, vectors = linalg.svd(jacobian[_visited(problem)], full_matrices=False)
    vectors = vectors[values > FLAT * max(1, values.max(initial=0) * 1e-3)]
    outside = 1 - (vectors**2).sum(axis=0)
    return Coordinates(0.0, vectors.T / size[:, None], 0.0, np.zeros(len(vectors)), outside > 1e-8)


def _tabular_coordinates(problem: Problem, eta: float) -> Coordinates:
    """The prior's, started near the maximum by L-BFGS, since a Newton step costs the cube of their number."""
    (mean, sd), k, counts = problem.model.prior.moments(), problem.basis.n_weights, problem.counts

    def cost(z: Floats) -> tuple[float, Floats]:
        log_policy = problem.log_policy(mean + sd * z, eta)
        by_reward = eta * (counts - _expected_counts(problem, np.exp(log_policy))[1])
        return float(z @ z / 2 - counts @ log_policy), z - sd * by_reward @ problem.basis.matrix

    start = optimize.minimize(cost, np.zeros(k), jac=True, method="L-BFGS-B", options={"ftol": 1e-13}).x
    return Coordinates(mean, sd * np.eye(k), 1.0, start, np.zeros(k, bool))


def _solve(matrix: Floats, right: Floats) -> Floats | None:
    """matrix^-1 @ right, or None if the matrix is not positive definite."""
    try:
        return linalg.cho_solve(linalg.cho_factor(matrix), right)
    except linalg.LinAlgError:
        return None


def _objective(problem: Problem, eta: float, space: Coordinates, z: Floats) -> Floats:
    """(...) the penalised log-likelihood at z (..., m)."""
    return (
        problem.log_likelihood(space.origin + z @ space.basis.T, eta) - space.ridge * (z * z).sum(axis=-1) / 2
    )


def _newton(problem: Problem, eta: float, space: Coordinates, z: Floats, context: Context) -> Peak:
    """Climb from z (m,)."""
    origin, basis, ridge, *_ = space
    value = float(_objective(problem, eta, space, z))
    if not len(z):
        return Peak(value, z, np.empty((0, 0)))
    directions, identity = eta * problem.basis.reward(basis.T), np.eye(len(z))
    for iteration in range(MAX_ITERATIONS):
        context.progress(iteration, iteration + 1, f"log-likelihood {value:.3f}")
        policy = np.exp(problem.log_policy(origin + basis @ z, eta))
        jacobian, (fisher, exact) = _jacobian(problem, policy, directions), _expected_counts(problem, policy)
        slope = problem.counts @ jacobian - ridge * z
        hessian = (jacobian.T * exact) @ jacobian + ridge * identity
        step = newton = _solve(hessian, slope)
        if step is None:
            step = linalg.pinvh((jacobian.T * fisher) @ jacobian + ridge * identity) @ slope
        log_odds = np.abs(jacobian[_visited(problem)] @ step).max(initial=0)
        if slope @ step < 1e-7:
            # Near a true maximum the next step changes no log-odds; towards one at infinity it keeps its size.
            if newton is None or log_odds > 0.1:
                break
            return Peak(value, z + step, _solve(hessian, identity))
        rounding = 1e-13 * abs(value) / (1 - problem.planner.gamma)
        trials = (z + step * min(1, LONGEST_STEP / log_odds) / 2**halvings for halvings in range(40))
        scored = ((float(_objective(problem, eta, space, trial)), trial) for trial in trials)
        if not (better := next((found for found in scored if found[0] >= value - rounding), None)):
            break
        value, z = better
    return Peak(value, z, None)


def _other_starts(problem: Problem, eta: float, space: Coordinates, found: Floats) -> list[Floats]:
    """The highest bumps of the likelihood along rays from 0, one of them through the maximum `found`.

    With gamma > 0 it is not concave: rewards of another size can make a wholly different plan the best.
    """
    rays = np.vstack(
        [found, np.random.default_rng(0).normal(size=(min(4 * len(found) - 4, RAYS), len(found)))]
    )
    if not found.any():
        rays[0] = 1
    rays /= eta * np.abs(problem.basis.reward(rays @ space.basis.T)).max(axis=1, keepdims=True)
    bumps = []
    for points in rays[:, None] * np.r_[-SIZES[::-1], 0, SIZES][:, None]:
        values = np.r_[-np.inf, [_objective(problem, eta, space, point) for point in points], -np.inf]
        tops = np.flatnonzero((values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:]))
        bumps += [(values[i + 1], points[i]) for i in tops if points[i].any()]
    return [point for _, point in sorted(bumps, key=lambda bump: -bump[0])[:RESTARTS]]


class MaxEnt(Method):
    name = "maxent"

    def refusal(self, outline: Outline) -> str | None:
        return (
            unserved(outline.model, (Softmax, SoftBellman), (Beta, Normal, StudentT), present_bias=False)
            or too_large("weights", outline.n_weights, 4_000)
            or too_large("pairs times weights", outline.size.pairs * outline.n_weights, 20_000_000)
        )

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        eta, k = problem.model.eta_prior.moments()[0], problem.basis.n_weights
        model = replace(problem.model, agent=SoftBellman(), eta_prior=Fixed(value=eta))
        problem, linear = replace(problem, model=model), problem.basis.family == "features"
        space = (_feature_coordinates if linear else _tabular_coordinates)(problem, eta)
        peaks = [_newton(problem, eta, space, space.start, context)]
        if linear and problem.planner.gamma > 0 and len(space.start):
            starts = _other_starts(problem, eta, space, peaks[0].z)
            peaks += [_newton(problem, eta, space, start, context) for start in starts]
        height = max(peak.value for peak in peaks)
        value, z, spread = next(peak for peak in peaks if peak.value > height - SAME_HEIGHT)
        weights, converged = space.origin + space.basis @ z, spread is not None
        covariance = np.full((k, k), np.nan) if spread is None else space.basis @ spread @ space.basis.T
        covariance[space.unidentified] = covariance[:, space.unidentified] = np.nan
        policy = problem.planner.greedy_policy(problem.basis.reward(weights))
        rivals = [peak for peak in peaks if SAME_HEIGHT < value - peak.value < RIVAL_WITHIN]
        notes = (RIVAL,) * bool(rivals) if converged else (NO_MAXIMUM,)
        return Estimate(policy, weights, model, eta, covariance=covariance, converged=converged, notes=notes)
