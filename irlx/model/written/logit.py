"""The likelihood of choices from their log-odds, with any lapse."""

import math

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, VALUE
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import dot, exp, log
from irlx.model.terms import Terms


@inline
def _normalise(first: Ints, odds: Floats, counts: Floats, chances: Floats, masses: Floats) -> None:
    """`odds` lose each state's largest. `masses` get each state's sum of their exponentials, and its decisions.

    While loops, as vectorising such short ones would slow them.
    """
    base, pair, one = first[0], np.uint64(0), np.uint64(1)
    for s in range(first.size - 1):
        begin, end, top = pair, np.uint64(first[s + 1] - base), -math.inf
        while pair < end:
            top, pair = odds[pair] if odds[pair] > top else top, pair + one
        while begin < end:
            odds[begin], begin = odds[begin] - top, begin + one
    for i in range(odds.size):
        chances[i] = exp(odds[i])
    pair = np.uint64(0)
    for s in range(first.size - 1):
        begin, end, mass, visits = pair, np.uint64(first[s + 1] - base), 0.0, 0.0
        while pair < end:
            mass, visits, pair = mass + chances[pair], visits + counts[pair], pair + one
        masses[0, s], masses[1, s], share = mass, visits, 1.0 / mass
        while begin < end:
            chances[begin], begin = chances[begin] * share, begin + one


@kernel
def _with_lapse(first: Ints, lapse: float, terms: Terms, by_odds: Floats) -> tuple[float, float]:
    """As `responses.lapse`. It gives the log-likelihood, and its derivative by the lapse."""
    (counts, chances), total, by_lapse = terms, 0.0, 0.0
    for s in range(first.size - 1):
        begin, end, meant = first[s] - first[0], first[s + 1] - first[0], 0.0
        uniform = 1.0 / (end - begin)
        for pair in range(begin, end):
            by_odds[pair] = 0.0
            if counts[pair]:
                seen = (1.0 - lapse) * chances[pair] + lapse * uniform
                by_odds[pair] = counts[pair] / seen * (1.0 - lapse) * chances[pair]
                by_lapse += counts[pair] / seen * (uniform - chances[pair])
                total, meant = total + counts[pair] * log(seen), meant + by_odds[pair]
        for pair in range(begin, end):
            by_odds[pair] -= meant * chances[pair]
            chances[pair] = (1.0 - lapse) * chances[pair] + lapse * uniform
    return total, by_lapse


@inline
def _of_twos(odds: Floats, terms: Terms, by_odds: Floats) -> float:
    """Where every menu has two options, one loop does it all, and vectorises."""
    (counts, chances), total = terms, 0.0
    for s in range(odds.size // 2):
        lead, first, second = odds[2 * s] - odds[2 * s + 1], counts[2 * s], counts[2 * s + 1]
        small = exp(-abs(lead))
        share = 1.0 / (1.0 + small)
        total += lead * (first if lead < 0.0 else -second) - (first + second) * log(1.0 + small)
        p, q = share * (small if lead < 0.0 else 1.0), share * (1.0 if lead < 0.0 else small)
        chances[2 * s], chances[2 * s + 1] = p, q
        by_odds[2 * s], by_odds[2 * s + 1] = first * q - second * p, second * p - first * q
    return total


@kernel
def logit(
    first: Ints, odds: Floats, terms: Terms, lapse: float, by_odds: Floats, masses: Floats, wanted: int
) -> tuple[float, float]:
    """The log-likelihood, and its derivative by the lapse. Menu s has the pairs from first[s] - first[0] on.

    `odds` are overwritten, and `masses` (2, menus) is scratch.
    """
    (counts, chances), total, pair, others = terms, 0.0, np.uint64(0), 0
    for s in range(first.size - 1):
        others |= first[s + 1] - first[s] - 2
    if not (others or lapse > 0.0):
        return _of_twos(odds, terms, by_odds), 0.0
    _normalise(first, odds, counts, chances, masses)
    if lapse > 0.0:
        return _with_lapse(first, lapse, terms, by_odds)
    sums, visits = masses[0], masses[1]
    for s in range(first.size - 1 if wanted & VALUE else 0):
        total -= visits[s] * log(sums[s])
    for s in range(first.size - 1 if wanted & GRADIENT else 0):
        while pair < np.uint64(first[s + 1] - first[0]):
            by_odds[pair], pair = counts[pair] - visits[s] * chances[pair], pair + np.uint64(1)
    return total + dot(odds, counts), 0.0
