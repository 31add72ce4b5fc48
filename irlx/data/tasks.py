"""The `task` column: each task has its own copy of the states."""

from dataclasses import replace

import numpy as np

from irlx.data.labels import Labels
from irlx.data.mdp import MDP, Column
from irlx.mdp.copies import layered
from irlx.mdp.dynamics import Size, check_size


def for_tasks(mdp: MDP, tasks: Labels | None) -> MDP:
    """Transitions with no tasks of their own serve each of these."""
    if mdp.tasks or not tasks:
        return mdp
    dynamics, count = mdp.dynamics, len(tasks)
    check_size(Size(*(count * size for size in dynamics.size)))
    present, usable = (np.ones((count, size), bool) for size in (dynamics.n_states, dynamics.n_pairs))
    copy, task = layered(dynamics, present, usable, np.arange(count))
    return replace(mdp, dynamics=copy.dynamics, labelled=copy.state, context={"task": Column(tasks, task)})
