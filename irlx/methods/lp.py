"""The linear program of Ng and Russell (2000).

The most frequent actions are taken as the optimal policy pi. Over weights |w| <= 1, maximise

    sum over visited s of  min over a outside pi's support of (V(s) - Q(s, a))   -   penalty * |w|_1,

with every such margin at least 0. V = pi (r + gamma P V) stays a constraint on extra variables, which is the
same program as inverting I - gamma P_pi but remains sparse.
"""

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.optimize import linprog

from irlx.arrays import Floats
from irlx.mcmc.context import Context
from irlx.methods.base import Estimate, too_large
from irlx.methods.cloning import ModelFree
from irlx.model.outline import Outline
from irlx.model.problem import Problem

RESIDUE = 1e-7  # HiGHS's feasibility tolerance
CONSTANT = "The linear program's solution is constant, so it prefers no reward to another."


class LinearProgram(ModelFree):
    name = "lp"
    penalty: float = Field(0.0, ge=0, le=1e12)

    def refusal(self, outline: Outline) -> str | None:
        size = outline.size
        return too_large("pairs", size.pairs, 50_000) or too_large("transitions", size.transitions, 2_000_000)

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        weights = self._solve(problem)
        weights[np.abs(weights) < RESIDUE] = 0.0
        constant = np.ptp(weights) < RESIDUE and (problem.basis.family != "features" or not weights.any())
        if constant:
            weights[:] = weights[0]
        policy = problem.planner.greedy_policy(problem.basis.reward(weights))
        return Estimate(policy, weights, notes=(CONSTANT,) if constant else ())

    def _solve(self, problem: Problem) -> Floats:
        """The variables are w+ (k,), w- (k,), V (S,) and each state's smallest margin (S,)."""
        dynamics, features = problem.dynamics, problem.basis.matrix
        n_states, k = dynamics.n_states, problem.basis.n_weights
        policy = dynamics.greedy(problem.counts)
        rivals = np.flatnonzero(policy == 0)
        if not len(rivals):
            return np.zeros(k)
        own = sparse.csr_array(dynamics.policy_matrix(np.ones(dynamics.n_pairs)).T)
        by_value = problem.planner.gamma * dynamics.continuing - own
        advantage = sparse.hstack([features, -features, by_value], "csr")
        has_margin = dynamics.sum_by_state(1.0 * (policy == 0)) > 0
        no_margin = sparse.csr_array((n_states, n_states))
        result = linprog(
            np.concatenate([np.full(2 * k, self.penalty), np.zeros(n_states), -1.0 * has_margin]),
            A_ub=sparse.hstack([advantage[rivals], own[rivals]]),
            b_ub=np.zeros(len(rivals)),
            A_eq=sparse.hstack([dynamics.policy_matrix(policy) @ advantage, no_margin]),
            b_eq=np.zeros(n_states),
            bounds=[(0, 1)] * (2 * k) + [(None, None)] * n_states + [(0, None)] * n_states,
            method="highs",
        )
        if not result.success:
            raise RuntimeError(f"The linear program failed: {result.message}")
        return result.x[:k] - result.x[k : 2 * k]
