"""Check that decisions fit their horizon and their destinations."""

import numpy as np

from irlx.arrays import Ints
from irlx.data.decisions import Decisions
from irlx.data.mdp import MDP
from irlx.data.unroll import check_destinations
from irlx.errors import InputError
from irlx.files.table import Table
from irlx.mdp.endings import NEVER, steps_after, steps_to


def check_trips(table: Table, lines: Ints, decisions: Decisions, mdp: MDP, horizon: int | None) -> None:
    """`lines` are those of the decisions."""
    dynamics, step, bound = mdp.dynamics, decisions.step, decisions.destination
    if horizon and decisions.independent:
        raise InputError(
            f"horizon={horizon} cannot go with --independent or a `count` column: each decision's place in its "
            f"episode is needed, so the rows of {table.name} must be paths from the first step."
        )
    if horizon:
        hint = "" if "episode" in table.written else " An `episode` column may be missing."
        table.refuse(
            lines,
            step >= horizon,
            f"this is decision {horizon + 1} of its episode, and horizon={horizon}.{hint}",
        )
    if bound is None:
        return
    state = dynamics.state[decisions.pair]
    if not decisions.independent:
        first = decisions.firsts[decisions.episode]
        table.refuse(
            lines,
            bound != bound[first],
            lambda i: (
                f"the destination is {mdp.name(bound[i])}, but the episode began for {mdp.name(bound[first[i]])} "
                f"({table.at(lines[first[i]])}). Give each trip an episode of its own."
            ),
        )
    goals, goal = np.unique(bound, return_inverse=True)
    check_destinations(len(goals), mdp)
    steps = steps_to(dynamics, goals)
    left = horizon - step if horizon else NEVER - 1
    in_time = f" within horizon={horizon}" if horizon else ""
    needed, further = steps[goal, state], steps_after(dynamics, steps, goals, goal, decisions.pair)

    def cause(i: int) -> str:
        here, there = mdp.name(state[i]), mdp.name(bound[i])
        if needed[i] == 0:
            return f"state {here} is the destination, so the episode has ended. Leave the action empty."
        if needed[i] > np.broadcast_to(left, len(state))[i]:
            return f"the destination {there} cannot be reached from state {here}{in_time}."
        action = mdp.actions[dynamics.action[decisions.pair[i]]]
        return f"action {action!r} in state {here} cannot lead to the destination {there}{in_time}."

    table.refuse(lines, (needed == 0) | (further >= left), cause)
