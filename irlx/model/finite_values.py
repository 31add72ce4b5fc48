"""The finite-value constraint at gamma 1: weights that give an infinite value are impossible.

The others form a convex set. Under the hard backup it is the cone where no loop pays, which holds if and only if some
potential f has r + P f - f <= 0 on all the pairs of loops. The soft backup needs each loop to cost enough.
"""

import math
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from irlx.arrays import Floats
from irlx.compiled.closure import Closure, call, opened
from irlx.compiled.jit import kernel
from irlx.compiled.vector import add_row, dot, fill
from irlx.errors import InputError
from irlx.mdp.kernels.layout import ENDLESS
from irlx.mdp.kernels.linear import solve
from irlx.mdp.planner import Planner
from irlx.model.likelihood import Likelihood, evaluate
from irlx.model.rewards import RewardBasis

NO_ROOM = (
    "gamma=1: this MDP has loops, and these features cannot make all of them cost something, so values would be "
    "infinite. Add a feature that is 1 for every step, or use a gamma below 1."
)


@kernel
def _evaluate(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    """Beyond the constraint it gives NaN, and the gradient of the endless loop's reward, which is normal to it."""
    inner, choices = opened(pointer)
    log_density, work, k = call(inner, values, out, wanted), choices.work, choices.n_weights
    if not work.flags[ENDLESS]:
        return log_density
    fill(work.rhs, 1.0)
    solve(choices.process, work, work.rhs, choices.adjoint, True)
    fill(out[:k], 0.0)
    for s in range(choices.adjoint.size):
        for pair in range(choices.process.first_pair[s], choices.process.first_pair[s + 1]):
            add_row(out, choices.adjoint[s] * work.policy[pair], choices.basis, pair)
    out[choices.eta], out[choices.present_bias] = dot(out[:k], values) / values[choices.eta], 0.0
    return math.nan


def constrained(choices: Likelihood) -> Closure:
    inner = Closure(evaluate, choices)
    return Closure(_evaluate, (inner.handle, choices), keep=inner)


def inside(planner: Planner, basis: RewardBasis, soft: bool) -> Floats:
    """(k,) weights, times eta, well inside the constraint. The largest is at least 1 in size, unless all are 0."""
    planner, size = planner.fresh(), basis.magnitudes()
    rows = sparse.csr_array(basis.matrix[planner.loops] @ sparse.diags_array(1 / size))
    low, high = (x.toarray().ravel() for x in (rows.min(axis=0), rows.max(axis=0)))
    weights = np.sign(-low - high) * (low * high >= 0)  # each column of one sign becomes a cost
    strict = bool(np.all(rows @ weights < 0))
    if not strict:
        weights, strict = _by_program(planner, rows)
    weights = weights / size
    weights /= np.abs(weights).max() or 1
    if not strict:
        nudges = np.vstack([np.diag(1 / size), -np.diag(1 / size)]) * 1e-6
        nudges *= np.abs(weights * size).max() or 1
        if soft or not all(planner.is_finite(basis.reward(weights + nudge), False) for nudge in nudges):
            raise InputError(NO_ROOM)
    for _ in range(60):
        if planner.is_finite(basis.reward(weights / 2), soft):
            return weights
        weights = 2 * weights
    raise InputError(
        "gamma=1: episodes here last too long for their values to be computed. Use a gamma below 1."
    )


def _by_program(planner: Planner, rows: sparse.csr_array) -> tuple[Floats, bool]:
    """Weights that make as many loops cost as any do, and whether that is all. `rows` (m, k) are the loops' pairs."""
    dynamics, (m, k) = planner.network, rows.shape
    shaping = (dynamics.continuing - dynamics.policy_matrix(np.ones(dynamics.n_pairs)).T)[planner.loops]
    free = k + dynamics.n_states
    found = scipy.optimize.linprog(
        np.r_[np.zeros(free), -np.ones(m)],
        A_ub=sparse.hstack([rows, shaping, sparse.eye_array(m)]),
        b_ub=np.zeros(m),
        bounds=[(None, None)] * free + [(0, 1)] * m,
    )
    if not found.success:
        raise InputError(NO_ROOM)
    return found.x[:k], bool(found.x[free:].min() > 0.5)
