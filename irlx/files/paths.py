"""The paths table: episode, state, action, and perhaps task, next_state and order."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Ints
from irlx.data.labels import Labels, as_text
from irlx.data.mdp import MDP
from irlx.data.path_labels import MADE_UP
from irlx.data.paths import Paths
from irlx.errors import InputError
from irlx.files.chunks import read_chunks
from irlx.files.lookup import states_of, steps_of, task_numbers
from irlx.files.naming import Naming
from irlx.files.order import Unused, check_order, in_order, is_ordered
from irlx.files.steps import Decoded, check_steps, log_chance
from irlx.files.table import Sources, Stack, Table, first_of, stacked


def paths_table(paths: Paths, labels: Labels, mdp: MDP) -> pd.DataFrame:
    """It reads back as `paths`."""
    table = mdp.step_table(paths.state, paths.pair)
    table.insert(0, "episode", labels.take(paths.path))
    return table


def read_paths(
    sources: Sources, mdp: MDP, naming: Naming | None = None, horizon: int | None = None
) -> tuple[Paths, Labels, list[str]]:
    """With their labels, and notes. Several tables may list the same path."""
    optional = ["task", "next_state", "subject", "order"]
    table = stacked(sources, "paths", ["episode", "state", "action"], optional, naming)
    if not isinstance(table, Stack):
        return _read_table(table, mdp, horizon)
    each = [(part.name, *_read_table(part, mdp, horizon)) for part in table.parts]
    return *merged([one[:3] for one in each]), [note for *_, notes in each for note in notes]


def _read_table(table: Table, mdp: MDP, horizon: int | None) -> tuple[Paths, Labels, list[str]]:
    """A last row with no action, or a `next_state`, says where a path led."""
    rows = pd.concat(read_chunks(table))
    labels = table.distinct(rows, "episode")
    path = labels.find(as_text(rows["episode"]))
    unused = Unused(table).add(rows, table.others)
    order: Ints = np.arange(len(rows))
    if is_ordered(table):
        line = rows.index.to_numpy()
        order = in_order(table, line, unused.times(line)["order"], path, path >= 0)
    rows, path = rows.iloc[order[np.argsort(path[order], kind="stable")]], np.sort(path).astype(np.int64)
    lines, first, task = rows.index, np.searchsorted(path, path), task_numbers(mdp, table, rows)
    for name in (name for name in ("task", "subject") if name in rows):
        owner = task if name == "task" and mdp.tasks else as_text(rows[name]).to_numpy(object)
        if (i := first_of(owner != owner[first])) is not None:
            cause = f"path {labels[path[i]]!r} began for another {name}, at {table.at(lines[first[i]])}."
            raise table.error(lines[i], f"{cause} Give each path a label of its own.")
    state, action, pair = steps_of(mdp, table, rows, task)
    if (i := first_of((pair < 0) & (action >= 0))) is not None:
        cause = f"action {mdp.actions[action[i]]!r} is not available in state {mdp.name(state[i])}."
        raise table.error(lines[i], cause)
    paths = Paths(path, state, pair)
    if "next_state" not in rows and (repeated := repeated_rows(paths, labels, mdp)).any():
        rows, task, paths = rows[~repeated], task[~repeated], Paths(*(x[~repeated] for x in paths))
        lines, (path, state, pair) = rows.index, paths
    line = lines.to_numpy()
    chance = partial(log_chance, Decoded(line, state, pair, path, *[line] * 5), mdp)
    check_order(table, unused.times(line), line, np.arange(len(line)), ~paths.last[:-1], chance, strict=True)
    table.refuse(lines, (pair < 0) & ~paths.last, "the action is empty, but the path goes on.")
    if horizon:
        late = (pair >= 0) & (paths.step >= horizon)
        table.refuse(lines, late, f"the path is longer than horizon={horizon}.")
    if "next_state" in rows:
        paths, line = _with_arrivals(table, rows, paths, mdp, task)
    steps = Decoded(line, paths.state, paths.pair, paths.path, *[line] * 5)
    advice = "The logs show no such step. Give --transitions." if mdp.dynamics.uncertainty else ""
    check_steps(table, steps, np.arange(len(line)), mdp, advice=advice)
    idle = [name for name in ("subject", "task") if name in rows and not (name == "task" and mdp.tasks)]
    return paths, labels, table.notes([*idle, *table.others])


def _with_arrivals(
    table: Table, rows: pd.DataFrame, paths: Paths, mdp: MDP, task: Ints
) -> tuple[Paths, Ints]:
    """A last `next_state` becomes a row of its own. Also gives each row's line."""
    onto = states_of(mdp, table, as_text(rows["next_state"]).mask(paths.pair < 0, ""), task)
    if (i := first_of((onto >= 0) & ~paths.last & (onto != np.roll(paths.state, -1)))) is not None:
        cause = (
            f"this leads to {mdp.name(onto[i])}, but the path goes on from {mdp.name(paths.state[i + 1])}."
        )
        raise table.error(rows.index[i], cause)
    ends = np.flatnonzero(paths.last & (onto >= 0))
    added = paths.path[ends], onto[ends], -1, rows.index[ends]
    columns: Any = zip((*paths, rows.index), added, strict=True)
    path, state, pair, line = (np.insert(np.asarray(column), ends + 1, more) for column, more in columns)
    return Paths(path, state, pair), line


def find_paths(table: Table, text: pd.Series, labels: Labels, what: str = "path") -> Ints:
    if (i := first_of((found := labels.find(text)) < 0)) is not None:
        label = text.iloc[i][:200]
        asked = "Give the paths that `irlx ask` wrote with that question too."  # the nearest would be another
        advice = asked if re.fullmatch(MADE_UP, label) else f"The nearest is {labels.nearest(label)!r}."
        raise table.error(text.index[i], f"there is no {what} {label!r}. {advice}")
    return found


def repeated_rows(paths: Paths, labels: Labels, mdp: MDP) -> Bools:
    """The rows that list a whole path again under its label, as when the files of two batches are joined."""
    dynamics, text = mdp.dynamics, pd.Series(labels.names)
    final = (dynamics.continuing @ (1.0 - dynamics.terminal))[paths.pair] == 0
    final |= text.str.fullmatch(MADE_UP).to_numpy(bool)[paths.path]  # one that shows no arrival has one step
    ends = np.where(np.bincount(paths.path, paths.pair < 0)[paths.path], paths.pair < 0, final)
    length, step = np.full(paths.size, len(ends) + 1), paths.step
    np.minimum.at(length, paths.path[ends], step[ends] + 1)
    first = np.arange(len(step)) - step + step % length[paths.path]
    differs = (paths.state != paths.state[first]) | (paths.pair != paths.pair[first])
    copies = (np.bincount(paths.path, differs) == 0) & (np.bincount(paths.path) % length == 0)
    return copies[paths.path] & (step >= length[paths.path])


def merged(tables: Sequence[tuple[str, Paths, Labels]]) -> tuple[Paths, Labels]:
    """The paths of several tables, each given with its name. A label that they share must name one path."""
    found: dict[str, tuple[str, bytes, int]] = {}
    every = Paths.none()
    for name, paths, labels in tables:
        for i, (label, key) in enumerate(zip(labels.names, paths.keys(), strict=True), every.size):
            if (first := found.setdefault(label, (name, key, i)))[1] != key:
                raise InputError(
                    f"{label!r} is one path in {first[0]} and another in {name}, so its answers cannot be told "
                    "apart. Rename it in one of them, and in the answers that go with that one."
                )
        every = every.then(paths)
    labels = Labels.sorted(pd.Series(list(found)))
    return every.take(np.array([found[label][2] for label in labels.names], np.int64)), labels
