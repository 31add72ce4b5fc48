"""Products with dense matrices too small to repay a call to BLAS."""

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline, kernel
from irlx.compiled.lanes import DOUBLES, load_doubles, store_doubles, sum_lanes


@inline
def _start(rows: Ints | None, i: int, width: int) -> int:
    """Where the i-th of the chosen rows begins; None chooses all."""
    return i * width if rows is None else rows[i] * width


@inline
def _product(target: Floats, matrix: Floats, rows: Ints | None, x: Floats, height: int) -> None:
    """Four rows at a time share the loads of x."""
    width, last = matrix.shape[1], height - 1
    for i in range(0, height, 4):
        # Past the last row we repeat it, and drop the result.
        first, second = _start(rows, i, width), _start(rows, min(i + 1, last), width)
        third, fourth = _start(rows, min(i + 2, last), width), _start(rows, min(i + 3, last), width)
        a = b = c = d = load_doubles(x, 0, 0)
        for j in range(0, width, DOUBLES):
            part = load_doubles(x, j, width - j)
            a = a + part * load_doubles(matrix, first + j, width - j)
            b = b + part * load_doubles(matrix, second + j, width - j)
            c = c + part * load_doubles(matrix, third + j, width - j)
            d = d + part * load_doubles(matrix, fourth + j, width - j)
        for k, total in enumerate((sum_lanes(a), sum_lanes(b), sum_lanes(c), sum_lanes(d))):
            if i + k < height:
                target[i + k] += total


@inline
def _transposed_product(target: Floats, matrix: Floats, rows: Ints | None, x: Floats, height: int) -> None:
    """In tiles whose sums stay in registers."""
    width = matrix.shape[1]
    for top in range(0, height, 32):
        for j in range(0, width, 4 * DOUBLES):
            left = width - j
            a, b = load_doubles(target, j, left), load_doubles(target, j + 8, left - 8)
            c, d = load_doubles(target, j + 16, left - 16), load_doubles(target, j + 24, left - 24)
            for i in range(top, min(top + 32, height)):
                at = _start(rows, i, width) + j
                a = a + x[i] * load_doubles(matrix, at, left)
                b = b + x[i] * load_doubles(matrix, at + 8, left - 8)
                c = c + x[i] * load_doubles(matrix, at + 16, left - 16)
                d = d + x[i] * load_doubles(matrix, at + 24, left - 24)
            store_doubles(target, j, left, a)
            store_doubles(target, j + 8, left - 8, b)
            store_doubles(target, j + 16, left - 16, c)
            store_doubles(target, j + 24, left - 24, d)


@kernel
def add_product(target: Floats, matrix: Floats, x: Floats) -> None:
    """target += matrix @ x."""
    _product(target, matrix, None, x, len(matrix))


@kernel
def add_transposed_product(target: Floats, matrix: Floats, x: Floats) -> None:
    """target += matrix.T @ x."""
    _transposed_product(target, matrix, None, x, len(matrix))


@kernel
def add_rows_product(target: Floats, matrix: Floats, rows: Ints, x: Floats, transposed: bool) -> None:
    """target += matrix[rows] @ x, or matrix[rows].T @ x."""
    if transposed:
        _transposed_product(target, matrix, rows, x, rows.size)
    else:
        _product(target, matrix, rows, x, rows.size)


@kernel
def add_outer(matrix: Floats, column: Floats, row: Floats) -> None:
    """matrix += outer(column, row)."""
    height, width = matrix.shape
    for j in range(0, width, DOUBLES):
        part = load_doubles(row, j, width - j)
        for i in range(height):
            at = i * width + j
            store_doubles(matrix, at, width - j, load_doubles(matrix, at, width - j) + column[i] * part)
