"""Rough answers for dense MDPs that forget their start within a few steps, as large random ones do.

There a few sweeps over a float32 copy of gamma P settle V up to a constant, which no choice depends on. The answers
depend on their arguments alone, and not on earlier calls.
"""

import math

from irlx.arrays import Floats
from irlx.compiled.jit import inline, kernel
from irlx.compiled.tiles import add_combination
from irlx.compiled.vector import add_scaled, copy, dot, fill
from irlx.mdp.kernels.layout import INVERSE_READY, Process, Workspace

MOST_SWEEPS = 16


def without_sketch(process: Process) -> Process:
    """For rewards that each change few actions, where the kept inverse beats planning afresh."""
    return process._replace(coarse=process.coarse[:0])


@inline
def can_sketch(process: Process) -> bool:
    return process.coarse.size > 0 and not process.leaks


@kernel
def sketch_plan(process: Process, work: Workspace, reward: Floats, tolerance: float, shrink: float) -> bool:
    """Value iteration from V = 0. It leaves Q and V, each up to a constant, and the greedy pairs in `work`.

    True once the span of V's change is within `tolerance`, or `shrink` times the first span.
    """
    q, v, first = work.q, work.v, process.first_pair
    work.flags[INVERSE_READY] = 0
    fill(v, 0.0)
    for sweep in range(MOST_SWEEPS):
        copy(q, reward)
        if sweep:
            add_combination(q, process.coarse_transposed, work.greedy[:0], v)
        low, high, shift = math.inf, -math.inf, 0.0
        for s in range(v.size):
            best, top = first[s], q[first[s]]
            for pair in range(first[s], first[s + 1]):
                best, top = (pair, q[pair]) if q[pair] > top else (best, top)
            shift = shift if s else top  # keeps V small, and with it the effect of rounding P
            low, high = min(low, top - v[s]), max(high, top - v[s])
            work.greedy[s], v[s] = best, top - shift
        if not sweep:
            tolerance = max(tolerance, shrink * (high - low))
        if high - low <= tolerance:
            return True
    return False


@kernel
def sketch_adjoint(process: Process, work: Workspace, g: Floats, y: Floats, shrink: float) -> bool:
    """y = (I - gamma P_greedy)^-T b by its series, where b = gamma P^T g and `g` (n,) sums to 0.

    True once a term's length is within `shrink` times that of b.
    """
    term, following = work.rhs, work.scratch
    fill(term, 0.0)
    add_combination(term, process.coarse, work.greedy[:0], g)
    enough = shrink**2 * dot(term, term)
    copy(y, term)
    for _ in range(MOST_SWEEPS):
        fill(following, 0.0)
        add_combination(following, process.coarse, work.greedy, term)
        add_scaled(y, 1.0, following)
        if dot(following, following) <= enough:
            return True
        copy(term, following)
    return False
