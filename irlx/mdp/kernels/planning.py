"""Exact planning by policy iteration, warm-started from the workspace's last answer.

Hard backup: V = max Q. Soft backup: V = logsumexp Q, whose policy iteration is Newton's method. In both,
Q = r + gamma P V. Each stops when no action improves V by more than rounding error, and raises if it cannot.
With no cycles, as before a horizon, one backward pass does instead. Where the chain mixes fast, the hard backup
starts from a sketch, which is nearly always the optimal policy. Where solves are costly, sweeps come first.

At gamma 1 the iteration starts from a policy that ends, and leaves those only for a loop that pays, when the values
are infinite. It then sets ENDLESS, after a second try from `work.safe`, so that the loop depends on the reward alone.
"""

import math

from irlx.arrays import Floats
from irlx.compiled.dense import add_product, add_transposed_product
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import add_scaled, copy, exp, fill, largest_magnitude, row_dot
from irlx.mdp.kernels import inverse
from irlx.mdp.kernels.factor import factorise
from irlx.mdp.kernels.layout import ENDLESS, FACTOR_READY, INVERSE_READY, Process, Workspace
from irlx.mdp.kernels.linear import expected_next, solve, solve_from, sweep
from irlx.mdp.kernels.sketch import can_sketch, sketch_plan

ROUNDING = 1e-12  # relative to the largest value
RUNAWAY = 1e9  # log-odds
SWEEPS, ROUNDS = 4, 8  # of modified policy iteration
SKETCHED = 1e-3  # how far a sketch shrinks V's change, after which few actions are still wrong


@kernel
def back_up(process: Process, reward: Floats, v: Floats, q: Floats) -> None:
    """q = reward + gamma P v."""
    if process.dense.size:
        copy(q, reward)
        add_product(q, process.dense, v)
    else:
        for pair in range(q.size):
            q[pair] = reward[pair] + row_dot(process.onward, pair, v)


@kernel
def softmax(process: Process, q: Floats, policy: Floats, top: Floats, total: Floats) -> None:
    """policy = softmax(q) in each state, whose logsumexp is top + log(total)."""
    first = process.first_pair
    for s in range(top.size):
        best = q[first[s]]
        for pair in range(first[s], first[s + 1]):
            best = q[pair] if q[pair] > best else best
        top[s] = best
        for pair in range(first[s], first[s + 1]):
            policy[pair] = q[pair] - best
    for pair in range(q.size):
        policy[pair] = exp(policy[pair])
    for s in range(top.size):
        mass = 0.0
        for pair in range(first[s], first[s + 1]):
            mass += policy[pair]
        total[s], share = mass, 1.0 / mass
        for pair in range(first[s], first[s + 1]):
            policy[pair] *= share


@inline
def _keeps_inverse(process: Process, work: Workspace) -> bool:
    return work.inverse.size > 0 and not can_sketch(process)


@inline
def solve_greedy(process: Process, work: Workspace, b: Floats, x: Floats, transposed: bool) -> None:
    """Solve (I - gamma P_greedy) x = b, or its transpose."""
    if not _keeps_inverse(process, work):
        solve(process, work, b, x, transposed)
        return
    if not work.flags[INVERSE_READY]:
        inverse.rebuild(process, work)
    fill(x, 0.0)
    if transposed:
        add_transposed_product(x, work.inverse, b)
    else:
        add_product(x, work.inverse, b)


@inline
def _adopt_greedy(process: Process, work: Workspace) -> None:
    """Make linear solves refer to the greedy policy, keeping the factors if they already do."""
    for s in range(work.greedy.size):
        if work.policy[work.greedy[s]] != 1.0:
            for pair in range(process.first_pair[s], process.first_pair[s + 1]):
                work.policy[pair] = pair == work.greedy[s]
            work.flags[FACTOR_READY] = 0


@inline
def _improve(process: Process, work: Workspace, tolerance: float) -> bool:
    """Move each state to its best pair; True if any moved."""
    q, moved = work.q, False
    for s in range(work.greedy.size):
        best = work.greedy[s]
        bar = q[best] + tolerance
        for pair in range(process.first_pair[s], process.first_pair[s + 1]):
            if q[pair] > bar:
                best, bar = pair, q[pair]
        if best != work.greedy[s]:
            if work.flags[INVERSE_READY]:
                inverse.switch(process, work, s, best)
            work.greedy[s], moved = best, True
    return moved


@inline
def _greedy_rewards(work: Workspace, reward: Floats) -> None:
    for s in range(work.greedy.size):
        work.rhs[s] = reward[work.greedy[s]]


@kernel
def _approach(process: Process, work: Workspace, reward: Floats) -> None:
    """Modified policy iteration from the last V, which leaves a policy that is nearly always the optimal one."""
    for _ in range(ROUNDS):
        _adopt_greedy(process, work)
        _greedy_rewards(work, reward)
        for _ in range(SWEEPS):
            sweep(process, work, False, work.rhs, work.v, False)
        back_up(process, reward, work.v, work.q)
        if not _improve(process, work, 1e3 * ROUNDING * largest_magnitude(work.v)):
            return


@kernel
def induct(process: Process, work: Workspace, reward: Floats, soft: bool) -> None:
    """Backward induction: each state's successors come later in the order, so their values are known."""
    q, first = work.q, process.first_pair
    for i in range(work.v.size - 1, -1, -1):
        s = work.factor.order[i]
        best, mass = first[s], 0.0
        for pair in range(first[s], first[s + 1]):
            q[pair] = reward[pair] + expected_next(process, pair, work.v)
            best = pair if q[pair] > q[best] else best
        work.greedy[s], work.v[s] = best, q[best]
        for pair in range(first[s], first[s + 1]):
            work.policy[pair] = math.exp(q[pair] - q[best]) if soft else 1.0 * (pair == best)
            mass += work.policy[pair]
        if soft:
            for pair in range(first[s], first[s + 1]):
                work.policy[pair] /= mass
            work.v[s] += math.log(mass)
    work.flags[FACTOR_READY] = 0


@inline
def _start_safely(work: Workspace) -> None:
    copy(work.greedy, work.safe)
    work.flags[FACTOR_READY] = 0


@kernel
def plan(process: Process, work: Workspace, reward: Floats) -> None:
    """Leave Q*, V* and an optimal pair for each state in `work`."""
    n_states, restarted = work.v.size, False
    if work.factor.acyclic:
        induct(process, work, reward, False)
        return
    if can_sketch(process):
        sketch_plan(process, work, reward, 0.0, SKETCHED)
    costly = work.factor.cost > SWEEPS * ROUNDS or not work.factor.order.size
    warm = costly and not (work.safe.size or work.inverse.size or can_sketch(process))
    if warm:
        _approach(process, work, reward)
    for _ in range(1000 + 10 * n_states):
        if work.flags[ENDLESS]:
            if restarted:
                return
            restarted = True
            _start_safely(work)
        if not _keeps_inverse(process, work):
            _adopt_greedy(process, work)
        _greedy_rewards(work, reward)
        updated = warm or work.flags[INVERSE_READY] > 0
        if warm:
            solve_from(process, work, work.rhs, work.v, False)
        else:
            solve_greedy(process, work, work.rhs, work.v, False)
        if work.flags[ENDLESS]:
            continue
        back_up(process, reward, work.v, work.q)
        size, residual = 1e-280, 0.0  # the floor keeps the tolerance from underflowing
        for s in range(n_states):
            size = max(size, abs(work.v[s]))
            residual = max(residual, abs(work.q[work.greedy[s]] - work.v[s]))
        if updated and not residual <= ROUNDING * size:
            work.flags[INVERSE_READY], warm = 0, False  # updates have drifted, or the last V swamped this one
        elif not _improve(process, work, 10 * ROUNDING * size):
            return
    raise RuntimeError("Policy iteration did not converge.")


@kernel
def plan_soft(process: Process, work: Workspace, reward: Floats) -> None:
    """Leave the soft Q and V at eta = 1, and their softmax policy, in `work`."""
    n_states, restarted = work.v.size, False
    if work.factor.acyclic:
        induct(process, work, reward, True)
        return
    if not largest_magnitude(work.v) * (1.0 - process.gamma) <= 2.0 * largest_magnitude(reward) + 50.0:
        fill(work.v, 0.0)  # the last answer is of another scale, and its rounding error would swamp this one
    for _ in range(1000 + 10 * n_states):
        if work.flags[ENDLESS]:
            if restarted:
                return
            restarted = True  # from values below the answer, Newton's method rises and never passes it
            _start_safely(work)
            fill(work.policy, 0.0)
            for s in range(n_states):
                work.rhs[s], work.policy[work.safe[s]] = reward[work.safe[s]], 1.0
            solve(process, work, work.rhs, work.v, False)
        back_up(process, reward, work.v, work.q)
        softmax(process, work.q, work.policy, work.rhs, work.scratch)
        work.flags[FACTOR_READY] = 0
        for s in range(n_states):
            work.rhs[s] += math.log(work.scratch[s]) - work.v[s]
        if not largest_magnitude(work.rhs) > 0.1 * ROUNDING * (1.0 + largest_magnitude(work.v)):
            if work.safe.size:  # values that have run away also seem settled
                work.flags[ENDLESS] = factorise(process, work.policy, work.factor, work.scratch)
                work.flags[FACTOR_READY] = 1
                for s in range(n_states):
                    work.flags[ENDLESS] |= work.v[s] > RUNAWAY
            if work.flags[ENDLESS]:
                continue
            return
        step = work.q[:n_states]  # q is rewritten on the next pass
        solve(process, work, work.rhs, step, False)
        add_scaled(work.v, 1.0, step)
        if work.safe.size and not restarted and largest_magnitude(step) > RUNAWAY:
            work.flags[ENDLESS] = 1  # a policy that hardly ever ends: the way back would be lost in rounding
    raise RuntimeError("Soft policy iteration did not converge.")


@kernel
def plan_each(process: Process, work: Workspace, rewards: Floats, soft: bool, q: Floats) -> None:
    """q[i] = the optimal Q of rewards[i], or NaN if it is infinite; both are (batch, n)."""
    for i in range(rewards.shape[0]):
        if soft:
            plan_soft(process, work, rewards[i])
        else:
            plan(process, work, rewards[i])
        copy(q[i], work.q)
        if work.flags[ENDLESS]:
            fill(q[i], math.nan)
