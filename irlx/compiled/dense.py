"""Products with dense matrices too small to repay a call to BLAS."""

from irlx.arrays import Floats
from irlx.compiled.jit import kernel
from irlx.compiled.lanes import DOUBLES, load_doubles, store_doubles, sum_lanes


@kernel
def add_product(target: Floats, matrix: Floats, x: Floats) -> None:
    """target += matrix @ x. Four rows at a time share the loads of x."""
    height, width = matrix.shape
    for i in range(0, height, 4):
        # Past the last row we repeat it, and drop the result.
        rows = min(i + 1, height - 1), min(i + 2, height - 1), min(i + 3, height - 1)
        a = b = c = d = load_doubles(x, 0, 0)
        for j in range(0, width, DOUBLES):
            part = load_doubles(x, j, width - j)
            a = a + part * load_doubles(matrix, i * width + j, width - j)
            b = b + part * load_doubles(matrix, rows[0] * width + j, width - j)
            c = c + part * load_doubles(matrix, rows[1] * width + j, width - j)
            d = d + part * load_doubles(matrix, rows[2] * width + j, width - j)
        for k, total in enumerate((sum_lanes(a), sum_lanes(b), sum_lanes(c), sum_lanes(d))):
            if i + k < height:
                target[i + k] += total


@kernel
def add_transposed_product(target: Floats, matrix: Floats, x: Floats) -> None:
    """target += matrix.T @ x, in tiles whose sums stay in registers."""
    height, width = matrix.shape
    for top in range(0, height, 32):
        for j in range(0, width, 4 * DOUBLES):
            left = width - j
            a, b = load_doubles(target, j, left), load_doubles(target, j + 8, left - 8)
            c, d = load_doubles(target, j + 16, left - 16), load_doubles(target, j + 24, left - 24)
            for i in range(top, min(top + 32, height)):
                at = i * width + j
                a = a + x[i] * load_doubles(matrix, at, left)
                b = b + x[i] * load_doubles(matrix, at + 8, left - 8)
                c = c + x[i] * load_doubles(matrix, at + 16, left - 16)
                d = d + x[i] * load_doubles(matrix, at + 24, left - 24)
            store_doubles(target, j, left, a)
            store_doubles(target, j + 8, left - 8, b)
            store_doubles(target, j + 16, left - 16, c)
            store_doubles(target, j + 24, left - 24, d)


@kernel
def add_outer(matrix: Floats, column: Floats, row: Floats) -> None:
    """matrix += outer(column, row)."""
    height, width = matrix.shape
    for j in range(0, width, DOUBLES):
        part = load_doubles(row, j, width - j)
        for i in range(height):
            at = i * width + j
            store_doubles(matrix, at, width - j, load_doubles(matrix, at, width - j) + column[i] * part)
