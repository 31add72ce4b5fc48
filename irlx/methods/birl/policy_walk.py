"""PolicyWalk's steps: one weight moves to a neighbouring grid point, and planning resumes from the last policy."""

import math
from typing import NamedTuple

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import Rows, add_row, copy, fill
from irlx.mdp.kernels.planning import plan, softmax
from irlx.model.likelihood import Likelihood, state_log_likelihood


class PolicyWalk(NamedTuple):
    grid: Floats  # (g,) the values a weight can take
    log_prior: Floats  # (g,)
    columns: Rows  # (k, n) the transposed basis, times eta
    state_of: Ints  # (n,)
    printed: bool  # leave out each state's normaliser
    position: Ints  # (k,) on the grid
    q: Floats  # (n,) at the current position, times eta
    top: Floats  # (S,) max q
    shares: Floats  # (S,) each state's log-likelihood


@inline
def _share(choices: Likelihood, walk: PolicyWalk, s: int, q: Floats, top: float, mass: float) -> float:
    """The log-likelihood of state `s`, whose logsumexp is top + log(mass)."""
    return state_log_likelihood(choices, s, q, 0.0 if walk.printed else top + math.log(mass))


@inline
def _replan(choices: Likelihood, walk: PolicyWalk) -> float:
    """Plan for `choices.theta`, leave each state's log-likelihood in `choices.adjoint`, and return their sum."""
    q, total = choices.work.q, 0.0
    plan(choices.process, choices.work, choices.theta)
    softmax(choices.process, q, choices.policy, choices.top, choices.total)
    for s in range(choices.visits.size):
        top, mass = choices.top[s], choices.total[s]
        choices.adjoint[s] = _share(choices, walk, s, q, top, mass) if choices.visits[s] else 0.0
        total += choices.adjoint[s]
    return total


@inline
def _keep_plan(choices: Likelihood, walk: PolicyWalk) -> None:
    copy(walk.q, choices.work.q)
    copy(walk.top, choices.top)
    copy(walk.shares, choices.adjoint)


@kernel
def walk_on(
    choices: Likelihood, walk: PolicyWalk, moves: Ints, log_u: Floats, moved: Ints, values: Floats
) -> None:
    """Move i takes weight moves[i] // 2 up if odd, else down. Writes its change of position and the likelihood."""
    columns, theta = walk.columns, choices.theta
    fill(theta, 0.0)
    for j in range(walk.position.size):
        add_row(theta, walk.grid[walk.position[j]], columns, j)
    current = _replan(choices, walk)
    _keep_plan(choices, walk)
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
                for other in range(choices.process.first_pair[s], choices.process.first_pair[s + 1]):
                    mass += math.exp(walk.q[other] - walk.top[s])
                share = _share(choices, walk, s, walk.q, walk.top[s], mass)
                proposed = current + share - walk.shares[s]
                if proposed > bar:
                    walk.shares[s] = share
                else:
                    walk.q[pair] = old
            else:
                proposed = _replan(choices, walk)
                if proposed > bar:
                    _keep_plan(choices, walk)
            if proposed > bar:
                walk.position[j], moved[i], current = here + direction, direction, proposed
            else:
                add_row(theta, -change, columns, j)
        values[i] = current
