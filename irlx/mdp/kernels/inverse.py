"""The kept inverse of I - gamma P_greedy, which makes re-planning a small MDP cost O(S^2) a changed action."""

from irlx.compiled.dense import add_outer, add_transposed_product
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import add_row, add_scaled, fill
from irlx.mdp.kernels.layout import INVERSE_READY, Process, Workspace


@kernel
def rebuild(process: Process, work: Workspace) -> None:
    """Invert in place by Gauss-Jordan elimination; diagonal dominance makes pivoting needless."""
    a, n = work.inverse, work.greedy.size
    for s in range(n):
        fill(a[s], 0.0)
        a[s, s] = 1.0
        add_row(a[s], -1.0, process.onward, work.greedy[s])
    for k in range(n):
        pivot = 1.0 / a[k, k]
        a[k, k] = 1.0
        for j in range(n):
            a[k, j] *= pivot
        for i in range(n):
            if i != k and a[i, k] != 0.0:
                multiplier, a[i, k] = a[i, k], 0.0
                add_scaled(a[i], -multiplier, a[k])
    work.flags[INVERSE_READY] = 1


@inline
def switch(process: Process, work: Workspace, state: int, pair: int) -> None:
    """Update the inverse for `state` leaving its greedy pair for `pair` (Sherman-Morrison)."""
    change, column = work.scratch, work.rhs
    fill(column, 0.0)
    add_row(column, 1.0, process.onward, pair)
    add_row(column, -1.0, process.onward, work.greedy[state])
    fill(change, 0.0)
    add_transposed_product(change, work.inverse, column)
    scale = 1.0 / (1.0 - change[state])
    for i in range(column.size):
        column[i] = scale * work.inverse[i, state]
    add_outer(work.inverse, column, change)
