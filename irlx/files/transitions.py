"""The transitions table: state, action, next_state, probability and perhaps terminated, available and task."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Floats, Ints
from irlx.data.labels import Labels, as_list, as_text
from irlx.data.mdp import MDP, Column, grid_from_labels
from irlx.errors import InputError
from irlx.files.cells import numbers, truths
from irlx.files.chunks import Opened
from irlx.files.misnamed import check_flags
from irlx.files.naming import Naming
from irlx.files.table import Source, Table, first_of, two_spellings
from irlx.mdp.dynamics import Dynamics, Size, check_size

COLUMNS = ("state", "action", "next_state", "probability")
MOST_ROUNDING = 0.0201


def wrong_sums(pair: Ints, p: Floats) -> tuple[Floats, np.ndarray]:
    """Each pair's total, and whether it is further from 1 than rounding to 2 or 3 decimals can explain."""
    total = np.bincount(pair, p).astype(float)
    slack = np.where(np.abs(100 * p - np.rint(100 * p)) < 1e-5, 0.005, 0.0005) * (p > 0)
    return total, np.abs(total - 1) > np.minimum(np.bincount(pair, slack), MOST_ROUNDING) - 1e-9


def renormalised(total: Floats) -> list[str]:
    gap = np.abs(total - 1)
    note = f"Rounded probabilities were rescaled to sum to 1 (the largest gap was {gap.max():.2g})."
    return [note] if gap.max() > 1e-6 else []


def declared_terminal(states: Labels, terminal: Iterable[object]) -> np.ndarray:
    """(S,) whether each state is among `terminal`."""
    found = states.find(text := as_text(pd.Series(as_list(terminal), dtype=object)))
    if (i := first_of(found < 0)) is not None:
        nearest = states.nearest(text[i])
        raise InputError(f"--terminal {text[i]}: there is no such state. The nearest is {nearest!r}.")
    return np.isin(np.arange(len(states)), found)


def open_transitions(source: Source, naming: Naming | None = None) -> Opened:
    return Opened(Table(source, "transitions", COLUMNS, ("terminated", "available", "task"), naming))


def read_transitions(
    source: Source | Opened,
    terminal: Iterable[object] = (),
    naming: Naming | None = None,
    if_any: Iterable[str] = (),
    dead_ends: bool = False,
) -> MDP:
    """The MDP of a table. Episodes end at the states in `terminal` and `if_any`, whatever rows those have.

    With `dead_ends`, so they do at any state that has no rows.
    """
    opened = source if isinstance(source, Opened) else open_transitions(source, naming)
    table, rows = opened.table, opened.rows
    check_flags(table, "terminated", "available")
    notes = table.notes(table.others)
    # Labels outlive their unavailable rows, as other tables may list them too.
    all_origins, all_choices = table.labels(rows, "state"), table.labels(rows, "action")
    tasks = table.distinct(rows, "task") if "task" in rows else None
    all_tasks = tasks.find(as_text(rows["task"])).astype(np.int64) if tasks else np.zeros(len(rows), np.int64)
    offered = _available(table, rows, all_tasks, all_origins, all_choices)
    rows, origin, choice = (x if offered.all() else x[offered] for x in (rows, all_origins, all_choices))
    arrival = _respelled(table.labels(rows, "next_state"), all_origins)
    p = numbers(table, rows, ["probability"], grouped=False)[:, 0]
    ends = truths(table, rows, "terminated") if "terminated" in rows else np.zeros(len(p), bool)
    lines = rows.index
    if (i := first_of((p < 0) | (p > 1 + 1e-6))) is not None:
        raise table.error(lines[i], f"the probability {p[i]:g} is not between 0 and 1.")
    check_size(Size(max(origin.nunique(), arrival.nunique()), choice.nunique(), len(p)))

    states, actions = Labels.sorted(all_origins, arrival[p > 0]), Labels.sorted(all_choices)
    state, action, onto = states.find(origin), actions.find(choice), states.find(arrival)
    is_terminal = declared_terminal(states, terminal)
    is_terminal |= np.isin(np.arange(len(states)), states.find(pd.Series(list(if_any), dtype=object)))
    has_rows, entered = (np.bincount(x, minlength=len(states)) > 0 for x in (state, onto[p > 0]))
    _check_spelling(table, lines, "state", states, np.column_stack([state, onto]), has_rows + 2 * entered)
    named = MDP(Dynamics.from_dense(np.ones((1, 1, 1))), states, actions, labelled=np.arange(len(states)))
    if tasks:
        base, n_labels = all_tasks[offered] * len(states), len(states)
        keys = np.unique(np.r_[all_tasks * n_labels + states.find(all_origins), (base + onto)[p > 0]])
        named = replace(named, labelled=keys % n_labels, context={"task": Column(tasks, keys // n_labels)})
        state, onto = (named.in_task(label, all_tasks[offered]) for label in (state, onto))
        is_terminal = is_terminal[named.place]
        has_rows, entered = (np.bincount(x, minlength=len(keys)) > 0 for x in (state, onto[p > 0]))
    used = ~is_terminal[state]
    if not used.any():
        raise InputError(f"{table.name}: every state is terminal, so there is nothing to decide.")
    if not used.all():
        notes.append(f"Left out {np.sum(~used):,} rows of {table.name} that start in a terminal state.")

    pair = pd.factorize(state.astype(np.int64) * len(actions) + action)[0]
    total, wrong = wrong_sums(pair, p)
    if wrong[pair[used]].any():
        _check_spelling(table, lines, "action", actions, action[:, None], np.arange(len(actions)))
    if (i := first_of(wrong[pair] & used)) is not None:
        which = f"state {named.name(state[i])} and action {choice.iloc[i]!r}"
        hint = "" if total[pair[i]] else " An unavailable action has no rows."
        raise table.error(lines[i], f"the probabilities of {which} sum to {total[pair[i]]:.6g}, not 1.{hint}")
    notes += renormalised(total[pair[used]])
    used &= p > 0
    dead_end = ~is_terminal & ~has_rows & (not dead_ends)
    if (i := first_of(used & dead_end[onto] & ~ends)) is not None:
        name, own = repr(arrival.iloc[i]), "rows of its own" if offered.all() else "available action"
        advice = f"pass --terminal {name}; otherwise add its rows, or correct the label."
        cause = f"state {named.name(onto[i])} can be reached but has no {own}."
        raise table.error(lines[i], f"{cause} If episodes end there, {advice}")
    if (alone := first_of(dead_end & ~entered)) is not None:
        advice = f"Remove its rows or, if episodes end there, pass --terminal {states[named.place[alone]]!r}."
        raise InputError(f"{table.name}: state {named.name(alone)} has no available action. {advice}")
    order = np.flatnonzero(used)
    order = order[np.lexsort((p[order], onto[order], action[order], state[order]))]  # sums must not vary
    dynamics = Dynamics.from_transitions(len(has_rows), *(x[order] for x in (state, action, onto, p, ends)))
    check_size(dynamics.size)
    grid = grid_from_labels(dynamics, states, named.place)
    return replace(named, dynamics=dynamics, grid=grid, notes=tuple(notes))


def _check_spelling(
    table: Table, lines: pd.Index, what: str, labels: Labels, cells: Ints, role: Ints
) -> None:
    """Refuse labels in `cells` (rows, columns) that look like one label typed two ways, and differ in `role`."""
    odd = np.append(role != role[labels.twins], False)[cells]
    if (i := first_of(odd.any(axis=1))) is not None:
        label = cells[i, odd[i].argmax()]
        raise table.error(lines[i], f"the {two_spellings(what, labels[label], labels[labels.twins[label]])}")


def _available(table: Table, rows: pd.DataFrame, task: Ints, origin: pd.Series, choice: pd.Series) -> Bools:
    """(rows,) which all rows of a pair must agree on."""
    if "available" not in rows:
        return np.ones(len(rows), bool)
    offered = truths(table, rows, "available", may_be_empty=False)
    first = pd.Series(offered, rows.index).groupby([task, origin, choice]).transform("first")
    if (i := first_of(offered != first)) is not None:
        which = f"action {choice.iloc[i]!r} in state {origin.iloc[i]!r}"
        cause = f"{which} is available in some rows and not in others. Mark all of its rows alike."
        raise table.error(rows.index[i], cause)
    if not offered.any():
        raise InputError(f"{table.name}: no action is available.")
    return offered


def _respelled(arrival: pd.Series, origin: pd.Series) -> pd.Series:
    """`arrival` with numbers written as in `origin`: one column may have 100000 and the other 1e+05."""
    new = pd.Series(arrival[~arrival.isin(origin.unique())].unique())
    new = new[new.str.fullmatch(r"-?\d[\d.eE+-]*")]
    if new.empty:
        return arrival
    known = Labels(origin.unique())
    found = known.find(new)
    spelling = dict(zip(new[found >= 0], known.take(found[found >= 0]), strict=True))
    return arrival.mask(arrival.isin(list(spelling)), arrival.map(spelling)) if spelling else arrival


def transitions_table(mdp: MDP) -> pd.DataFrame:
    """The table that reads back as `mdp` with no state declared terminal."""
    dynamics = mdp.dynamics
    going, ending = dynamics.continuing.tocoo(), dynamics.ending.tocoo()
    pair, onto, p = (np.r_[getattr(going, part), getattr(ending, part)] for part in ("row", "col", "data"))
    ends = (np.arange(len(pair)) >= going.nnz) | dynamics.terminal[onto]
    order = np.lexsort((onto, pair))
    arrival = mdp.states.take(mdp.place[onto[order]])
    table = mdp.pair_table(pair[order]).assign(next_state=arrival, probability=p[order])
    return table.assign(terminated=ends[order]) if ends.any() else table
