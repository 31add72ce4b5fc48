"""The likelihood with the types summed out, and what the observations say of them.

A closure takes `Types.chances`, flattened, and gives the log-likelihood under the types' `policies` (K, outcomes). With
the gradient it leaves the expected `counts` of each type, and writes the expected number of times that each chance
came up. The log-likelihood is linear in counts, so its gradient is each type's at its expected counts.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, VALUE, Closure, opened
from irlx.compiled.jit import kernel
from irlx.compiled.lanes import DOUBLES, aligned
from irlx.compiled.vector import Rows, add_row, as_rows, fill, log, row_dot
from irlx.data.decisions import Decisions
from irlx.mcmc.posterior import Values
from irlx.model.types import Types, forward, pick

LEAST = 1e-150  # chance of a choice
MEMBERS = 16  # a bit of `wanted`: also leave each step's chances of the types


class Tally(NamedTuple):
    log_likelihood: float
    counts: Floats  # (K, outcomes)
    seen: Floats  # (rows, K) the subjects or episodes that have each type, or begin with it; and then any switches
    chances: Floats | None = None  # (m, K) for each subject or episode or, for steps, each decision


class Hidden(ABC):
    """For one thread. A sequence is a subject, if types are theirs, or else an episode."""

    closure: Closure
    sizes: Floats  # (m,) the decisions behind each row of a tally's `chances`

    def __init__(self, types: Types, seen: Decisions) -> None:
        self.types, (self.policies, self.counts) = types, np.zeros((2, types.count, seen.n_pairs))
        self.sequence = seen.subject if types.per == "subject" else seen.episode  # of each row
        subjects = np.arange(max(len(seen.subjects), 1))
        self.owner = subjects if types.per == "subject" else seen.subject[seen.firsts]
        self.cell = self.owner.astype(np.int64) * bool(len(types.steps))  # each sequence's row of the design
        self.each = np.zeros(len(self.owner))  # the log-likelihood of each sequence, in the last call

    def _run(self, policies: Floats, values: Values, wanted: int) -> Tally:
        self.policies[...], chances = policies, self.types.chances(values)
        seen = np.zeros(chances.shape)
        total = self.closure(chances.flatten(), seen.reshape(-1), wanted)
        return Tally(total, self.counts.copy(), seen.sum(axis=0))

    def log_densities(self, policies: Floats, values: Values) -> Floats:
        """The log-likelihood of each sequence."""
        self._run(policies, values, VALUE)
        return self.each.copy()

    def expect(self, policies: Floats, values: Values) -> Tally:
        """Given the decisions."""
        return self._run(policies, values, VALUE | GRADIENT | MEMBERS)._replace(chances=self._members())

    @abstractmethod
    def _members(self) -> Floats: ...

    @abstractmethod
    def draw(self, policies: Floats, values: Values, rng: np.random.Generator) -> Tally:
        """Of one draw of all the types."""


class _Mixture(NamedTuple):
    policies: Floats
    counts: Floats
    rows: Rows  # (m, chosen) each sequence's counts
    chosen: Ints  # the outcomes that ever were
    cell: Ints  # (m,)
    each: Floats  # (m,)
    members: Floats  # (m, K)
    logs: Floats  # (K, chosen) scratch, as are the rest
    expected: Floats  # (K, chosen)
    log_shares: Floats  # (cells * K,)


@kernel
def _over_sequences(pointer: Any, chances: Floats, seen: Floats, wanted: int) -> float:
    data, total = opened(pointer), 0.0
    k = len(data.logs)
    for i in range(chances.size):
        seen[i], data.log_shares[i] = 0.0, log(chances[i] + LEAST)
    for j in range(k):
        logs = data.logs[j]
        for i in range(logs.size):
            logs[i] = max(data.policies[j, data.chosen[i]], LEAST)
        for i in range(logs.size):
            logs[i] = log(logs[i])
        fill(data.expected[j], 0.0)
    for row in range(data.cell.size):
        joint, first, top, mass = data.members[row], data.cell[row] * k, -math.inf, 0.0
        for j in range(k):
            joint[j] = data.log_shares[first + j] + row_dot(data.rows, row, data.logs[j])
            top = max(top, joint[j])
        for j in range(k):
            joint[j] = math.exp(max(joint[j] - top, -300.0))
            mass += joint[j]
        data.each[row] = top + math.log(mass)
        total += data.each[row]
        for j in range(k if wanted & GRADIENT else 0):
            joint[j] /= mass
            seen[first + j] += joint[j]
            add_row(data.expected[j], joint[j], data.rows, row)
    for j in range(k if wanted & GRADIENT else 0):
        for i in range(data.chosen.size):
            data.counts[j, data.chosen[i]] = data.expected[j, i]
    return total


class Lasting(Hidden):
    """A type that lasts through its sequence."""

    def __init__(self, types: Types, seen: Decisions) -> None:
        super().__init__(types, seen)
        self.rows = seen.counts("subject" if types.per == "subject" else "episode")
        chosen, self.sizes = np.unique(self.rows.indices).astype(np.int64), self.rows.sum(axis=1)
        self.members, k = np.zeros((len(self.cell), types.count)), types.count
        scratch = np.zeros((k, len(chosen))), np.zeros((k, len(chosen))), np.zeros(len(types.design) * k)
        given = as_rows(self.rows[:, chosen]), chosen, self.cell, self.each, self.members
        self.closure = Closure(_over_sequences, _Mixture(self.policies, self.counts, *given, *scratch))

    def _members(self) -> Floats:
        return self.members.copy()

    def draw(self, policies: Floats, values: Values, rng: np.random.Generator) -> Tally:
        total = self._run(policies, values, VALUE | GRADIENT).log_likelihood
        picked = np.eye(self.types.count)[pick(self.members, rng)]
        return Tally(total, picked.T @ self.rows, picked.sum(axis=0, keepdims=True), picked)


class _Chain(NamedTuple):
    policies: Floats
    counts: Floats
    walk: forward.Walk
    cell: Ints
    each: Floats
    turned: Floats  # the rest are as `forward.smooth` takes them
    expected: Floats
    switches: Floats
    members: Floats


@kernel
def _enter(data: _Chain, chances: Floats, cell: int) -> None:
    """Take up that cell's chances, with no switches counted yet."""
    k = len(data.policies)
    for j in range(k):
        data.walk.moves[DOUBLES, j] = chances[cell * (k + 1) * k + j] + 1e-30
        for i in range(k):
            data.walk.moves[i, j] = data.turned[j, i] = chances[(cell * (k + 1) + i + 1) * k + j] + 1e-30
    for i in range(DOUBLES + 1):
        fill(data.switches[i], 0.0)


@kernel
def _over_steps(pointer: Any, chances: Floats, seen: Floats, wanted: int) -> float:
    data, total = opened(pointer), 0.0
    walk, (k, n) = data.walk, data.policies.shape
    members = data.members[: len(data.members) * bool(wanted & MEMBERS)]
    fill(seen, 0.0)
    for j in range(k):
        for pair in range(n):
            walk.odds[pair, j], data.expected[pair, j] = max(data.policies[j, pair], LEAST), 0.0
    for episode in range(data.cell.size):
        cell = data.cell[episode]
        if not episode or cell != data.cell[episode - 1]:
            _enter(data, chances, cell)
        data.each[episode] = forward.filter_one(walk, episode)
        total += data.each[episode]
        if wanted & GRADIENT:
            forward.smooth(walk, episode, data.turned, data.expected, data.switches, members)
            if episode + 1 == data.cell.size or cell != data.cell[episode + 1]:
                for j in range(k):
                    seen[cell * (k + 1) * k + j] += data.switches[DOUBLES, j]
                    for i in range(k):
                        seen[(cell * (k + 1) + i + 1) * k + j] += data.switches[i, j] * walk.moves[i, j]
    for j in range(k if wanted & GRADIENT else 0):
        for pair in range(n):
            data.counts[j, pair] = data.expected[pair, j]
    return total


@kernel
def _draw_steps(data: _Chain, chances: Floats, rng: np.random.Generator) -> None:
    """Add to the expected counts those of one draw, and leave the switches of the last cell."""
    for episode in range(data.cell.size):
        if not episode or data.cell[episode] != data.cell[episode - 1]:
            _enter(data, chances, data.cell[episode])
        data.each[episode] = forward.filter_one(data.walk, episode)
        forward.sample(data.walk, episode, data.turned, data.expected, data.switches, rng)


class Switching(Hidden):
    """A hidden Markov model."""

    def __init__(self, types: Types, seen: Decisions) -> None:
        super().__init__(types, seen)
        step, n = seen.step.astype(np.int64), seen.n_pairs
        first = np.r_[0, np.cumsum(lengths := step[seen.lasts] + 1)]
        self.place: Ints = first[seen.episode] + step  # of each decision in the walk
        pair, self.sizes = np.full(first[-1], n, np.int32), np.ones(len(step))
        pair[self.place] = seen.pair
        rows = n + 1, DOUBLES + 1, lengths.max(initial=0) + 1, DOUBLES + 1, n + 1, DOUBLES + 1
        odds, moves, filtered, turned, expected, switches = (aligned((size, DOUBLES)) for size in rows)
        odds[n, : types.count], members = 1, np.empty((len(pair), DOUBLES))  # untouched until they are wanted
        walk = forward.Walk(pair, first, types.count, odds, moves, filtered, np.empty(len(pair)))
        scratch = turned, expected, switches, members
        self.data = _Chain(self.policies, self.counts, walk, self.cell, self.each, *scratch)
        self.closure = Closure(_over_steps, self.data)

    def _members(self) -> Floats:
        return self.data.members[self.place, : self.types.count]

    def predictions(self, policies: Floats, values: Values) -> Floats:
        """The chance of each decision, given those before it in its episode."""
        self._run(policies, values, VALUE)
        return self.data.walk.scores[self.place]

    def draw(self, policies: Floats, values: Values, rng: np.random.Generator) -> Tally:
        data, k = self.data, self.types.count
        data.walk.odds[:-1, :k], data.expected[...] = np.maximum(policies.T, LEAST), 0
        _draw_steps(data, self.types.chances(values).flatten(), rng)
        seen = data.switches[np.r_[-1, :k], :k]
        return Tally(float(self.each.sum()), data.expected[:-1, :k].T.copy(), seen)


def hidden_of(types: Types, seen: Decisions) -> Hidden:
    return (Switching if types.per == "step" else Lasting)(types, seen)
