"""A running total of what an episode collects, and the values that it takes."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from irlx.arrays import Floats, Ints

SAME = 1e-9  # totals that differ by less than this share differ only by rounding


class Rule(NamedTuple):
    """How a total grows."""

    start: float
    keys: tuple[str, ...]  # of the rows, as for `needed_rows`
    gain: Callable[[Ints, Floats], Floats]  # from each step's row, and the total before it
    stored: Mapping[str, Any]  # plain values that rebuild it

    def after(self, row: Ints, before: Floats) -> Floats:
        gain = self.gain(row, before)
        return np.where(np.abs(before + gain) < SAME * np.abs(gain), 0.0, before + gain)

    def along(self, row: Ints, sequence: Ints, step: Ints) -> Floats:
        """The total before each step. Every sequence has its steps from 0 on, and the row of its last is not used."""
        order, before = np.lexsort((sequence, step)), np.empty(len(row))
        total = np.full(sequence.max(initial=0) + 1, self.start)
        for now in np.split(order, np.flatnonzero(np.diff(step[order])) + 1):
            before[now] = total[sequence[now]]
            total[sequence[now]] = self.after(row[now], before[now])
        return before


def place_among(known: Floats, values: Floats) -> Ints:
    """Of each value among the ascending `known` ones, or -1."""
    place = np.minimum(np.searchsorted(known, values - SAME * np.abs(values)), len(known) - 1)
    return np.where(np.abs(known[place] - values) <= SAME * np.abs(values), place, -1)


class Totals(NamedTuple):
    """Those of an MDP's states. Its steps are the m distinct pairs of a row and a total before it, ascending."""

    rule: Rule
    values: Floats  # (T,) ascending
    code: Ints  # (S,) each state's place in those
    row: Ints  # (m,)
    before: Ints  # (m,) places in `values`
    mixture: sparse.csr_array  # (n, m) the chance that each pair makes each step

    def steps(self, row: Ints, before: Floats) -> Ints:
        """The number of each, or -1."""
        size, code = len(self.values), place_among(self.values, before)
        found = pd.Index(self.row * size + self.before).get_indexer(row * size + code)
        return np.where((code < 0) | (row < 0), -1, found)
