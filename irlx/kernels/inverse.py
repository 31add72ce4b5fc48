"""The kept inverse of I - gamma P_greedy, which makes re-planning a small MDP cost O(S^2) a changed action."""

from irlx.kernels.jit import kernel
from irlx.kernels.layout import INVERSE_READY, Process, Workspace
from irlx.kernels.vector import add_row, add_scaled, fill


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


@kernel
def switch(process: Process, work: Workspace, state: int, pair: int) -> None:
    """Update the inverse for `state` leaving its greedy pair for `pair` (Sherman-Morrison)."""
    a, change, onward = work.inverse, work.scratch, process.onward
    fill(change, 0.0)
    for k in range(onward.start[pair], onward.start[pair + 1]):
        add_scaled(change, onward.value[k], a[onward.column[k]])
    old = work.greedy[state]
    for k in range(onward.start[old], onward.start[old + 1]):
        add_scaled(change, -onward.value[k], a[onward.column[k]])
    scale = 1.0 / (1.0 - change[state])
    for i in range(change.size):
        add_scaled(a[i], scale * a[i, state], change)
