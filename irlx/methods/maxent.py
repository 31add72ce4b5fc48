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
from irlx.model.priors import Beta, Fixed, Normal
from irlx.model.problem import Outline, Problem

MAX_ITERATIONS = 200
FLAT = 1e-7  # a singular value of J, relative to the features' size, that rounding could explain
NO_MAXIMUM = (
    "The likelihood has no finite maximum: some weights can grow without end, because they predict some choices "
    "perfectly. Use method=hmc, whose prior keeps them finite."
)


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


def _newton(
    problem: Problem, eta: float, space: Coordinates, context: Context
) -> tuple[Floats, Floats | None]:
    """The maximum z (m,) and its covariance; or the last z and None, if there is no finite maximum."""
    origin, basis, ridge, z, _ = space
    if not len(z):
        return z, np.empty((0, 0))
    directions, identity = eta * problem.basis.reward(basis.T), np.eye(len(z))

    def objective(z: Floats) -> float:
        return float(problem.log_likelihood(origin + basis @ z, eta) - ridge * z @ z / 2)

    value = objective(z)
    for iteration in range(MAX_ITERATIONS):
        context.progress(iteration, iteration + 1, f"log-likelihood {value:.3f}")
        policy = np.exp(problem.log_policy(origin + basis @ z, eta))
        jacobian, (fisher, exact) = _jacobian(problem, policy, directions), _expected_counts(problem, policy)
        slope, hessian = (
            problem.counts @ jacobian - ridge * z,
            (jacobian.T * exact) @ jacobian + ridge * identity,
        )
        step = newton = _solve(hessian, slope)
        if step is None:
            step = linalg.pinvh((jacobian.T * fisher) @ jacobian + ridge * identity) @ slope
        if slope @ step < 1e-7:
            # Near a true maximum the next step changes no log-odds; towards one at infinity it keeps its size.
            if newton is None or np.abs(jacobian[_visited(problem)] @ step).max(initial=0) > 0.1:
                return z, None
            return z + step, _solve(hessian, identity)
        rounding = 1e-13 * abs(value) / (1 - problem.planner.gamma)
        while not (better := objective(z + step)) >= value - rounding:
            step = step / 2
        z, value = z + step, better
    return z, None


class MaxEnt(Method):
    name = "maxent"

    def refusal(self, outline: Outline) -> str | None:
        return (
            unserved(outline.model, (Softmax, SoftBellman), (Beta, Normal), present_bias=False)
            or too_large("weights", outline.n_weights, 4_000)
            or too_large("pairs times weights", outline.size.pairs * outline.n_weights, 20_000_000)
        )

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        eta, k = problem.model.eta_prior.moments()[0], problem.basis.n_weights
        model = replace(problem.model, agent=SoftBellman(), eta_prior=Fixed(value=eta))
        problem, linear = replace(problem, model=model), problem.basis.family == "features"
        space = (_feature_coordinates if linear else _tabular_coordinates)(problem, eta)
        z, spread = _newton(problem, eta, space, context)
        weights, converged = space.origin + space.basis @ z, spread is not None
        covariance = np.full((k, k), np.nan) if spread is None else space.basis @ spread @ space.basis.T
        covariance[space.unidentified] = covariance[:, space.unidentified] = np.nan
        policy = problem.planner.greedy_policy(problem.basis.reward(weights))
        notes = (NO_MAXIMUM,) if linear and not converged else ()
        return Estimate(policy, weights, model, eta, covariance=covariance, converged=converged, notes=notes)
