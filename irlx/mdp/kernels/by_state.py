"""Maxima and normalisers over each state's pairs. NumPy's `reduceat` is slow on short runs."""

import math

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import exp


@inline
def _largest(x: Floats, begin: int, end: int) -> float:
    top = x[begin]
    while begin < end:  # a range would be vectorised, which slows so short a loop
        top, begin = x[begin] if x[begin] > top or x[begin] != x[begin] else top, begin + 1
    return top


@kernel
def maxima(first: Ints, x: Floats, out: Floats) -> None:
    """x (m, n) to out (m, S). NaN spreads."""
    for i in range(len(x)):
        for s in range(first.size - 1):
            out[i, s] = _largest(x[i], first[s], first[s + 1])


@kernel
def log_softmax(first: Ints, x: Floats, out: Floats, odds: Floats) -> None:
    """x (m, n) to out (m, n). `odds` (n,) is scratch."""
    for i in range(len(x)):
        given, row = x[i], out[i]
        for s in range(first.size - 1):
            pair, top = first[s], _largest(given, first[s], first[s + 1])
            while pair < first[s + 1]:
                row[pair], pair = given[pair] - top, pair + 1
        for j in range(odds.size):
            odds[j] = exp(row[j])
        for s in range(first.size - 1):
            pair, mass = first[s], 0.0
            while pair < first[s + 1]:
                mass, pair = mass + odds[pair], pair + 1
            mass = math.log(mass)
            while pair > first[s]:
                pair -= 1
                row[pair] -= mass
