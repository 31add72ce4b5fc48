"""Lay out a problem's likelihood as the kernels read it."""

import numpy as np

from irlx.compiled.vector import as_rows
from irlx.model.agents import SoftBellman
from irlx.model.likelihood import Likelihood
from irlx.model.problem import Problem


def as_likelihood(problem: Problem) -> Likelihood:
    """For the softmax or the soft-Bellman agent, with a workspace of its own."""
    planner, dynamics = problem.planner.fresh(), problem.dynamics
    counts = problem.counts.astype(float)
    by_pair = {name: np.zeros(dynamics.n_pairs) for name in ("theta", "values", "policy", "by_theta")}
    by_state = {name: np.zeros(dynamics.n_states) for name in ("top", "total", "adjoint")}
    return Likelihood(
        planner.process,
        planner.work,
        as_rows(problem.basis.matrix),
        problem.basis.family == "state_action" and problem.basis.n_weights == dynamics.n_pairs,
        type(problem.model.agent) is SoftBellman,
        counts,
        dynamics.sum_by_state(counts),
        **by_pair,
        **by_state,
    )
