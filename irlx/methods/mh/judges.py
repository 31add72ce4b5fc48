"""Find the first of a batch of proposals whose log-likelihood clears its bar."""

from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.lanes import LANES, aligned
from irlx.methods.mh.screen import Screen, first_above
from irlx.model.agents import Softmax
from irlx.model.likelihood import as_likelihood
from irlx.model.problem import Problem


class Proposals(NamedTuple):
    """B of them, a multiple of LANES, on the last axis."""

    weights: Floats  # (k, B)
    others: Floats  # (P - k, B) the other parameters, flat


class PlainJudge:
    """Solves every proposal, and so serves any agent."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem.fresh()
        self.solved: Proposals | None = None
        self.values: Floats = np.empty(0)

    def first_above(self, proposals: Proposals, bar: Floats, start: int) -> tuple[int, float]:
        """The first index from `start` with a log-likelihood over `bar` (B,), and that value; or (B, 0)."""
        if proposals is not self.solved:
            named = self.problem.parameters.named(np.vstack(proposals).T)
            self.solved, self.values = proposals, self.problem.log_likelihood(**named)
        above = start + np.flatnonzero(self.values[start:] > bar[start:])
        return (int(above[0]), float(self.values[above[0]])) if len(above) else (len(bar), 0.0)


class ScreeningJudge:
    """Gives PlainJudge's answers for the softmax agent, but rejects most proposals unsolved."""

    def __init__(self, problem: Problem) -> None:
        self.choices = as_likelihood(problem.fresh())
        onward, size = self.choices.process.onward, problem.dynamics.size
        lengths = {"theta": size.pairs, "q": size.pairs, "v": size.states, "ceiling": 1, "floor": 1}
        self.screen = Screen(
            onward=onward.value.astype(np.float32),
            **{name: aligned((length * LANES,), np.float32) for name, length in lengths.items()},
            proposal=np.empty(problem.parameters.size),
            longest_sum=int(np.diff(onward.start).max() + np.diff(self.choices.basis.start).max()),
            decisions=float(problem.counts.sum()),
        )

    def first_above(self, proposals: Proposals, bar: Floats, start: int) -> tuple[int, float]:
        return first_above(self.choices, self.screen, *proposals, bar, start)


def judge_for(problem: Problem) -> PlainJudge | ScreeningJudge:
    can_screen = type(problem.model.agent) is Softmax and not problem.other_evidence
    can_screen = can_screen and not problem.model.gamma and problem.planner.gamma < 1
    return ScreeningJudge(problem) if can_screen else PlainJudge(problem)
