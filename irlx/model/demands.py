"""What a task may have beyond one discounted MDP, in the words with which a method refuses it."""

from irlx.mdp.planner import Planner

COPIES = TASKS, DESTINATIONS, HORIZON = "a `task` column", "a `destination` column", "horizon"
UNDISCOUNTED, LOOPS = "gamma=1", "gamma=1 in an MDP with loops"
ROUTES = "so many destinations"
DEMANDS = (*COPIES, UNDISCOUNTED, LOOPS, ROUTES)


def demands_of(planner: Planner) -> tuple[str, ...]:
    """Those that a planner shows. It cannot tell copies from other states."""
    shown = {UNDISCOUNTED: planner.gamma == 1, LOOPS: planner.loops.any()}
    shown[ROUTES] = planner.network is not planner.dynamics
    return tuple(demand for demand, holds in shown.items() if holds)
