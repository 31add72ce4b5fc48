"""The data that a policy would have produced, had they been collected as ours were.

Each `replicate` gives decisions by a policy (n,), with each episode's rows together and in order.
"""

import numpy as np
from scipy import sparse

from irlx.arrays import Bools, Floats, Ints
from irlx.compiled.vector import Rows, as_rows
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.endings import endings
from irlx.mdp.kernels.rollout import run_episodes
from irlx.model.choices import draw_rows
from irlx.model.decisions import Decisions


class Occasions:
    """Independent decisions: each subject meets each state as often as they did."""

    def __init__(self, decisions: Decisions, dynamics: Dynamics) -> None:
        shape = len(decisions.subjects) or 1, dynamics.n_states
        met = sparse.csr_array((decisions.count, (decisions.subject, dynamics.state[decisions.pair])), shape)
        self.met, self.subjects, self.dynamics = met.tocoo(), decisions.subjects, dynamics

    def replicate(self, policy: Floats, rng: np.random.Generator) -> Decisions:
        row, pair, count = draw_rows(self.dynamics, self.met.col, self.met.data, policy, rng)
        return Decisions.tallied(len(policy), pair, count, self.met.row[row], self.subjects)


class Cuts:
    """When the records of episodes would have been cut off.

    A record that stops where no episode can end was cut off there. For one that `ended`, the cut is drawn from the
    Kaplan-Meier estimate of the cuts, given that it came no sooner. None comes later than `longest`.
    """

    def __init__(self, decisions: Decisions, ended: Bools, longest: int | None) -> None:
        self.length = (decisions.step[decisions.lasts] - decisions.step[decisions.firsts] + 1).astype(
            np.int64
        )
        cuts, times = np.unique(self.length[~ended], return_counts=True)
        longer = len(ended) - np.searchsorted(np.sort(self.length), cuts, side="right")
        with np.errstate(divide="ignore"):
            self.hazard = np.r_[0, np.cumsum(np.log1p(times / longer))]  # before each cut, and after all
        self.ended, self.cuts = ended, np.r_[cuts, longest or self.length.max()]
        self.survived = self.hazard[np.searchsorted(cuts, self.length)]

    def draw(self, like: Ints, rng: np.random.Generator) -> Ints:
        """The most steps that would have been recorded of each of the observed episodes `like`."""
        luck = self.survived[like] + rng.exponential(size=len(like))
        return np.where(
            self.ended[like], self.cuts[np.searchsorted(self.hazard[1:], luck)], self.length[like]
        )


class Episodes:
    """Paths from the same starts, each cut off when its record would have been."""

    def __init__(
        self, decisions: Decisions, dynamics: Dynamics, room: int, longest: int | None = None
    ) -> None:
        """A replicate holds at most `room` decisions. If they run out, it lacks the last episodes."""
        first, last = decisions.firsts, decisions.lasts
        self.subjects, self.dynamics, self.room = decisions.subjects, dynamics, room
        self.start, self.subject = dynamics.state[decisions.pair[first]], decisions.subject[first]
        self.cuts = Cuts(decisions, (endings(dynamics).sum(axis=1) > 0)[decisions.pair[last]], longest)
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
