"""The data that a policy would have produced, had they been collected as ours were."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from irlx.arrays import Bools, Floats, Ints
from irlx.compiled.vector import Rows, as_rows
from irlx.data.decisions import Decisions
from irlx.mcmc.posterior import Values
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.endings import endings
from irlx.mdp.kernels.rollout import ONE_KIND, Kinds, run_episodes
from irlx.model.choices import draw_rows
from irlx.model.types import ONE_TYPE, Types, pick

REVEALING = 0.25  # of the steps: if so many cannot end an episode, cuts would have fallen on some of them


class TypeDraw(NamedTuple):
    """What one replicate takes from a value of the parameters."""

    chances: Floats  # (cells, rows, K) as `Types.chances` gives them
    subjects: Ints  # a type for each, which counts if types are theirs

    @classmethod
    def of(cls, types: Types, values: Values, subjects: int, rng: np.random.Generator) -> "TypeDraw":
        if types.count == 1:
            return cls(np.ones((1, 1, 1)), np.zeros(max(subjects, 1), np.int64))
        chances = types.chances(values)
        return cls(chances, pick(np.broadcast_to(chances[:, 0], (max(subjects, 1), types.count)), rng))

    def first(self, types: Types, subject: Ints, rng: np.random.Generator) -> Ints:
        """A type to begin with, for an episode of each `subject`."""
        return (
            self.subjects[subject]
            if types.per == "subject"
            else pick(self.chances[subject * bool(len(types.steps)), 0], rng)
        )


def _ended(decisions: Decisions, chance: Floats, length: Ints) -> tuple[Bools, bool]:
    """Which episodes ended, and whether some of those had to be guessed. `chance` (n,) is that of ending.

    Unless the table says, one ended if its last step could end it. But if records stop at such steps clearly more
    often than episodes end there, and cuts are not ruled out, the surplus is taken to be cut off.
    """
    last = chance[decisions.pair[decisions.lasts]]
    shown = np.full(len(last), -1) if decisions.ended is None else decisions.ended[decisions.lasts]
    sure, early = last > 1 - 1e-9, length < length.max()
    ended = np.where(shown < 0, last > 0, shown > 0) | sure
    unknown = np.flatnonzero(ended & early & (shown < 0) & ~sure)
    if not len(unknown):
        return ended, False
    place = decisions.step - decisions.step[decisions.firsts][decisions.episode]
    risk = chance[decisions.pair[place < length.max() - 1]]
    surplus = np.sum(ended & early) - risk.sum()
    uncut = ended[early].all() and np.mean(risk == 0) > REVEALING
    if uncut or surplus <= 2 * np.sqrt(max(risk @ (1 - risk), 0)):
        return ended, False
    unknown = np.random.default_rng(0).permutation(unknown)
    ended[unknown[np.argsort(last[unknown], kind="stable")[: round(surplus)]]] = False
    return ended, True


class Cuts:
    """When the records of episodes would have been cut off. `chance` (n,) is that of each pair ending its episode.

    For a record whose episode ended, the cut is drawn from the Kaplan-Meier estimate of the cuts, given that it came
    no sooner. None comes later than `longest`.
    """

    def __init__(self, decisions: Decisions, chance: Floats, longest: int | None) -> None:
        self.length = 1 + decisions.step[decisions.lasts].astype(np.int64) - decisions.step[decisions.firsts]
        ended, self.guessed = _ended(decisions, chance, self.length)
        cuts, times = np.unique(self.length[~ended], return_counts=True)
        longer = len(ended) - np.searchsorted(np.sort(self.length), cuts, side="right")
        with np.errstate(divide="ignore"):
            self.hazard = np.r_[0, np.cumsum(np.log1p(times / longer))]  # before each cut, and after all
        self.ended, self.cuts = ended, np.r_[cuts, longest or self.length.max()]
        self.survived = self.hazard[np.searchsorted(cuts, self.length)]

    def draw(self, like: Ints, rng: np.random.Generator) -> Ints:
        """The most steps that would have been recorded of each of the observed episodes `like`."""
        uniforms = self.survived[like] + rng.exponential(size=len(like))
        later = self.cuts[np.searchsorted(self.hazard[1:], uniforms)]
        return np.where(self.ended[like], later, self.length[like])


class Replicates:
    """Decisions like `seen`, by the types' policies (K, n) and new draws of the types.

    Paths have the same starts, and are cut off when their records would have been. Independent decisions keep their
    states and their order. A replicate holds at most `room` decisions. If they run out, it lacks the last episodes.
    """

    def __init__(
        self,
        seen: Decisions,
        dynamics: Dynamics,
        room: int,
        longest: int | None = None,
        types: Types = ONE_TYPE,
    ) -> None:
        self.seen, self.dynamics, self.room, self.longest, self.types = seen, dynamics, room, longest, types
        self.outcomes, n = as_rows(dynamics.outcomes()), dynamics.n_pairs
        firsts = (dynamics.first_pair[:-1] + n * np.arange(types.count)[:, None]).ravel()
        pairs = np.arange(n * types.count, dtype=np.uint32)
        self.menus = np.r_[firsts, len(pairs)].astype(np.uint32), pairs

    @cached_property
    def cuts(self) -> Cuts:
        return Cuts(self.seen, endings(self.dynamics).sum(axis=1), self.longest)

    def _run(
        self,
        rows: Ints,
        steps: Ints,
        follows: Bools | bool,
        policies: Floats,
        drawn: TypeDraw,
        rng: np.random.Generator,
    ) -> tuple[Ints, Ints, Ints]:
        """From the states of those rows: the pairs, their types, and the steps of each episode that had room."""
        types, subject, kinds = self.types, self.seen.subject[rows], ONE_KIND
        if types.count > 1:
            cell = subject.astype(np.int64) * bool(len(types.steps))
            first = drawn.first(types, subject, rng)
            switching = as_rows(sparse.csr_array(drawn.chances[:, 1:].reshape(-1, types.count) + 1e-300))
            kinds = Kinds(np.where(follows, -1, first), cell, switching, types.count)
        pairs, dynamics = np.empty(min(steps.sum(), self.room), np.int32), self.dynamics
        starts, choices = dynamics.state[self.seen.pair[rows]], Rows(*self.menus, policies.ravel())
        fitted = run_episodes(choices, self.outcomes, dynamics.terminal, starts, steps, kinds, rng, pairs)
        kind, pair = np.divmod(pairs[: steps[:fitted].sum()], dynamics.n_pairs)
        return pair, kind, steps[:fitted]

    def paths(
        self, policies: Floats, drawn: TypeDraw, like: Ints, steps: Ints, rng: np.random.Generator
    ) -> tuple[Decisions, Ints]:
        """Episodes of at most `steps`, with the subjects and starts of the observed `like`; and each row's type."""
        rows = self.seen.firsts[like]
        pair, kind, steps = self._run(rows, steps, False, policies, drawn, rng)
        episode, count = np.repeat(np.arange(len(steps)), steps), np.broadcast_to(1.0, len(pair))
        step = np.arange(len(pair)) - (np.cumsum(steps) - steps)[episode]
        subject = self.seen.subject[rows][episode]
        return Decisions(self.dynamics.n_pairs, pair, episode, step, subject, count, self.seen.subjects), kind

    def __call__(self, policies: Floats, drawn: TypeDraw, rng: np.random.Generator) -> tuple[Decisions, Ints]:
        seen = self.seen
        if not seen.independent:
            like = np.arange(len(seen.firsts))
            return self.paths(policies, drawn, like, self.cuts.draw(like, rng), rng)
        if seen.count.max() > 1:
            kind, states = drawn.subjects[seen.subject], self.dynamics.state[seen.pair]
            row, pair, count = draw_rows(self.dynamics, states, seen.count, policies, rng, kind)
            order = np.lexsort((pair, row))
            return replace(seen.take(row[order]), pair=pair[order], count=count[order]), kind[row[order]]
        rows, follows = self._in_sequence
        pair, kind, _ = self._run(rows, np.ones(len(rows), np.int64), follows, policies, drawn, rng)
        pair[rows], kind[rows] = pair.copy(), kind.copy()
        return replace(seen, pair=pair), kind

    @cached_property
    def _in_sequence(self) -> tuple[Ints, Bools]:
        """The rows, and whether each takes up the type that the one before it left."""
        episode = self.types.sequences(self.seen).episode
        rows = np.argsort(episode, kind="stable")
        return rows, (np.diff(episode[rows], prepend=-1) == 0) & (self.types.per != "subject")
