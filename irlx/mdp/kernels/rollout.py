"""Simulate decisions."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from irlx.arrays import Bools, Floats, Ints
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import Rows, as_rows


@inline
def _draw(rows: Rows, row: int, u: float) -> int:
    """The column at cumulative probability `u` of a row with no explicit zeros."""
    last = np.int64(rows.start[row + 1]) - 1
    for k in range(np.int64(rows.start[row]), last):
        u -= rows.value[k]
        if u < 0.0:
            return rows.column[k]
    return rows.column[last]


@kernel
def roll_out(
    policy: Rows,
    outcomes: Rows,
    terminal: Bools,
    start_cdf: Floats,
    rng: np.random.Generator,
    pairs: Ints,
    episodes: Ints,
) -> None:
    """Fill `pairs` and `episodes` (T,). `policy` is (S, n); `outcomes` is (n, 2S), its second half ending."""
    state, episode = -1, -1
    for t in range(pairs.size):
        if state < 0 or state >= terminal.size or terminal[state]:
            episode += 1
            state, above, u = 0, start_cdf.size - 1, rng.random()
            while state < above:
                middle = (state + above) // 2
                state, above = (state, middle) if u < start_cdf[middle] else (middle + 1, above)
        pairs[t], episodes[t] = _draw(policy, state, rng.random()), episode
        state = _draw(outcomes, pairs[t], rng.random())


class Kinds(NamedTuple):
    """Hidden types. `policy` then has S rows for each in turn, whose pairs go on from n times its number."""

    first: Ints  # (episodes,) the type that each begins with, or -1 to go on from the episode before
    cell: Ints  # (episodes,)
    switching: Rows  # (cells * K, K), or no rows
    count: int  # type: ignore[assignment]


ONE_KIND = Kinds(np.empty(0, np.int64), np.empty(0, np.int64), as_rows(sparse.csr_array((0, 1))), 1)


@kernel
def run_episodes(
    policy: Rows,
    outcomes: Rows,
    terminal: Bools,
    starts: Ints,
    steps: Ints,
    kinds: Kinds,
    rng: np.random.Generator,
    pairs: Ints,
) -> int:
    """Run each episode for at most its `steps`, and leave there those that it took, until `pairs` is full.

    Returns how many episodes were run. The other arguments are as for `roll_out`.
    """
    t, kind = 0, np.int64(0)
    for episode in range(starts.size):
        state, first = np.int64(starts[episode]), t
        kind = kinds.first[episode] if kinds.first.size and kinds.first[episode] >= 0 else kind
        while t - first < steps[episode] and state < terminal.size and not terminal[state]:
            if t == pairs.size:
                return episode
            pairs[t] = _draw(policy, kind * terminal.size + state, rng.random())
            state = np.int64(_draw(outcomes, pairs[t] - kind * (outcomes.start.size - 1), rng.random()))
            if kinds.switching.column.size:
                row = kinds.cell[episode] * kinds.count + kind
                kind = np.int64(_draw(kinds.switching, row, rng.random()))
            t += 1
        steps[episode] = t - first
    return starts.size
