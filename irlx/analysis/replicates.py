"""The data that a policy would have produced, had they been collected as ours were.

Each `replicate` gives decisions by a policy (n,), with each episode's rows together and in order.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from irlx.arrays import Bools, Floats, Ints
from irlx.compiled.vector import Rows, as_rows
from irlx.data.decisions import Decisions
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.endings import endings
from irlx.mdp.kernels.rollout import run_episodes
from irlx.model.choices import draw_rows

REVEALING = 0.25  # of the steps: if so many cannot end an episode, cuts would have fallen on some of them


class Occasions:
    """Independent decisions: each subject meets each state as often as they did."""

    def __init__(self, decisions: Decisions, dynamics: Dynamics) -> None:
        shape = len(decisions.subjects) or 1, dynamics.n_states
        met = sparse.csr_array((decisions.count, (decisions.subject, dynamics.state[decisions.pair])), shape)
        self.met, self.subjects, self.dynamics = met.tocoo(), decisions.subjects, dynamics

    def replicate(self, policy: Floats, rng: np.random.Generator) -> Decisions:
        row, pair, count = draw_rows(self.dynamics, self.met.col, self.met.data, policy, rng)
        return Decisions.tallied(len(policy), pair, count, self.met.row[row], self.subjects)


class Turns:
    """Independent decisions, one a row, in the states and the order that they had."""

    def __init__(self, decisions: Decisions, dynamics: Dynamics) -> None:
        state = dynamics.state[decisions.pair]
        self.seen, self.first, self.end = (
            decisions,
            dynamics.first_pair[state],
            dynamics.first_pair[state + 1],
        )

    def replicate(self, policy: Floats, rng: np.random.Generator) -> Decisions:
        below = np.r_[0, np.cumsum(policy)]
        pair = np.searchsorted(below, rng.uniform(below[self.first], below[self.end]), side="right") - 1
        return replace(self.seen, pair=np.minimum(pair, self.end - 1))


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
        self.length = (decisions.step[decisions.lasts] - decisions.step[decisions.firsts] + 1).astype(
            np.int64
        )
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
        return np.where(
            self.ended[like], self.cuts[np.searchsorted(self.hazard[1:], uniforms)], self.length[like]
        )


class Episodes:
    """Paths from the same starts, each cut off when its record would have been."""

    def __init__(
        self, decisions: Decisions, dynamics: Dynamics, room: int, longest: int | None = None
    ) -> None:
        """A replicate holds at most `room` decisions. If they run out, it lacks the last episodes."""
        first = decisions.firsts
        self.subjects, self.dynamics, self.room = decisions.subjects, dynamics, room
        self.start, self.subject = dynamics.state[decisions.pair[first]], decisions.subject[first]
        self.cuts = Cuts(decisions, endings(dynamics).sum(axis=1), longest)
        self.outcomes = as_rows(dynamics.outcomes())
        self.menus = dynamics.first_pair.astype(np.uint32), np.arange(dynamics.n_pairs, dtype=np.uint32)

    def replicate(self, policy: Floats, rng: np.random.Generator) -> Decisions:
        like = np.arange(len(self.start))
        return self.run(policy, like, self.cuts.draw(like, rng), rng)

    def run(
        self, policy: Floats, like: Ints, steps: Ints, rng: np.random.Generator, shift: Ints | int = 0
    ) -> Decisions:
        """Episodes of at most `steps`, with the subjects and starts, plus `shift`, of the observed ones `like`."""
        pairs, choices = np.empty(min(steps.sum(), self.room), np.int32), Rows(*self.menus, policy)
        done = run_episodes(
            choices, self.outcomes, self.dynamics.terminal, self.start[like] + shift, steps, rng, pairs
        )
        steps = steps[:done]
        episode, size = np.repeat(np.arange(done), steps), steps.sum()
        step = np.arange(size) - (np.cumsum(steps) - steps)[episode]
        subject, count = self.subject[like][episode], np.broadcast_to(1.0, size)
        return Decisions(len(policy), pairs[:size], episode, step, subject, count, self.subjects)
