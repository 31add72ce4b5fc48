"""Solve (I - gamma P_pi) x = b, or its transpose, for any policy and with no dense matrix.

Sweeps `x <- b + gamma P_pi x` win where the chain mixes fast and its factors would fill in; sparse LU wins in
mazes and near gamma = 1. We sweep until that has cost as much as a factorisation, and from then on factorise.
"""

from irlx.arrays import Floats
from irlx.compiled.dense import add_rows_product
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import add_row, add_scaled, copy, dot, fill, largest_magnitude, row_dot
from irlx.mdp.kernels.factor import factorise, substitute
from irlx.mdp.kernels.layout import ENDLESS, FACTOR_READY, PREFER_FACTOR, Process, Workspace
from irlx.mdp.kernels.sketch import can_sketch

PRECISION = 1e-14  # of a sweep's change, relative to the solution
GREEDY_GAIN = 8  # sweeps of a greedy policy's dense rows that cost as much as one sparse sweep


@inline
def expected_next(process: Process, pair: int, v: Floats) -> float:
    """gamma * P[pair] @ v."""
    return dot(process.dense[pair], v) if process.dense.size else row_dot(process.onward, pair, v)


@inline
def add_inflow(process: Process, pair: int, mass: float, target: Floats) -> None:
    """target += mass * gamma * P[pair]."""
    if process.dense.size:
        add_scaled(target, mass, process.dense[pair])
    else:
        add_row(target, mass, process.onward, pair)


@inline
def _plays_greedy(work: Workspace) -> bool:
    """Whether `work.policy` is that of `work.greedy`."""
    whole = played = 0
    for s in range(work.greedy.size):
        whole += work.policy[work.greedy[s]] == 1.0
    for pair in range(work.policy.size):
        played += work.policy[pair] != 0.0
    return whole == played == work.greedy.size


@kernel
def sweep(process: Process, work: Workspace, greedy: bool, b: Floats, x: Floats, transposed: bool) -> bool:
    """One sweep in place; True once x has settled. The dense rows of a `greedy` policy go many at a time."""
    policy, new = work.policy, work.scratch
    copy(new, b)
    if greedy:
        add_rows_product(new, process.dense, work.greedy, x, transposed)
    else:
        for s in range(b.size):
            for pair in range(process.first_pair[s], process.first_pair[s + 1]):
                if policy[pair] != 0.0:
                    if transposed:
                        add_inflow(process, pair, policy[pair] * x[s], new)
                    else:
                        new[s] += policy[pair] * expected_next(process, pair, x)
    low = high = new[0] - x[0]
    for s in range(b.size):
        low, high = min(low, new[s] - x[s]), max(high, new[s] - x[s])
        x[s] = new[s]
    tolerance = PRECISION * largest_magnitude(x)
    if transposed or process.leaks:
        return max(high, -low) <= tolerance
    if high - low > tolerance:
        return False
    # What is left is a constant, which would shrink by only gamma a sweep: add its whole series.
    for s in range(b.size):
        x[s] += 0.5 * (low + high) * process.gamma / (1.0 - process.gamma)
    return True


@kernel
def solve(process: Process, work: Workspace, b: Floats, x: Floats, transposed: bool) -> None:
    """Solve for `work.policy`. Whoever changes that policy clears FACTOR_READY."""
    if not work.flags[PREFER_FACTOR]:
        # Without leaks the transposed solution's total is known, and starting there skips the slowest mode.
        total = 0.0
        for s in range(b.size):
            total += b[s]
        fill(x, total / (1.0 - process.gamma) / b.size if transposed and not process.leaks else 0.0)
    solve_from(process, work, b, x, transposed)


@kernel
def solve_from(process: Process, work: Workspace, b: Floats, x: Floats, transposed: bool) -> None:
    """Likewise, with any sweeps starting from x."""
    can_factorise = work.factor.order.size > 0
    if not work.flags[PREFER_FACTOR]:
        most = int(100 + 60 / max(1.0 - process.gamma, 1e-6))
        greedy = can_sketch(process) and _plays_greedy(work)
        worth = work.factor.cost * (GREEDY_GAIN if greedy else 1)
        for _ in range(worth if can_factorise else most):
            if sweep(process, work, greedy, b, x, transposed):
                return
        if not can_factorise:
            return  # gamma ** sweeps < exp(-60), so only rounding keeps x moving
        work.flags[PREFER_FACTOR] = 1
    if not work.flags[FACTOR_READY]:
        singular = factorise(process, work.policy, work.factor, work.scratch)
        work.flags[ENDLESS] = singular and work.safe.size > 0
        work.flags[FACTOR_READY] = 1
    substitute(work.factor, b, x, work.scratch, transposed)
