"""A logit agent at gamma 0, for many values of the weights at once.

They share one matrix product for each block of states, and the kernels are vectorised across them.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import add_scaled, dot, exp, fill, log
from irlx.mdp.planner import TIED
from irlx.model.behaviour import Behaviour

VALUES_AT_ONCE = 2**15  # which stay in the processor's cache
RUN = 32


def is_one_step(problem: Behaviour) -> bool:
    planner = problem.planner
    return not planner.gamma and problem.model.is_logit and planner.network is planner.dynamics


def _blocks(problem: Behaviour, weights: Floats) -> Iterator[tuple[slice, slice, Ints, Floats]]:
    """Runs of states and their pairs, with each state's first row of the rewards (pairs, m) of `weights` (m, k)."""
    dynamics, table, columns = problem.dynamics, problem.basis.table, np.ascontiguousarray(weights.T)
    step = 1 + VALUES_AT_ONCE * dynamics.n_states // (len(weights) * dynamics.n_pairs)
    for begin in range(0, dynamics.n_states, step):
        first = dynamics.first_pair[begin : begin + step + 1]
        pairs = slice(first[0], first[-1])
        yield slice(begin, begin + step), pairs, first - first[0], table[pairs] @ columns


@inline
def _largest(x: Floats, begin: int, end: int, top: Floats) -> None:
    fill(top, -math.inf)
    for pair in range(begin, end):
        for i in range(top.size):
            top[i] = x[pair, i] if x[pair, i] > top[i] else top[i]


@kernel
def _add_normalisers(first: Ints, visits: Floats, x: Floats, out: Floats, work: Floats) -> None:
    """Masses lie between 1 and a menu's size, so a run of states that were each met once can share a logarithm."""
    top, mass, product, run = work[0], work[1], work[2], 0
    fill(product, 1.0)
    for s in range(visits.size):
        _largest(x, first[s], first[s + 1], top)
        fill(mass, 0.0)
        for pair in range(first[s], first[s + 1]):
            for i in range(top.size):
                mass[i] += exp(x[pair, i] - top[i])
        add_scaled(out, visits[s], top)
        if visits[s] == 1.0:
            run += 1
            for i in range(top.size):
                product[i] *= mass[i]
        else:
            for i in range(top.size):
                out[i] += visits[s] * log(mass[i])
        if run == RUN or s + 1 == visits.size:
            run = 0
            for i in range(top.size):
                out[i], product[i] = out[i] + log(product[i]), 1.0


def log_likelihoods(problem: Behaviour, theta: Floats) -> Floats:
    """(m,) for `theta` (m, k), the weights times eta: N' X theta - sum_s N(s) logsumexp(X_s theta)."""
    visits, normalisers = problem.dynamics.sum_by_state(1.0 * problem.counts), np.zeros(len(theta))
    for states, _, first, values in _blocks(problem, theta):
        _add_normalisers(first, visits[states], values, normalisers, np.empty((3, len(theta))))
    return theta @ (problem.counts @ problem.basis.table) - normalisers


class Summed(NamedTuple):
    """Over the draws."""

    best: Floats  # (n,) whether the pair is among the best of its state
    policy: Floats  # (n,)
    regret: Floats  # (p, m) not summed: each draw's gaps to the best reward, under each occupancy


@kernel
def _sum_up(first: Ints, x: Floats, eta: Floats, occupancy: Floats, out: Summed, work: Floats) -> None:
    """It leaves the odds in x."""
    top, mass, gap = work[0], work[1], work[2]
    for s in range(first.size - 1):
        _largest(x, first[s], first[s + 1], top)
        fill(mass, 0.0)
        for pair in range(first[s], first[s + 1]):
            best = 0.0
            for i in range(top.size):
                behind = top[i] - x[pair, i]
                is_best = behind <= TIED * abs(top[i])
                gap[i], best = 0.0 if is_best else behind, best + is_best
                x[pair, i] = exp(-eta[i] * behind)
                mass[i] += x[pair, i]
            out.best[pair] = best
            for j in range(occupancy.shape[1]):
                for i in range(top.size):
                    out.regret[j, i] += occupancy[pair, j] * gap[i]
        for i in range(top.size):
            mass[i] = 1.0 / mass[i]
        for pair in range(first[s], first[s + 1]):
            out.policy[pair] = dot(x[pair], mass)


def summed_up(problem: Behaviour, weights: Floats, eta: Floats, occupancy: Floats) -> Summed:
    """For `weights` (m, k), `eta` (m,) and `occupancy` (n, p)."""
    whole = Summed(
        np.empty(len(occupancy)), np.empty(len(occupancy)), np.zeros((occupancy.shape[1], len(eta)))
    )
    for _, pairs, first, rewards in _blocks(problem, weights):
        part = whole._replace(best=whole.best[pairs], policy=whole.policy[pairs])
        _sum_up(first, rewards, eta, occupancy[pairs], part, np.empty((3, len(eta))))
    return whole
