"""The likelihood with the types summed out, and what the decisions say of them.

Each method takes the types' `policies` (K, n), and `values` that hold the shares and any switching matrix. The
log-likelihood is linear in counts, so its gradient is that of one agent for each type, at the expected counts.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.lanes import DOUBLES, aligned
from irlx.data.decisions import Decisions
from irlx.mcmc.posterior import Values
from irlx.model.types import SHARES, SWITCHING, Types, forward

LEAST = 1e-150  # chance of a choice


class Tally(NamedTuple):
    log_likelihood: float
    counts: Floats  # (K, n)
    firsts: Floats  # (K,) the subjects or episodes that have each type, or begin with it
    switches: Floats  # (K, K)
    chances: Floats | None = None  # (m, K) for each subject or episode or, for steps, each decision


class Hidden(ABC):
    """For one thread."""

    sizes: Floats  # (m,) the decisions behind each row of `chances`

    @abstractmethod
    def log_densities(self, policies: Floats, values: Values) -> Floats:
        """The log-likelihood of each subject, if types are theirs, or else of each episode."""

    @abstractmethod
    def expect(self, policies: Floats, values: Values, chances: bool = False) -> Tally:
        """Given the decisions."""

    @abstractmethod
    def draw(self, policies: Floats, values: Values, rng: np.random.Generator) -> Tally:
        """Of one draw of all the types."""


class Groups(Hidden):
    def __init__(self, types: Types, decisions: Decisions) -> None:
        self.counts = decisions.counts("subject" if types.per == "subject" else "episode")
        self.by_pair, self.sizes = self.counts.T.tocsr(), self.counts.sum(axis=1)

    def scores(self, policies: Floats) -> Floats:
        """(m, K) the log-likelihood of each group under each type."""
        return self.counts @ np.log(np.maximum(policies, LEAST)).T

    def _chances(self, policies: Floats, values: Values) -> tuple[Floats, Floats]:
        joint = self.scores(policies) + np.log(values[SHARES] + LEAST)
        top = joint.max(axis=1)
        odds = np.exp(joint - top[:, None])
        total = odds.sum(axis=1)
        return top + np.log(total), odds / total[:, None]

    def _tally(self, log_densities: Floats, chances: Floats) -> Tally:
        k = chances.shape[1]
        return Tally(
            float(log_densities.sum()),
            (self.by_pair @ chances).T,
            chances.sum(axis=0),
            np.zeros((k, k)),
            chances,
        )

    def log_densities(self, policies: Floats, values: Values) -> Floats:
        return self._chances(policies, values)[0]

    def expect(self, policies: Floats, values: Values, chances: bool = False) -> Tally:
        return self._tally(*self._chances(policies, values))

    def draw(self, policies: Floats, values: Values, rng: np.random.Generator) -> Tally:
        log_densities, chances = self._chances(policies, values)
        picked = np.sum(rng.random((len(chances), 1)) > np.cumsum(chances[:, :-1], axis=1), axis=1)
        return self._tally(log_densities, np.eye(chances.shape[1])[picked])


class Steps(Hidden):
    def __init__(self, types: Types, decisions: Decisions) -> None:
        step, n = decisions.step.astype(np.int64), decisions.n_pairs
        first = np.r_[0, np.cumsum(lengths := step[decisions.lasts] + 1)]
        self.place: Ints = first[decisions.episode] + step  # of each decision in the walk
        pair, self.sizes = np.full(first[-1], n, np.int32), np.ones(len(step))
        pair[self.place] = decisions.pair
        odds, moves, filtered = (aligned((rows, DOUBLES)) for rows in (n + 1, DOUBLES + 1, lengths.max() + 1))
        odds[n, : types.count], self.turned = 1, aligned(moves.shape)
        self.walk = forward.Walk(pair, first, types.count, odds, moves, filtered, np.empty(len(pair)))

    def _set(self, policies: Floats, values: Values) -> tuple[Floats, Floats]:
        """Returns empty counts and switches."""
        walk, k = self.walk, self.walk.count
        np.maximum(policies.T, LEAST, out=walk.odds[:-1, :k])
        walk.moves[:k, :k], walk.moves[-1, :k] = values[SWITCHING] + 1e-30, values[SHARES] + 1e-30
        self.turned[:k, :k] = walk.moves[:k, :k].T
        return np.zeros(walk.odds.shape), np.zeros(walk.moves.shape)

    def _tally(self, log_density: float, counts: Floats, switches: Floats) -> Tally:
        k = self.walk.count
        return Tally(log_density, counts[:-1, :k].T, switches[-1, :k], switches[:k, :k])

    def log_densities(self, policies: Floats, values: Values) -> Floats:
        self._set(policies, values)
        forward.filter_each(self.walk, log_densities := np.empty(len(self.walk.first) - 1))
        return log_densities

    def predictions(self, policies: Floats, values: Values) -> Floats:
        """The chance of each decision, given those before it in its episode."""
        self.log_densities(policies, values)
        return self.walk.scores[self.place]

    def expect(self, policies: Floats, values: Values, chances: bool = False) -> Tally:
        totals, each = self._set(policies, values), np.empty((len(self.walk.pair) * chances, DOUBLES))
        found = self._tally(forward.smooth(self.walk, self.turned, *totals, each), *totals)
        return found._replace(chances=each[self.place, : self.walk.count]) if chances else found

    def draw(self, policies: Floats, values: Values, rng: np.random.Generator) -> Tally:
        totals = self._set(policies, values)
        return self._tally(forward.sample(self.walk, self.turned, *totals, rng), *totals)


def hidden_of(types: Types, decisions: Decisions) -> Hidden:
    return (Steps if types.per == "step" else Groups)(types, decisions)
