"""Sparse transitions over the available (state, action) pairs.

Rewards, Q values, policies and counts are all vectors over the n pairs, ordered by state and then action. An
unavailable action has no pair. A terminal state has one, with action EXIT and no successor, so that it can pay a
last reward and every state has a value.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from irlx.arrays import Bools, Floats, Ints
from irlx.errors import InputError
from irlx.mdp.kernels import by_state

EXIT = -1


class Size(NamedTuple):
    """How large an MDP is, or at most will be."""

    states: int
    pairs: int
    transitions: int


LIMITS = Size(states=2_000_000, pairs=10_000_000, transitions=50_000_000)


def check_size(size: Size) -> None:
    """Refuse an MDP beyond LIMITS."""
    for what, count, limit in zip(Size._fields, size, LIMITS, strict=True):
        if count > limit:
            raise InputError(f"The MDP has {count:,} {what}, and the limit is {limit:,}.")


def _rows(x: Floats) -> Floats:
    return np.require(x, float, ["C", "W"]).reshape(-1, x.shape[-1])


class TransitionUncertainty(NamedTuple):
    """Other transitions that the data allow, on the same entries. Those that were estimated have no `ending`."""

    draws: Floats  # (M, entries)
    entry: Ints  # the column of `draws` for each of `continuing.data`
    seen: Bools | None = None  # (entries,) those that a step was seen to take. It is not saved


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Each row of `continuing + ending` sums to 1, except that a terminal state's row is empty."""

    state: Ints  # (n,) of each pair, ascending
    action: Ints  # (n,) of each pair, or EXIT
    continuing: sparse.csr_array  # (n, S) the chance of each next state with the episode going on
    ending: sparse.csr_array  # (n, S) likewise with the episode ending there, though it is not terminal
    uncertainty: TransitionUncertainty | None = None  # if the transitions were estimated

    @classmethod
    def from_transitions(
        cls,
        n_states: int,
        state: ArrayLike,
        action: ArrayLike,
        next_state: ArrayLike,
        probability: ArrayLike,
        terminated: ArrayLike | None = None,
    ) -> Self:
        """Build from one entry a transition, summing repeats and normalising each pair.

        A state with no entry of positive probability is terminal. Callers check users' sums first.
        """
        p = np.asarray(probability, dtype=float)
        keep = p > 0
        s, a, onto = (np.asarray(x, dtype=np.int64)[keep] for x in (state, action, next_state))
        ends = np.zeros(len(s), bool) if terminated is None else np.asarray(terminated, dtype=bool)[keep]
        width = int(a.max(initial=0)) + 2
        terminal = np.bincount(s, minlength=n_states) == 0
        exits, ends = np.flatnonzero(terminal), ends & ~terminal[onto]  # a terminal state ends it anyway
        keys, pair = np.unique(np.concatenate([s * width + a + 1, exits * width]), return_inverse=True)
        pair = pair[: len(s)]
        p = p[keep] / np.bincount(pair, p[keep])[pair]
        continuing, ending = (
            sparse.csr_array((p[part], (pair[part], onto[part])), shape=(len(keys), n_states))
            for part in (~ends, ends)
        )
        return cls(keys // width, keys % width - 1, continuing, ending)

    @classmethod
    def from_dense(cls, p: ArrayLike) -> Self:
        """Build from P[state, action, next_state]. An all-zero row is an unavailable action."""
        p = np.asarray(p, dtype=float)
        state, action, next_state = np.nonzero(p)
        return cls.from_transitions(len(p), state, action, next_state, p[state, action, next_state])

    @property
    def n_states(self) -> int:
        return self.continuing.shape[1]

    @property
    def n_pairs(self) -> int:
        return len(self.state)

    @property
    def size(self) -> Size:
        return Size(self.n_states, self.n_pairs, self.continuing.nnz + self.ending.nnz)

    @cached_property
    def first_pair(self) -> Ints:
        """(S + 1,) state s owns pairs first_pair[s] to first_pair[s + 1] - 1."""
        return np.searchsorted(self.state, np.arange(self.n_states + 1))

    @cached_property
    def terminal(self) -> Bools:
        """(S,)"""
        return self.action[self.first_pair[:-1]] == EXIT

    @cached_property
    def real(self) -> Bools:
        """(n,) whether the pair is an action, and not a terminal state's EXIT."""
        return self.action != EXIT

    @cached_property
    def can_end(self) -> bool:
        """Whether any episode can end."""
        return bool(self.ending.nnz or self.terminal.any())

    @cached_property
    def is_one_step(self) -> bool:
        """Whether every action ends its episode."""
        return bool(self.terminal[self.continuing.indices].all())

    @cached_property
    def leaks(self) -> Floats:
        """(n,) the chance that nothing follows the pair."""
        return self.ending.sum(axis=1) + ~self.real

    def outcomes(self) -> sparse.csr_array:
        """(n, 2 S) `continuing`, and then `ending`."""
        return sparse.hstack([self.continuing, self.ending], format="csr")

    def drawn(self, draw: int) -> Self:
        """With one of the draws of `uncertainty` for its transitions. Numbers past the last go round again from 1."""
        assert self.uncertainty
        draw = draw and 1 + (draw - 1) % (len(self.uncertainty.draws) - 1)
        going, chances = self.continuing, self.uncertainty.draws[draw, self.uncertainty.entry].astype(float)
        going = sparse.csr_array((chances, going.indices, going.indptr), going.shape)
        going.data /= np.repeat(going.sum(axis=1), np.diff(going.indptr))  # they are stored rounded
        return replace(self, continuing=going)

    def uncertainty_for(
        self, going: sparse.csr_array, pair: Ints, state: Ints
    ) -> TransitionUncertainty | None:
        """For the transitions `going` between copies of our `pair` (n,) and `state` (S,)."""
        if self.uncertainty is None or not going.nnz:
            return None
        ours, theirs = self.continuing, going.tocoo()
        places = sparse.csr_array((self.uncertainty.entry, ours.indices, ours.indptr), ours.shape)
        return self.uncertainty._replace(entry=places[pair[theirs.row], state[theirs.col]])

    def sum_by_state(self, x: Any) -> Any:
        """(..., n) to (..., S)."""
        return np.add.reduceat(x, self.first_pair[:-1], axis=-1)

    def max_by_state(self, x: Floats) -> Floats:
        """(..., n) to (..., S)."""
        out = np.empty((*x.shape[:-1], self.n_states))
        by_state.maxima(self.first_pair, _rows(x), _rows(out))
        return out

    def normalise(self, mass: Any) -> Floats:
        """The policy (..., n) proportional to `mass` in each state, and uniform where that is all zero."""
        mass = np.where(self.sum_by_state(mass * 1.0)[..., self.state] > 0, mass, 1.0)
        return mass / self.sum_by_state(mass)[..., self.state]

    def greedy(self, x: Floats) -> Floats:
        """The policy (..., n) that is uniform over the pairs with exactly the largest `x` of their state."""
        return self.normalise(x == self.max_by_state(x)[..., self.state])

    def log_softmax(self, x: Floats) -> Floats:
        """(..., n) log-probabilities from (..., n) scores."""
        by_state.log_softmax(
            self.first_pair, _rows(x), _rows(out := np.empty(x.shape)), np.empty(self.n_pairs)
        )
        return out

    def graph(self) -> sparse.csr_array:
        """(S, S) positive where some action leads on from one state to another."""
        return sparse.csr_array(self.policy_matrix(np.ones(self.n_pairs)) @ self.continuing)

    def policy_matrix(self, policy: Floats) -> sparse.csr_array:
        """(S, n) with policy[pair] in the row of the pair's state, and no explicit zeros."""
        pairs = np.flatnonzero(policy)
        return sparse.csr_array((policy[pairs], (self.state[pairs], pairs)), (self.n_states, self.n_pairs))
