"""Check that the rows of demonstrations make paths, or whole menus, and find which steps ended a path."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Floats, Ints
from irlx.data.mdp import MDP
from irlx.files.table import Table, first_of
from irlx.mdp.dynamics import Dynamics

STEPS_AT_ONCE = 10_000
IF_INDEPENDENT = "If the rows are independent decisions, pass --independent."
ONE_STEP = "One-step choices need no transitions: pass the table, with its features, as --choices."
IF_MENUS_VARY = "If menus vary, give each a state of its own in the transitions."
SAME_OCCASION = "An occasion's rows share their episode and subject."


class Decoded(NamedTuple):
    """Rows as numbers, (m,) each. A column that the table lacks is a constant, which takes no memory."""

    line: Ints
    state: Ints
    pair: Ints  # -1 for a state with no action
    episode: Ints  # a hash of the label and the subject: ten million labels would not fit in memory
    subject: Ints
    count: Floats  # type: ignore[assignment]
    chosen: Bools
    destination: Ints  # a state, or -1
    arrival: Ints  # likewise, if a column says where the step led

    def take(self, order: Ints) -> "Decoded":
        """`order` is a permutation."""
        return Decoded._make(column if column.strides == (0,) else column[order] for column in self)

    def where(self, keep: Bools) -> "Decoded":
        return self if keep.all() else Decoded(*(select(column, keep) for column in self))


def select(column: np.ndarray, keep: Bools) -> np.ndarray:
    """`column[keep]`, in which a constant stays one."""
    return column[: np.count_nonzero(keep)] if column.strides == (0,) else column[keep]


def check_menus(table: Table, rows: Decoded, mdp: MDP) -> tuple[int, Ints]:
    """Refuse `chosen` unless each occasion lists its state's actions and takes at most one.

    No column names the occasions, so they are counted for each state within an episode. Returns how many have no
    choice and, if their rows stand together, the first line of each of those.
    """
    dynamics = mdp.dynamics
    rows = rows.where(rows.pair >= 0)
    gaps = rows.line[:0]
    if rows.chosen.all():  # the rejected options were removed
        return 0, gaps
    group = pd.factorize(pd.factorize(rows.episode)[0] * dynamics.n_states + rows.state)[0]
    option = pd.factorize(group * dynamics.n_pairs + rows.pair)[0]
    listed, size = np.bincount(option)[option], np.diff(dynamics.first_pair)[rows.state]
    if (i := first_of(np.bincount(group)[group] != listed * size)) is not None:
        menu = np.arange(size[i]) + dynamics.first_pair[rows.state[i]]
        times = np.bincount(rows.pair[group == group[i]] - menu[0], minlength=len(menu))
        state, action = mdp.name(rows.state[i]), mdp.actions[dynamics.action[menu[times.argmin()]]]
        cause = f"the options listed for state {state} are not its whole menu: action {action!r} is missing"
        raise table.error(rows.line[i], f"{cause} at times. {SAME_OCCASION} {IF_MENUS_VARY} {ONE_STEP}")
    occasions = np.bincount(group, 1 / size).round()
    taken = np.bincount(group, rows.chosen)
    excess = (taken > occasions)[group]
    # Where the options of each occasion stand together, each can be checked on its own.
    place = np.arange(len(group))
    in_run = place - np.maximum.accumulate(place * (np.diff(group, prepend=-1) != 0))
    block = np.cumsum(in_run % size == 0)
    if pd.Index(block * dynamics.n_pairs + rows.pair).is_unique and np.all(np.bincount(block)[block] == size):
        picks = np.bincount(block, rows.chosen)[block]
        excess |= picks > 1
        gaps = rows.line[(picks == 0) & (in_run % size == 0)]
    if (i := first_of(excess & rows.chosen)) is not None:
        cause = f"state {mdp.name(rows.state[i])} has more chosen rows than whole menus."
        rule = "Each occasion must list all of the state's actions, and choose one."
        raise table.error(rows.line[i], f"{cause} {rule}")
    return int((occasions - taken).sum()), gaps


def _steps(rows: Decoded, order: Ints, mdp: MDP) -> Iterator[tuple[Ints, Ints, Floats]]:
    """In batches: each row that has a next in its episode, that next, and the step's probability."""
    dynamics = mdp.dynamics
    for begin in range(0, len(order) - 1, STEPS_AT_ONCE):
        window = order[begin : begin + STEPS_AT_ONCE + 2]
        same = np.append(rows.episode[window[:-1]] == rows.episode[window[1:]], False)
        at = np.flatnonzero(same[:STEPS_AT_ONCE])
        if len(at):
            before, after = window[at], window[at + 1]
            step = rows.pair[before], rows.state[after]
            is_end = (rows.pair[after] < 0) & ~same[at + 1]
            chance = dynamics.continuing[step] + dynamics.ending[step] * is_end
            # Anything may follow a missed decision.
            yield before, after, np.where(step[0] < 0, ~dynamics.terminal[rows.state[before]], chance)


def log_chance(rows: Decoded, mdp: MDP, order: Ints) -> float:
    """Of the steps, if the rows of each episode came in that `order`."""
    with np.errstate(divide="ignore"):
        return float(sum(np.log(chance).sum() for *_, chance in _steps(rows, order, mdp)))


def check_steps(table: Table, rows: Decoded, order: Ints, mdp: MDP, advice: str = IF_INDEPENDENT) -> None:
    """Refuse the earliest row that cannot follow the one before it in its episode."""
    dynamics, faults = mdp.dynamics, []
    for before, after, chance in _steps(rows, order, mdp):
        bad = np.flatnonzero(chance == 0)
        faults += [(after[i], before[i]) for i in bad[np.argsort(after[bad])[:1]]]
    if not faults:
        return
    later, earlier = min(faults)
    pair, arrival = rows.pair[earlier], rows.state[later]
    has_episodes = "episode" in table.written
    episodes = "an episode label may be used twice" if has_episodes else "an `episode` column may be missing"
    where = f"state {mdp.name(rows.state[earlier])} ({table.at(rows.line[earlier])})"
    taken = f"action {mdp.actions[dynamics.action[pair]]!r} in {where}"
    if pair < 0:
        cause = f"the episode goes on, though it ended in the terminal {where};"
    elif dynamics.ending[pair, arrival] > 0:
        cause = f"the episode goes on, though {taken} ended it on reaching {mdp.name(arrival)};"
    else:
        cause = f"state {mdp.name(arrival)} cannot follow {taken}: the transitions give that probability"
        cause += " 0. Columns may be swapped, rows may be out of time order (see --column order=NAME), or"
    raise table.error(rows.line[later], f"{cause} {episodes}. {advice}".rstrip())


def shown_endings(rows: Decoded, order: Ints, dynamics: Dynamics) -> Ints:
    """(m,) 1 if the step ended its episode, 0 if not, and -1 if nothing says. `order` sorts the rows by episode.

    A column may say where the step led, or a next row with no action. That tells a finished record from one cut off.
    """
    idle = np.flatnonzero(rows.pair[order[1:]] < 0)
    before, after = order[idle], order[idle + 1]
    joined = (rows.episode[before] == rows.episode[after]) & (rows.arrival[before] < 0)
    told = np.flatnonzero(rows.arrival >= 0)
    row, onto = np.r_[told, before[joined]], np.r_[rows.arrival[told], rows.state[after[joined]]]
    ended = np.full(len(order), -1, np.int8)
    if len(row):
        ends, goes_on = (p[rows.pair[row], onto] > 0 for p in (dynamics.ending, dynamics.continuing))
        surely = dynamics.terminal[onto] | (onto == rows.destination[row])
        ended[row] = np.where(surely, 1, np.where(ends & goes_on, -1, ends))
    return ended
