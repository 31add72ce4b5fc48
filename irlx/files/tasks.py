"""The `task` column: each task has its own copy of the states."""

from dataclasses import replace

import numpy as np

from irlx.files.chunks import Opened
from irlx.files.labels import Labels
from irlx.files.mdp import MDP, Column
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


def tasks_of(opened: Opened | None) -> Labels | None:
    if opened is None or "task" not in opened.table.written:
        return None
    return opened.table.distinct(opened.rows, "task")
