"""The arrays that kernels share: S states, and n available (state, action) pairs ordered by state."""

from typing import NamedTuple

from irlx.arrays import Floats, Ints
from irlx.compiled.vector import Rows


class Process(NamedTuple):
    """Discounted dynamics."""

    first_pair: Ints  # (S + 1,) state s owns pairs first_pair[s] to first_pair[s + 1] - 1
    onward: Rows  # (n, S) gamma * P
    dense: Floats  # the same as a dense array where that is faster, else (0, 0)
    coarse: Floats  # `dense` as float32 tiles where a few sweeps settle V, else empty
    coarse_transposed: Floats  # the same of its transpose
    gamma: float
    leaks: bool  # whether any pair can end the episode


class Factor(NamedTuple):
    """LU factors of I - gamma P_pi, on a pattern that holds the fill of every policy."""

    order: Ints  # (S,) the state eliminated i-th; empty if the fill is too large to store
    rank: Ints  # (S,) the inverse of `order`
    rows: Rows  # L (unit diagonal implied) and U, by rank, with sorted columns
    diagonal: Ints  # (S,) where each row's pivot is; it holds the pivot's reciprocal
    cost: int  # of one factorisation, in sweeps
    acyclic: bool  # whether every step leads to a later state of `order`


class Workspace(NamedTuple):
    """What a planner keeps between calls, so that a nearby reward is solved from the last answer."""

    q: Floats  # (n,)
    v: Floats  # (S,)
    policy: Floats  # (n,) the policy that linear solves refer to
    greedy: Ints  # (S,) the chosen pair of each state
    safe: Ints  # (S,) the pairs of a policy that ends, where values can be infinite; else empty
    inverse: Floats  # (S, S) of I - gamma P_greedy in small MDPs, else (0, 0)
    factor: Factor
    flags: Ints  # indexed by the constants below
    rhs: Floats  # (S,) scratch
    scratch: Floats  # (S,) scratch


# ENDLESS: the policy that was last factorised does not end.
FLAGS = INVERSE_READY, FACTOR_READY, PREFER_FACTOR, ENDLESS = range(4)
