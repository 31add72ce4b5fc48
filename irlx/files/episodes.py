"""Refuse episodes that are several paths or the later part of one, or that miss their horizon or destination."""

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Ints
from irlx.data.decisions import Decisions
from irlx.data.labels import as_text
from irlx.data.mdp import MDP
from irlx.data.unroll import check_destinations
from irlx.errors import InputError
from irlx.files.naming import quoted
from irlx.files.order import changes_of, is_flag, ticks_evenly
from irlx.files.table import Table, first_of
from irlx.files.times import Times
from irlx.mdp.endings import NEVER, steps_after, steps_to

REPEATED = 1.5  # rows for each value, at least, in a column of labels


def check_episodes(table: Table, columns: dict[str, Times], lines: Ints, order: Ints, joined: Bools) -> None:
    """In logs any state may follow any other, so only a column can show that two paths were joined as one."""
    resumes = joined & (np.diff(np.searchsorted(np.sort(lines), lines[order])) != 1)
    path, labels = np.cumsum(np.r_[False, ~joined]), {}
    for name in (name for name in table.others if name in columns and not columns[name].dated):
        changes = changes_of(times := columns[name].take(order), joined)
        if "episode" not in table.written and changes.any():
            if len(order) >= REPEATED * len(pd.unique(path * (len(times.text) + 1) + times.codes)):
                labels[name] = changes.sum() / joined.sum()
        elif np.array_equal(changes, resumes) and not np.array_equal(changes, joined):
            table.refuse(
                lines[order[1:]],
                changes,
                f"an earlier episode's label comes back with another {name}. If that says who decided, pass --column "
                f"subject={quoted(name)}. Otherwise give each episode a label of its own or, if it goes on, pass "
                f"{table.ignoring(name)}.",
            )
    if labels:
        # The finest with long runs.
        likeliest = max(labels, key=lambda name: (labels[name] < 0.5, labels[name]))
        raise InputError(
            f"{table.name} has no `episode` column, so its rows would be read as one path, though these change "
            f"along it: {', '.join(labels)}. Name the column that tells paths apart, as in --column "
            f"episode={quoted(likeliest)}. If they are one path, pass {' '.join(map(table.ignoring, labels))}."
        )


def check_tasks(table: Table, rows: pd.DataFrame, episode: Ints, times: Times | None) -> list[str]:
    """A label in two tasks is two episodes, so one that returned to a task would skip the steps between."""
    owners = (as_text(rows[name]) for name in ("subject", "episode") if name in rows)
    label = pd.MultiIndex.from_arrays([table.file_of(rows.index), *owners]).factorize()[0]
    order = np.argsort(label, kind="stable")
    if times and pd.MultiIndex.from_arrays([label, times.codes]).is_unique:  # one clock runs through tasks
        order = np.lexsort((times.values(times.readings[0]), label))
    runs = order[np.diff(episode[order], prepend=-1) != 0]
    table.refuse(
        rows.index[runs],
        pd.Index(episode[runs]).duplicated(),
        "the episode comes back to this task after another. An episode has one task, so give each stretch an "
        "`episode` label of its own.",
    )
    if "episode" in rows and len(runs) > label.max() + 1:
        return ["Some episode labels occur in several tasks, and were taken for separate episodes."]
    return []


def check_first_steps(
    table: Table, columns: dict[str, Times], lines: Ints, order: Ints, joined: Bools, horizon: int
) -> list[str]:
    """Before a horizon, a record that began late would be given the wrong steps."""
    notes, firsts = [], order[np.r_[True, ~joined]]
    for name, times in columns.items():
        if not times.readings or is_flag(times.take(order), joined):
            continue
        time = times.values(times.readings[0])
        gap, first = np.diff(time[order]), time[firsts]
        counts_steps = np.all(gap[joined] == 1) and np.isin(time, np.arange(horizon + 1)).all()
        if horizon > 1 and not times.dated and counts_steps:
            way = "number the steps from 1" if name not in table.others else f"pass {table.ignoring(name)}"
            table.refuse(
                lines[firsts],
                first != min(first.min(), 1),
                f"{table.written[name]} is not the row's place in its episode. With a horizon, each episode needs a "
                f"row for every step from its first: leave the action empty where it is unknown. Or {way}.",
            )
        elif ticks_evenly(gap, joined) and np.ptp(first):
            notes.append(
                f"Episodes begin at different values of {table.written[name]!r}. Each one's first row was taken to "
                "have the whole horizon ahead. If a record began late, add a row with no action for each missed step."
            )
    return notes


def check_trips(table: Table, lines: Ints, decisions: Decisions, mdp: MDP, horizon: int | None) -> None:
    """Refuse decisions, at those `lines`, that do not fit their horizon or their destinations."""
    dynamics, step, bound = mdp.dynamics, decisions.step, decisions.destination
    if horizon and decisions.independent:
        raise InputError(
            f"horizon={horizon} cannot go with --independent or a `count` column: each decision's place in its "
            f"episode is needed, so the rows of {table.name} must be paths from the first step."
        )
    if horizon:
        hint = "" if "episode" in table.written else " An `episode` column may be missing."
        cause = f"this is decision {horizon + 1} of its episode, and horizon={horizon}."
        table.refuse(lines, step >= horizon, cause + hint)
    if bound is None:
        return
    state = dynamics.state[decisions.pair]
    if not decisions.independent:
        first = decisions.firsts[decisions.episode]
        if (i := first_of(bound != bound[first])) is not None:
            began = f"the episode began for {mdp.name(bound[first[i]])} ({table.at(lines[first[i]])})"
            cause = f"the destination is {mdp.name(bound[i])}, but {began}."
            raise table.error(lines[i], f"{cause} Give each trip an episode of its own.")
    goals, goal = np.unique(bound, return_inverse=True)
    check_destinations(len(goals), mdp)
    steps = steps_to(dynamics, goals)
    left = horizon - step if horizon else NEVER - 1
    in_time = f" within horizon={horizon}" if horizon else ""
    needed, further = steps[goal, state], steps_after(dynamics, steps, goals, goal, decisions.pair)
    if (i := first_of((needed == 0) | (further >= left))) is not None:
        here, there = mdp.name(state[i]), mdp.name(bound[i])
        action = mdp.actions[dynamics.action[decisions.pair[i]]]
        cause = f"action {action!r} in state {here} cannot lead to the destination {there}{in_time}."
        if needed[i] == 0:
            cause = f"state {here} is the destination, so the episode has ended. Leave the action empty."
        elif needed[i] > np.broadcast_to(left, len(state))[i]:
            cause = f"the destination {there} cannot be reached from state {here}{in_time}."
        raise table.error(lines[i], cause)
