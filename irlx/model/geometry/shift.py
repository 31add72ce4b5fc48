"""The level of tabular rewards, where no choice responds to it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.model.geometry.sensitivity import blind, generic_effects
from irlx.model.problem import Problem


class Shift(NamedTuple):
    """Groups of tabular weights. Adding one number to all of a group changes no choice."""

    group: Ints  # (k,) ascending from 0
    what: str

    def level(self, weights: Floats) -> Floats:
        """(..., k) the mean of each weight's group."""
        size = np.bincount(self.group)
        return (np.add.reduceat(weights, np.cumsum(size) - size, axis=-1) / size)[..., self.group]


def _compared(problem: Problem, group: Ints) -> bool:
    """Whether some comparison responds to the level of a `group` (k,), as one of paths of unequal length does."""
    members = sparse.csr_array((np.ones(len(group)), (np.arange(len(group)), group)))
    return any(abs(kind.gaps @ members).max() > 1e-9 for kind in problem.owned)


def level_is_free(problem: Problem) -> bool:
    """Of tabular rewards. Endings anchor it, unless all of them come at a horizon."""
    planner, basis = problem.planner, problem.basis
    if _compared(problem, np.zeros(basis.n_weights, int)):
        return False
    if planner.gamma == 0 or not (problem.dynamics.can_end and problem.needs_plans):
        return True
    ones = basis.reward(np.ones((1, basis.n_weights)))
    return basis.owner is None and bool(blind(generic_effects(planner, ones, 1.0)).involved[0])


def shift_of(problem: Problem, state: Ints) -> Shift | None:
    """`state` (k,) numbers the state of each weight. None if the level is anchored, or rewards are not tabular."""
    family = problem.basis.family
    if family == "state_action" and problem.planner.gamma == 0 and not _compared(problem, state):
        return Shift(state, "the mean in its state")
    if family == "features" or not level_is_free(problem):
        return None
    return Shift(0 * state, "the mean reward")
