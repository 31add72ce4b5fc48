"""The planner of a conversation, whose draws lie far apart while the answers are few."""

import copy
from typing import Self

from irlx.mdp.kernels.setup import new_workspace
from irlx.mdp.planner import Planner


class FarPlanner(Planner):
    """A fresh one keeps no inverse: that costs O(S^2) for each action that changes, and here most of them do."""

    def fresh(self) -> Self:
        other = copy.copy(self)
        other.work = new_workspace(self.dynamics, self.work.factor, self.work.safe, invert=False)
        return other
