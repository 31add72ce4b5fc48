"""Paths that are shown, and how often each visits a state or a pair, with the discount.

A path's return is those visits times the rewards. It counts what was shown to happen, not what might have.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from irlx.arrays import Bools, Floats, Ints
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.endings import endings
from irlx.mdp.routes.layout import ranges

ROUNDING = 1e-13


class Paths(NamedTuple):
    """m rows, with each path's together and in order."""

    path: Ints  # (m,) ascending from 0, with none left out
    state: Ints  # (m,)
    pair: Ints  # (m,) -1 in a last row that only shows where the path led

    @classmethod
    def none(cls) -> "Paths":
        return cls(*np.empty((3, 0), np.int64))

    @property
    def size(self) -> int:
        return int(self.path.max(initial=-1)) + 1

    @property
    def step(self) -> Ints:
        return np.arange(len(self.path)) - np.searchsorted(self.path, self.path)

    @property
    def depth(self) -> int:
        """The steps at which a path can be paid."""
        return int(self.step.max(initial=0)) + 2

    @property
    def last(self) -> Bools:
        return np.diff(self.path, append=self.size) > 0

    def take(self, which: Ints) -> "Paths":
        rows, path = ranges(np.searchsorted(self.path, which), np.searchsorted(self.path, which + 1))
        return Paths(path, self.state[rows], self.pair[rows])

    def then(self, more: "Paths") -> "Paths":
        return Paths(*map(np.concatenate, zip(self, more._replace(path=more.path + self.size), strict=True)))

    def keys(self) -> list[bytes]:
        """Equal for equal paths."""
        rows, starts = np.c_[self.state, self.pair].astype(np.int64), np.flatnonzero(self.step == 0)
        return [part.tobytes() for part in np.split(rows, starts)[1:]]

    def tally(
        self, rows: Bools, places: Ints, width: int, gamma: float | None, later: int = 0
    ) -> sparse.csr_array:
        """(paths, width) gamma^(step + later), added up at the `places` of the chosen `rows`.

        With no gamma, each path has `depth` rows, one for each power of it.
        """
        step, path = self.step[rows] + later, self.path[rows]
        if gamma is None:
            return sparse.csr_array(
                (np.ones(len(step)), (path * self.depth + step, places)), (self.size * self.depth, width)
            )
        return sparse.csr_array((float(gamma) ** step, (path, places)), (self.size, width))


Returns = Callable[[Paths], sparse.csr_array]  # (paths, k) each one's return is linear in the weights


def pair_visits(
    paths: Paths, dynamics: Dynamics, gamma: float | None, rows: Bools | bool = True, later: int = 0
) -> sparse.csr_array:
    """(paths, n) of those `rows`."""
    acted = (paths.pair >= 0) & rows
    return paths.tally(acted, paths.pair[acted], dynamics.n_pairs, gamma, later)


def state_visits(paths: Paths, dynamics: Dynamics, gamma: float | None) -> sparse.csr_array:
    """(paths, S). A last action with no arrival is paid, as the agent is, for the endings that it may reach."""
    shown = paths.tally(np.ones(len(paths.path), bool), paths.state, dynamics.n_states, gamma)
    return sparse.csr_array(shown + pair_visits(paths, dynamics, gamma, paths.last, 1) @ endings(dynamics))


def gaps_between(returns: sparse.csr_array, first: Ints, second: Ints) -> sparse.csr_array:
    """(m, k) the `returns` of one path less another's, with 0 where only rounding tells them apart."""
    gaps = returns[first] - returns[second]
    return sparse.csr_array(gaps.multiply(abs(gaps) > ROUNDING * abs(returns[first])))


def through(gaps: sparse.csr_array, weights: Floats) -> Floats:
    """(..., m) from (m, k) and (..., k)."""
    return (gaps @ weights.reshape(-1, gaps.shape[1]).T).T.reshape(*weights.shape[:-1], gaps.shape[0])
