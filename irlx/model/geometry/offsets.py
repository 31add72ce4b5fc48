"""Take out of each feature the part that no choice responds to.

Planning and ties have tolerances relative to the largest reward, so an offset such as a timestamp's would swamp
the differences that matter. Replacing a column x by

    x - c - f(s) + gamma E[f(s')]

lowers Q by one number in each state, for any potential f, and for any constant c if no episode ends. With f and c
from the uniform policy's values, only that policy's advantage is left. Present bias weighs E[f(s')] by less than
gamma, so there f is confined to the states that nothing leads to. So it is where gamma or the transitions are
uncertain, and where rounding could make a loop pay.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from irlx.arrays import Floats
from irlx.mdp.planner import Planner
from irlx.model.agents import AGENTS
from irlx.model.problem import Problem
from irlx.model.rewards import INHERITED_ROUNDING, RewardBasis, as_table

WORTHWHILE = 10  # a column must shrink this many times, since shaping fills in a sparse one
VALUES_AT_ONCE = 4_000_000


def for_planning(problem: Problem) -> Problem:
    """Without the offsets of its features, unless the agent is a plug-in, which may respond to a reward's level."""
    if (
        problem.basis.family != "features"
        or problem.model.written
        or problem.model.agent.name not in AGENTS.built_in
    ):
        return problem
    planner, model = problem.planner, problem.model
    if planner.network is not planner.dynamics:  # a potential would differ by destination
        return problem
    uncertain = model.gamma or planner.dynamics.uncertainty
    confined = bool(model.present_bias != 1 or uncertain or planner.loops.any())
    return replace(problem, basis=without_offsets(planner.fresh(), problem.basis, confined))


def without_offsets(planner: Planner, basis: RewardBasis, confined: bool) -> RewardBasis:
    """A basis with the same weights and the same likelihood, for an agent that responds to differences of Q."""
    table, step = (
        basis.table if basis.is_dense else basis.matrix.tocsc(),
        max(1, VALUES_AT_ONCE // basis.table.shape[0]),
    )
    parts, errors = [], []
    for begin in range(0, basis.n_weights, step):
        columns = replace(basis, table=(part := table[:, begin : begin + step])).columns
        once, potential = _shaped(planner, columns, confined)
        shaped = _shaped(planner, once, confined)[0]  # the rounding of the first potential is an offset too
        before, after = _largest(columns), _largest(shaped)
        error, needed = INHERITED_ROUNDING * np.maximum(before, potential), WORTHWHILE * after < before
        shaped[after <= error] = 0
        parts.append(as_table(np.where(needed[:, None], shaped, columns).T) if needed.any() else part)
        errors.append(np.where(needed, error, 0.0))
    rounding = np.concatenate(errors)
    if not rounding.any():
        return basis
    dense = not any(map(sparse.issparse, parts))
    joined = (
        np.vstack([part.T for part in parts]).T if dense else sparse.hstack([*map(sparse.csc_array, parts)])
    )
    return replace(basis, table=as_table(joined), rounding=rounding)


def _largest(rows: Floats) -> Floats:
    return np.abs(rows).max(axis=1)


def _shaped(planner: Planner, columns: Floats, confined: bool) -> tuple[Floats, Floats]:
    """`columns` (m, n) less their offsets, and the size (m,) of the potential that took."""
    dynamics, gamma = planner.dynamics, planner.gamma
    uniform = dynamics.normalise(np.ones(dynamics.n_pairs))
    loops = planner.loops.any()
    potential = 0 * columns[:, : dynamics.n_states] if loops else planner.policy_values(uniform, columns)
    if not dynamics.can_end:
        level = np.median(potential, axis=1, keepdims=True)
        columns, potential = columns - (1 - gamma) * level, potential - level
    if confined and gamma > 0:
        entered = dynamics.continuing.sum(axis=0) > 0
        potential = np.where(entered, 0.0, dynamics.sum_by_state(uniform * columns))
    shaped = columns - potential[:, dynamics.state] + gamma * (dynamics.continuing @ potential.T).T
    return shaped, _largest(potential)
