"""G-MH's Beta-Bernoulli proposals, whose random draws are most of its cost."""

import math

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.jit import inline, kernel

TABLE_UP_TO = 64  # trials; beyond it, NumPy's constant-time binomial is faster than a table


@inline
def _gamma(rng: np.random.Generator, shape: float) -> float:
    """Marsaglia and Tsang's method, for shape >= 1."""
    d = shape - 1.0 / 3
    c = 1.0 / math.sqrt(9.0 * d)
    while True:
        x, u = rng.standard_normal(), rng.random()
        v = (1.0 + c * x) ** 3
        if u < 1.0 - 0.0331 * x**4 or (v > 0.0 and math.log(u) < 0.5 * x * x + d * (1.0 - v + math.log(v))):
            return d * v


@inline
def _beta(rng: np.random.Generator, a: float, b: float) -> float:
    if a == 1.0 and b == 1.0:
        return rng.random()
    if a < 1.0 or b < 1.0:
        return rng.beta(a, b)
    x = rng.standard_exponential() if a == 1.0 else _gamma(rng, a)
    y = rng.standard_exponential() if b == 1.0 else _gamma(rng, b)
    return x / (x + y)


@kernel
def propose_beta(
    rng: np.random.Generator, current: Floats, visits: Floats, a: float, b: float, cdf: Floats, out: Floats
) -> None:
    """Fill `out` (k, B): each column draws successes ~ Binomial(visits, current), then Beta given them.

    `cdf` (TABLE_UP_TO,) is scratch.
    """
    for j in range(current.size):
        n, row = int(visits[j]), out[j]
        p = min(current[j], 1.0 - current[j])  # count the rarer outcome, so that the table cannot underflow
        if n <= TABLE_UP_TO:
            term, total = (1.0 - p) ** n, 0.0
            for i in range(n):
                cdf[i] = total = total + term
                term *= p / (1.0 - p) * (n - i) / (i + 1)
            for lane in range(row.size):
                u, count = rng.random() if n else 0.0, 0
                for i in range(n):
                    count += u >= cdf[i]
                row[lane] = count
        else:
            for lane in range(row.size):
                row[lane] = rng.binomial(n, p)
        for lane in range(row.size):
            successes = row[lane] if current[j] <= 0.5 else n - row[lane]
            row[lane] = _beta(rng, a + successes, b + n - successes)
