"""G-MH's Beta-Bernoulli proposals, drawn many at once so that the arithmetic vectorises."""

import math
from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline, kernel
from irlx.compiled.lanes import DOUBLES, aligned, at_least, load_doubles, store_doubles
from irlx.compiled.random import normal_pair, skip, uniform, uniform_after
from irlx.compiled.vector import log
from irlx.model.priors import Beta

# By Bernstein's inequality, a binomial has under exp(-40) of its mass beyond SDS sd plus MARGIN from its mean.
SDS, MARGIN = 9.0, 27.0
TABLE_UP_TO = 4096  # trials; beyond it, NumPy's constant-time binomial is faster than a table
REJECTED = -1.0


class Proposer(NamedTuple):
    """`tabulate` fills its tables, one for each weight. The last four are scratch, an entry for each draw."""

    stream: Ints
    visits: Floats  # (k,)
    a: float
    b: float
    cdf: Floats  # the running sums of the binomials' chances, up to a factor, one table after another
    start: Ints  # (k + 1,) of each table
    origin: Floats  # (k,) the successes at a table's first entry
    sense: Floats  # (k,) their change from one entry to the next, +-1
    first: Floats  # the shapes of the draws that are still wanted
    second: Floats
    trial: Floats
    place: Ints  # where each belongs


def new_proposer(prior: Beta, rng: np.random.Generator, visits: Floats, width: int) -> Proposer:
    """For up to `width` proposals at a time."""
    k, longest = len(visits), np.minimum(visits, SDS * np.sqrt(visits) + 2 * MARGIN) + 3
    first, second, trial = (aligned((k * width + DOUBLES,)) for _ in range(3))
    return Proposer(
        stream=rng.bit_generator.random_raw(1),
        visits=visits,
        a=float(prior.a),
        b=float(prior.b),
        cdf=np.empty(int(longest.sum())),
        start=np.zeros(k + 1, np.int64),
        origin=np.empty(k),
        sense=np.empty(k),
        first=first,
        second=second,
        trial=trial,
        place=np.empty(k * width, np.uint32),
    )


@kernel
def tabulate(proposer: Proposer, current: Floats) -> None:
    """Binomial(visits, current) for each weight. It counts the rarer outcome, so that no table overflows."""
    at = 0
    for j in range(proposer.visits.size):
        n, p, flipped = proposer.visits[j], min(current[j], 1.0 - current[j]), current[j] > 0.5
        reach = SDS * math.sqrt(n * p * (1.0 - p)) + MARGIN
        count, last = float(int(max(n * p - reach, 0.0))), min(n * p + reach, n)
        proposer.origin[j], proposer.sense[j] = (n - count, -1.0) if flipped else (count, 1.0)
        term, total, odds = 1.0, 0.0, p / (1.0 - p)
        while count <= last:
            proposer.cdf[at] = total = total + term
            term *= odds * (n - count) / (count + 1.0)
            at, count = at + 1, count + 1.0
        proposer.start[j + 1] = at


@inline
def _draw_shapes(proposer: Proposer, width: int) -> None:
    """Turn the uniforms in `trial` into successes by inversion, and leave the Beta shapes that these give."""
    for j in range(proposer.visits.size):
        table, end = proposer.cdf[proposer.start[j] : proposer.start[j + 1]], (j + 1) * width
        for i in range(j * width, end, DOUBLES):
            mass, count = load_doubles(proposer.trial, i, end - i) * table[-1], load_doubles(table, 0, 0)
            for entry in range(table.size - 1):
                count = count + at_least(mass, table[entry])
            successes = proposer.origin[j] + proposer.sense[j] * count
            store_doubles(proposer.first, i, end - i, proposer.a + successes)
            store_doubles(proposer.second, i, end - i, proposer.b + (proposer.visits[j] - successes))


@inline
def _try_gamma(shape: float, x: float) -> tuple[float, float]:
    """Marsaglia and Tsang's candidate from a normal x, and the log of its chance. A shape under 1 is raised by 1."""
    d = shape + (2.0 / 3 if shape < 1.0 else -1.0 / 3)
    root = 1.0 + x / math.sqrt(9.0 * d)
    v = root * root * root
    return d * v, 0.5 * x * x + d * (1.0 - v + log(v)) if v > 0.0 else -math.inf


@inline
def _try_beta(counter: Any, i: int, first: float, second: float) -> float:
    """X / (X + Y) for two gamma candidates, which one coin accepts or rejects together."""
    normals = normal_pair(uniform_after(counter, 3 * i), uniform_after(counter, 3 * i + 1))
    (x, x_chance), (y, y_chance) = _try_gamma(first, normals[0]), _try_gamma(second, normals[1])
    return x / (x + y) if log(uniform_after(counter, 3 * i + 2)) < x_chance + y_chance else REJECTED


@kernel
def _lower_shapes(stream: Ints, draw: float, first: float, second: float) -> float:
    """Undo the raising of shapes under 1, by Gamma(s) = Gamma(s + 1) U^(1 / s)."""
    log_odds = math.log(draw / (1.0 - draw))
    log_odds += math.log(uniform(stream)) / first if first < 1.0 else 0.0
    log_odds -= math.log(uniform(stream)) / second if second < 1.0 else 0.0
    return 1.0 / (1.0 + math.exp(-log_odds))


@kernel
def propose_beta(proposer: Proposer, out: Floats) -> None:
    """Fill `out`, (k, B) flat: each column draws successes from the tables, then Beta given them."""
    first, second, place, trial = proposer.first, proposer.second, proposer.place, proposer.trial
    wanted, counter = out.size, skip(proposer.stream, out.size)
    for i in range(wanted):
        trial[i], place[i] = uniform_after(counter, i), i
    _draw_shapes(proposer, wanted // proposer.visits.size)
    while wanted:
        padded = (wanted + DOUBLES - 1) // DOUBLES * DOUBLES  # a remainder would be drawn one at a time
        counter, again = skip(proposer.stream, 3 * padded), 0
        for i in range(padded):
            trial[i] = _try_beta(counter, i, first[i], second[i])
        for i in range(wanted):
            if trial[i] == REJECTED:
                first[again], second[again], place[again] = first[i], second[i], place[i]
                again += 1
            elif min(first[i], second[i]) < 1.0:
                out[place[i]] = _lower_shapes(proposer.stream, trial[i], first[i], second[i])
            else:
                out[place[i]] = trial[i]
        wanted = again
