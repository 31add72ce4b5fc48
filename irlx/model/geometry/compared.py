"""Comparisons as choices, so that all that is known of the choices' likelihood holds for both."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from irlx.mcmc.posterior import Values
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.model.comparisons import Comparisons
from irlx.model.parameters import ETA_RATIO
from irlx.model.problem import Problem


def as_choices(problem: Problem, values: Values | None = None) -> Problem:
    """With the same likelihood at the gamma and the eta_ratio of `values`. The latter is 1 by default.

    Each comparison is a last state, whose two actions pay the gap and nothing. With no choices the MDP is left out,
    and so are any ties.
    """
    problem = problem.at(values) if values else problem
    for kind in problem.owned:
        problem = _with_states(problem, kind, float((values or {}).get(ETA_RATIO, 1)))
    return problem


def _with_states(problem: Problem, compared: Comparisons, ratio: float) -> Problem:
    m = len(compared.counts)
    state, action = np.divmod(np.arange(2 * m), 2)
    dynamics = Dynamics.from_transitions(m, state, action, state, np.ones(2 * m), np.ones(2 * m))
    rewards, counts = sparse.kron(compared.gaps, [[ratio], [0]]), np.kron(compared.decided, [1.0, 0])
    gamma, own = 0.0, problem.dynamics
    if problem.needs_plans:
        dynamics = Dynamics(
            np.r_[own.state, own.n_states + state],
            np.r_[own.action, action],
            sparse.csr_array(sparse.block_diag([own.continuing, dynamics.continuing])),
            sparse.csr_array(sparse.block_diag([own.ending, dynamics.ending])),
        )
        rewards, counts = sparse.vstack([problem.basis.matrix, rewards]), np.r_[problem.counts, counts]
        gamma = problem.planner.gamma
    basis = replace(problem.basis, family="features", table=sparse.csr_array(rewards), owner=None)
    return Problem(Planner(dynamics, gamma), basis, counts, problem.model)
