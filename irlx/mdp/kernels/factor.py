"""Sparse LU of I - gamma P_pi on a fixed pattern.

The matrix is diagonally dominant, so elimination needs no pivoting, and one pattern serves every policy.
"""

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import kernel
from irlx.compiled.vector import Rows, fill
from irlx.mdp.kernels.layout import Factor, Process

# A pivot is the chance of never coming back to a state by way of the earlier ones.
SINGULAR, LEAST_PIVOT = 1e-9, 1e-12


@kernel
def lower_pattern(graph: Rows, parent: Ints, seen: Ints, start: Ints, column: Ints) -> bool:
    """Write the pattern of L for a symmetric `graph` into (start, column); False if `column` is too short.

    Row i of L is the union of the elimination-tree paths from i's earlier neighbours up to i.
    """
    size = 0
    for i in range(parent.size):
        parent[i], seen[i] = -1, i
        for k in range(graph.start[i], graph.start[i + 1]):
            j = int(graph.column[k])
            while j < i and seen[j] != i:
                if size == column.size:
                    return False
                column[size] = j
                size += 1
                seen[j] = i
                if parent[j] < 0:
                    parent[j] = i
                j = parent[j]
        start[i + 1] = size
    return True


@kernel
def factorise(process: Process, policy: Floats, factor: Factor, row: Floats) -> bool:
    """Fill `factor` for `policy` (n,); True if the matrix is singular. `row` (S,) is scratch."""
    lu, onward, singular = factor.rows, process.onward, False
    fill(row, 0.0)
    for i in range(row.size):
        state = factor.order[i]
        row[i] = 1.0
        for pair in range(process.first_pair[state], process.first_pair[state + 1]):
            if policy[pair] != 0.0:
                for k in range(onward.start[pair], onward.start[pair + 1]):
                    row[factor.rank[onward.column[k]]] -= policy[pair] * onward.value[k]
        for k in range(lu.start[i], factor.diagonal[i]):
            j = lu.column[k]
            multiplier = row[j] = row[j] * lu.value[factor.diagonal[j]]
            if multiplier != 0.0:
                for m in range(factor.diagonal[j] + 1, lu.start[j + 1]):
                    row[lu.column[m]] -= multiplier * lu.value[m]
        singular |= not row[i] > SINGULAR
        row[i] = 1.0 / max(row[i], LEAST_PIVOT)
        for k in range(lu.start[i], lu.start[i + 1]):
            lu.value[k] = row[lu.column[k]]
            row[lu.column[k]] = 0.0
    return singular


@kernel
def substitute(factor: Factor, b: Floats, x: Floats, y: Floats, transposed: bool) -> None:
    """Solve L U x = b, or its transpose. `y` (S,) is scratch."""
    lu, diagonal, n = factor.rows, factor.diagonal, b.size
    for i in range(n):
        y[i] = b[factor.order[i]]
    if transposed:
        for i in range(n):
            known = y[i] = y[i] * lu.value[diagonal[i]]
            for k in range(diagonal[i] + 1, lu.start[i + 1]):
                y[lu.column[k]] -= lu.value[k] * known
        for i in range(n - 1, -1, -1):
            known = y[i]
            for k in range(lu.start[i], diagonal[i]):
                y[lu.column[k]] -= lu.value[k] * known
    else:
        for i in range(n):
            for k in range(lu.start[i], diagonal[i]):
                y[i] -= lu.value[k] * y[lu.column[k]]
        for i in range(n - 1, -1, -1):
            for k in range(diagonal[i] + 1, lu.start[i + 1]):
                y[i] -= lu.value[k] * y[lu.column[k]]
            y[i] *= lu.value[diagonal[i]]
    for i in range(n):
        x[factor.order[i]] = y[i]
