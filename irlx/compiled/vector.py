"""Small array operations, written so that the compiler vectorises them."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline


class Rows(NamedTuple):
    """A CSR matrix. Indices are unsigned, which spares each lookup the test for a negative index."""

    start: Ints
    column: Ints
    value: Floats


NO_ROWS = Rows(np.empty(0, np.uint32), np.empty(0, np.uint32), np.empty(0))


def as_rows(matrix: sparse.csr_array) -> Rows:
    return Rows(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data.astype(float))


def _bit_cast(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(target))

    return intrinsic(lambda _, x: (target(source), generate))


float_from_bits = _bit_cast(types.int64, types.float64)
_bits_of = _bit_cast(types.float64, types.int64)
_ONE, _TWO, _THREE, _FOUR = map(np.uint64, range(1, 5))
_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))
_TAYLOR = tuple(1.0 / np.prod(np.arange(1.0, k + 1)) for k in range(13))


@inline
def exp(x: float) -> float:
    """exp(x) to about 1e-14, with x clipped to +-700. Unlike the C library's, it vectorises."""
    x = -700.0 if x < -700.0 else (700.0 if x > 700.0 else x)
    power = np.rint(x * 1.4426950408889634)
    t = x - power * 0.6931471805599453
    c = _TAYLOR
    high = c[7] + t * (c[8] + t * (c[9] + t * (c[10] + t * (c[11] + t * c[12]))))
    series = c[0] + t * (c[1] + t * (c[2] + t * (c[3] + t * (c[4] + t * (c[5] + t * (c[6] + t * high))))))
    return series * float_from_bits((np.int64(np.int32(power)) + 1023) << 52)


@inline
def log(x: float) -> float:
    """log(x) to about 1e-15, for finite x of at least 1e-307. Unlike the C library's, it vectorises."""
    bits = _bits_of(x)
    power = (bits - _ROOT_HALF) >> 52
    mantissa = float_from_bits(bits - (power << 52))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    t = s * s
    high = 2 / 9 + t * (2 / 11 + t * (2 / 13 + t * (2 / 15 + t * (2 / 17))))
    series = 2.0 + t * (2 / 3 + t * (2 / 5 + t * (2 / 7 + t * high)))
    return np.int32(power) * 0.6931471805599453 + s * series


@inline
def copy(target: Floats, source: Floats) -> None:
    for i in range(source.size):
        target[i] = source[i]


@inline
def fill(target: Floats, value: float) -> None:
    for i in range(target.size):
        target[i] = value


@inline
def dot(x: Floats, y: Floats) -> float:
    total = 0.0
    for i in range(x.size):
        total += x[i] * y[i]
    return total


@inline
def add_scaled(target: Floats, scale: float, source: Floats) -> None:
    """target += scale * source."""
    for i in range(source.size):
        target[i] += scale * source[i]


@inline
def largest_magnitude(x: Floats) -> float:
    top = 0.0
    for i in range(x.size):
        top = max(top, abs(x[i]))
    return top


@inline
def _term(rows: Rows, k: Any, x: Floats) -> float:
    return rows.value[k] * x[rows.column[k]]


@inline
def row_dot(rows: Rows, row: int, x: Floats) -> float:
    """rows[row] @ x."""
    total = 0.0
    k, stop = np.uint64(rows.start[row]), np.uint64(rows.start[row + 1])
    if stop - k >= 16:  # four sums, so that none waits for the last addition
        a = b = c = 0.0
        while k + _FOUR <= stop:
            a, b = a + _term(rows, k, x), b + _term(rows, k + _ONE, x)
            c, total = c + _term(rows, k + _TWO, x), total + _term(rows, k + _THREE, x)
            k += _FOUR
        total += a + b + c
    while k < stop:
        total, k = total + _term(rows, k, x), k + _ONE
    return total


@inline
def add_row(target: Floats, scale: float, rows: Rows, row: int) -> None:
    """target += scale * rows[row]."""
    for k in range(rows.start[row], rows.start[row + 1]):
        target[rows.column[k]] += scale * rows.value[k]
