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
from scipy import linalg

from irlx.arrays import Floats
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


class Curvature(NamedTuple):
    gradient: Floats  # (k,)
    jacobian: Floats  # (n, k) J
    fisher_weights: Floats  # (n,)
    hessian_weights: Floats  # (n,)

    def information(self, weights: Floats) -> Floats:
        return (self.jacobian.T * weights) @ self.jacobian


def _curvature(problem: Problem, eta: float, directions: Floats, weights: Floats) -> Curvature:
    """At `weights`, for the coordinates whose rewards are the rows of `directions` (k, n)."""
    planner, dynamics = problem.planner, problem.dynamics
    policy = np.exp(problem.log_policy(weights, eta))
    q = eta * planner.policy_q(policy, directions).T
    jacobian = q - (dynamics.policy_matrix(policy) @ q)[dynamics.state]
    expected = dynamics.sum_by_state(problem.counts)[dynamics.state] * policy
    y = planner.solve(
        policy, planner.gamma * (problem.counts - expected) @ dynamics.continuing, transposed=True
    )
    return Curvature(problem.counts @ jacobian, jacobian, expected, expected - y[dynamics.state] * policy)


def _identified(problem: Problem, eta: float) -> tuple[Floats, Floats]:
    """A basis (k, m) of the directions that move a visited state's policy, and each weight's share outside it."""
    features = problem.basis.matrix.toarray()
    size = np.abs(features).max(axis=0)
    size[size == 0] = 1
    # At a generic point, since symmetry can hide a direction at 0.
    at = np.cos(np.arange(1.0, len(size) + 1)) * (1 - problem.planner.gamma) ** 0.5 / size / eta / len(size)
    local = _curvature(problem, eta, (features / size).T / eta, at)
    _, values, vectors = linalg.svd(local.jacobian[local.fisher_weights > 0], full_matrices=False)
    vectors = vectors[values > FLAT * max(1, values.max(initial=0) * 1e-3)]
    return vectors.T / size[:, None], 1 - (vectors**2).sum(axis=0)


def _inverse(matrix: Floats, right: Floats) -> Floats | None:
    """matrix^-1 @ right, or None if the matrix is not positive definite."""
    try:
        return linalg.cho_solve(linalg.cho_factor(matrix), right)
    except linalg.LinAlgError:
        return None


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
        problem = replace(problem, model=model)
        # The weights are origin + basis @ z, and the penalty is ridge * |z|^2 / 2.
        if problem.basis.family == "features":
            (basis, unidentified), origin, ridge = _identified(problem, eta), 0.0, 0.0
        else:
            (origin, sd), ridge = model.prior.moments(), 1.0
            basis, unidentified = sd * np.eye(k), np.zeros(k)
        directions = problem.basis.reward(basis.T) if basis.size else np.empty((0, problem.dynamics.n_pairs))
        z, identity = np.zeros(len(directions)), np.eye(len(directions))

        def objective(z: Floats) -> float:
            return float(problem.log_likelihood(origin + basis @ z, eta) - ridge * z @ z / 2)

        value, converged, hessian = objective(z), not len(z), identity
        for iteration in range(MAX_ITERATIONS if len(z) else 0):
            context.progress(iteration, iteration + 1, f"log-likelihood {value:.3f}")
            local = _curvature(problem, eta, directions, origin + basis @ z)
            slope, hessian = (
                local.gradient - ridge * z,
                local.information(local.hessian_weights) + ridge * identity,
            )
            step = newton = _inverse(hessian, slope)
            if step is None:
                step = linalg.pinvh(local.information(local.fisher_weights) + ridge * identity) @ slope
            if slope @ step < 1e-7:
                # Near a true maximum the next step changes no log-odds; towards one at infinity it keeps its size.
                visited = local.jacobian[
                    problem.dynamics.sum_by_state(problem.counts)[problem.dynamics.state] > 0
                ]
                converged = newton is not None and np.abs(visited @ step).max(initial=0) < 0.1
                z = z + converged * step
                break
            rounding = 1e-13 * abs(value) / (1 - problem.planner.gamma)
            while not (better := objective(z + step)) >= value - rounding:
                step = step / 2
            z, value = z + step, better
        weights = origin + basis @ z
        covariance = (
            basis @ linalg.inv(hessian) @ basis.T if converged and len(z) else np.full((k, k), np.nan)
        )
        covariance[unidentified > 1e-8] = covariance[:, unidentified > 1e-8] = np.nan
        policy = problem.planner.greedy_policy(problem.basis.reward(weights))
        notes = () if converged else (NO_MAXIMUM,)
        return Estimate(
            policy, weights, model, eta, covariance=covariance, converged=bool(converged), notes=notes
        )
