"""The forward recursion over the types of each episode's steps, and the two ways back along it.

A row of eight lanes holds one number for each type, and 0 in the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline, kernel
from irlx.compiled.lanes import DOUBLES, load_doubles, store_doubles, sum_lanes

MOST_GOALS = DOUBLES


class Walk(NamedTuple):
    pair: Ints  # (T,) by episode and step; n for a missed decision
    first: Ints  # (episodes + 1,)
    count: int  # type: ignore[assignment]
    odds: Floats  # (n + 1, 8) each type's chance of choosing the pair, and 1 in the last row
    moves: Floats  # (9, 8) the switching matrix, with the shares in its last row
    filtered: Floats  # (longest + 1, 8) the chances of each step's type given its episode so far, and scratch
    scores: Floats  # (T,) the chance of each decision, given those before it


@inline
def _row(table: Floats, row: int) -> Floats:
    return load_doubles(table, np.int64(row) * DOUBLES, DOUBLES)


@kernel
def filter_one(walk: Walk, episode: int) -> float:
    """The episode's log-likelihood. The recursion is scaled only when it must be, so no step waits for a division."""
    begin, total, mass, inverse = walk.first[episode], 0.0, 1.0, 1.0
    ahead, scratch = _row(walk.moves, DOUBLES), len(walk.filtered) - 1
    for t in range(walk.first[episode + 1] - begin):
        if mass < 1e-30:
            ahead, total, inverse = ahead * inverse, total + math.log(mass), 1.0
        joint = ahead * _row(walk.odds, walk.pair[begin + t])
        store_doubles(walk.filtered, scratch * DOUBLES, DOUBLES, joint)
        ahead = walk.filtered[scratch, 0] * _row(walk.moves, 0)
        for i in range(1, walk.count):
            ahead = ahead + walk.filtered[scratch, i] * _row(walk.moves, i)
        mass = sum_lanes(joint)
        walk.scores[begin + t], inverse = mass * inverse, 1.0 / mass
        store_doubles(walk.filtered, t * DOUBLES, DOUBLES, joint * inverse)
    return total + math.log(mass)


@kernel
def smooth(
    walk: Walk, episode: int, turned: Floats, counts: Floats, switches: Floats, chances: Floats
) -> None:
    """After `filter_one`, add the expected `counts` and `switches`, shaped as `odds` and `moves`. Fill any `chances`.

    `turned` (9, 8) is the switching matrix transposed, over a row of scratch. The switches between types are still
    to be multiplied by that matrix.
    """
    begin, later = walk.first[episode], _row(walk.odds, len(walk.odds) - 1)
    for t in range(walk.first[episode + 1] - begin - 1, -1, -1):
        pair, here = walk.pair[begin + t], later * _row(walk.filtered, t)
        store_doubles(counts, np.int64(pair) * DOUBLES, DOUBLES, _row(counts, pair) + here)
        if chances.size:
            store_doubles(chances, (begin + t) * DOUBLES, DOUBLES, here)
        if t == 0:
            store_doubles(switches, DOUBLES * DOUBLES, DOUBLES, _row(switches, DOUBLES) + here)
            break
        gain = later * _row(walk.odds, pair) * (1.0 / walk.scores[begin + t])
        store_doubles(turned, DOUBLES * DOUBLES, DOUBLES, gain)
        later = 0.0 * gain
        for i in range(walk.count):
            later = later + turned[DOUBLES, i] * _row(turned, i)
            moved = _row(switches, i) + walk.filtered[t - 1, i] * gain
            store_doubles(switches, i * DOUBLES, DOUBLES, moved)


@kernel
def sample(
    walk: Walk, episode: int, turned: Floats, counts: Floats, switches: Floats, rng: np.random.Generator
) -> None:
    """As `smooth`, with the counts of one draw of every step's type."""
    begin, after = walk.first[episode], -1
    for t in range(walk.first[episode + 1] - begin - 1, -1, -1):
        later = _row(turned, after) if after >= 0 else _row(walk.odds, len(walk.odds) - 1)
        mass = _row(walk.filtered, t) * later
        store_doubles(turned, DOUBLES * DOUBLES, DOUBLES, mass)
        left, now = rng.random() * sum_lanes(mass), 0
        for i in range(walk.count - 1):
            left -= turned[DOUBLES, i]
            now += left > 0.0
        counts[walk.pair[begin + t], now] += 1.0
        if after >= 0:
            switches[now, after] += 1.0
        after = now
    switches[DOUBLES, after] += 1.0
