"""Sums over all paths, or the best of them, by one elimination that serves every destination.

With M holding exp(reward), z = M z + b sums exp(return) over paths, and eliminating it subtracts nothing but in the
pivots. If `hard`, max and + take the place of + and *, and the same steps give the best return.
Right-hand sides come in blocks (S, WIDTH), with states in the order of elimination.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from irlx.arrays import Floats
from irlx.compiled.jit import kernel
from irlx.compiled.lanes import larger, load_doubles, store_doubles, sum_lanes
from irlx.compiled.vector import Rows, as_rows, fill
from irlx.mdp.kernels.factor import SINGULAR
from irlx.mdp.kernels.layout import Factor

WIDTH = 32


@kernel
def _eliminate(edges: Rows, lower: Rows, upper: Rows, stars: Floats, row: Floats, hard: bool) -> bool:
    """`stars` (S,) takes the sum over returns to each state. False if that diverges. `row` (S,) is scratch."""
    nothing = -math.inf if hard else 0.0
    fill(row, nothing)
    for i in range(row.size):
        for k in range(edges.start[i], edges.start[i + 1]):
            j = edges.column[k]
            row[j] = max(row[j], edges.value[k]) if hard else row[j] + edges.value[k]
        for k in range(lower.start[i], lower.start[i + 1]):
            j = lower.column[k]
            way = lower.value[k] = row[j] if hard else row[j] * stars[j]
            row[j] = nothing
            if way == nothing:
                continue
            if hard:
                for m in range(upper.start[j], upper.start[j + 1]):
                    old, new = row[upper.column[m]], way + upper.value[m]
                    row[upper.column[m]] = new if new > old else old
            else:
                for m in range(upper.start[j], upper.start[j + 1]):
                    row[upper.column[m]] += way * upper.value[m]
        if not row[i] <= (0.0 if hard else 1.0 - SINGULAR):
            return False
        stars[i], row[i] = 1.0 / (1.0 - row[i]), nothing
        for k in range(upper.start[i], upper.start[i + 1]):
            upper.value[k], row[upper.column[k]] = row[upper.column[k]], nothing
    return True


@kernel
def sweep(rows: Rows, scale: Floats, source: Floats, z: Floats, backward: bool, hard: bool) -> None:
    """z[i] = scale[i] * (z[i] + rows[i] @ source) for each i in turn, where `source` may be z."""
    n = scale.size
    for step in range(n):
        i = n - 1 - step if backward else step
        a, b = load_doubles(z, i * WIDTH, 8), load_doubles(z, i * WIDTH + 8, 8)
        c, d = load_doubles(z, i * WIDTH + 16, 8), load_doubles(z, i * WIDTH + 24, 8)
        for k in range(rows.start[i], rows.start[i + 1]):
            at, x = np.int64(rows.column[k]) * WIDTH, rows.value[k]
            p, q = load_doubles(source, at, 8), load_doubles(source, at + 8, 8)
            r, s = load_doubles(source, at + 16, 8), load_doubles(source, at + 24, 8)
            if hard:
                a, b, c, d = larger(a, x + p), larger(b, x + q), larger(c, x + r), larger(d, x + s)
            else:
                a, b, c, d = a + x * p, b + x * q, c + x * r, d + x * s
        for j, total in enumerate((a, b, c, d)):
            store_doubles(z, i * WIDTH + 8 * j, 8, total * scale[i])


@kernel
def add_edge_products(edges: Rows, at_tail: Floats, at_head: Floats, out: Floats) -> None:
    """out[edge] += its value, times the product of the two blocks' rows at its ends."""
    for i in range(edges.start.size - 1):
        for k in range(edges.start[i], edges.start[i + 1]):
            total, head = load_doubles(at_tail, 0, 0), np.int64(edges.column[k])
            for j in range(0, WIDTH, 8):
                left = load_doubles(at_tail, i * WIDTH + j, 8)
                total = total + left * load_doubles(at_head, head * WIDTH + j, 8)
            out[k] += edges.value[k] * sum_lanes(total)


class Pattern:
    """Of the factors, without the entries that no path fills."""

    def __init__(self, edges: Rows, factor: Factor) -> None:
        n, rows = len(factor.order), factor.rows
        whole = sparse.csr_array((np.ones(len(rows.column)), rows.column, rows.start), (n, n))
        halves = sparse.tril(whole, -1, "csr"), sparse.triu(whole, 1, "csr")
        lower, upper = map(as_rows, halves)
        _eliminate(edges._replace(value=0 * edges.value), lower, upper, np.empty(n), np.empty(n), True)
        self.halves, self.turned = [], []
        for half, filled in zip(halves, (lower, upper), strict=True):
            half.data = np.isfinite(filled.value) * 1.0
            half.eliminate_zeros()
            half.data = np.arange(half.nnz)
            turned = sparse.csr_array(half.T)
            self.halves.append(as_rows(half))
            self.turned.append((as_rows(turned), turned.data))


class Factors(NamedTuple):
    edges: Rows
    lower: Rows
    upper: Rows
    stars: Floats
    hard: bool

    @classmethod
    def of(cls, pattern: Pattern, edges: Rows, hard: bool) -> "Factors | None":
        """None if values are infinite."""
        lower, upper = (half._replace(value=np.empty_like(half.value)) for half in pattern.halves)
        stars, row = np.empty((2, len(edges.start) - 1))
        if not _eliminate(edges, lower, upper, stars, row, hard):
            return None
        return cls(edges, lower, upper, np.ones(len(row)) if hard else stars, hard)

    def solve(self, z: Floats) -> Floats:
        """In place."""
        sweep(self.lower, np.ones(len(z)), z, z, False, self.hard)
        sweep(self.upper, self.stars, z, z, True, self.hard)
        return z

    def transposed(self, pattern: Pattern) -> list[Rows]:
        halves = zip(pattern.turned, (self.lower, self.upper), strict=True)
        return [rows._replace(value=half.value[place]) for (rows, place), half in halves]

    def solve_transposed(self, turned: list[Rows], z: Floats) -> Floats:
        sweep(turned[1], self.stars, z, z, False, False)
        sweep(turned[0], np.ones(len(z)), z, z, True, False)
        return z
