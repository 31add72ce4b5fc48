"""PolicyWalk's steps: one weight moves to a neighbouring grid point, and planning resumes from the last policy."""

import math
from typing import NamedTuple

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import Rows, add_row, copy
from irlx.mdp.kernels.planning import plan, softmax
from irlx.model.likelihood import Likelihood, state_log_likelihood


class Walk(NamedTuple):
    grid: Floats  # (g,) the values a weight can take
    log_prior: Floats  # (g,)
    columns: Rows  # (k, n) the transposed basis, times the confidence
    state_of: Ints  # (n,)
    printed: bool  # leave out each state's normaliser
    position: Ints  # (k,) on the grid
    q: Floats  # (n,) at the current position, times the confidence
    top: Floats  # (S,) max q
    shares: Floats  # (S,) each state's log-likelihood


@inline
def _share(model: Likelihood, walk: Walk, s: int, q: Floats, top: float, mass: float) -> float:
    """The log-likelihood of state `s`, whose logsumexp is top + log(mass)."""
    return state_log_likelihood(model, s, q, 0.0 if walk.printed else top + math.log(mass))


@inline
def _replan(model: Likelihood, walk: Walk) -> float:
    """Plan for `model.theta`, leave each state's log-likelihood in `model.adjoint`, and return their sum."""
    q, total = model.work.q, 0.0
    plan(model.process, model.work, model.theta)
    softmax(model.process, q, model.policy, model.top, model.total)
    for s in range(model.visits.size):
        model.adjoint[s] = _share(model, walk, s, q, model.top[s], model.total[s]) if model.visits[s] else 0.0
        total += model.adjoint[s]
    return total


@inline
def _keep_plan(model: Likelihood, walk: Walk) -> None:
    copy(walk.q, model.work.q)
    copy(walk.top, model.top)
    copy(walk.shares, model.adjoint)


@kernel
def walk_on(model: Likelihood, walk: Walk, moves: Ints, log_u: Floats, moved: Ints, values: Floats) -> None:
    """Move i takes weight moves[i] // 2 up if odd, else down. Writes its change of position and the likelihood."""
    columns, theta = walk.columns, model.theta
    for pair in range(theta.size):
        theta[pair] = 0.0
    for j in range(walk.position.size):
        add_row(theta, walk.grid[walk.position[j]], columns, j)
    current = _replan(model, walk)
    _keep_plan(model, walk)
    for i in range(moves.size):
        j, direction = moves[i] // 2, 2 * (moves[i] % 2) - 1
        here, moved[i] = walk.position[j], 0
        if 0 <= here + direction < walk.grid.size:
            change = walk.grid[here + direction] - walk.grid[here]
            bar = current + log_u[i] + walk.log_prior[here] - walk.log_prior[here + direction]
            add_row(theta, change, columns, j)
            local = False
            if columns.start[j + 1] - columns.start[j] == 1:
                pair = columns.column[columns.start[j]]
                s, old = walk.state_of[pair], walk.q[pair]
                new = old + change * columns.value[columns.start[j]]
                local = max(old, new) < walk.top[s]
            if local:  # one pair's reward changes, and it is best neither before nor after: V stands
                walk.q[pair], mass = new, 0.0
                for other in range(model.process.first_pair[s], model.process.first_pair[s + 1]):
                    mass += math.exp(walk.q[other] - walk.top[s])
                share = _share(model, walk, s, walk.q, walk.top[s], mass)
                proposed = current + share - walk.shares[s]
                if proposed > bar:
                    walk.shares[s] = share
                else:
                    walk.q[pair] = old
            else:
                proposed = _replan(model, walk)
                if proposed > bar:
                    _keep_plan(model, walk)
            if proposed > bar:
                walk.position[j], moved[i], current = here + direction, direction, proposed
            else:
                add_row(theta, -change, columns, j)
        values[i] = current
