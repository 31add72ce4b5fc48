"""The labels in a table's columns, as the numbers that an MDP gives them."""

import numpy as np
import pandas as pd

from irlx.arrays import Ints
from irlx.data.features import labels_of
from irlx.data.labels import MISSING, Labels, as_text
from irlx.data.mdp import MDP
from irlx.errors import InputError
from irlx.files.chunks import Opened
from irlx.files.naming import quoted
from irlx.files.table import Table, first_of


def task_numbers(mdp: MDP, table: Table, rows: pd.DataFrame) -> Ints:
    """Of each row; 0 if there are no tasks."""
    if mdp.tasks and "task" in rows:
        return look_up(mdp, table, table.labels(rows, "task")).astype(np.int64)
    if mdp.tasks and len(mdp.tasks) > 1:
        raise InputError(
            f"{table.name} has no `task` column, but there are {len(mdp.tasks):,} tasks. Say which each row "
            "is from, or name your column with --column task=NAME."
        )
    return np.zeros(len(rows), np.int64)


def states_of(mdp: MDP, table: Table, text: pd.Series, task: Ints) -> Ints:
    """Of `given`: `look_up` for a column of states, each of which its `task` must have."""
    state = mdp.in_task(label := look_up(mdp, table, text), task)
    if (i := first_of((state < 0) & (label >= 0))) is not None:
        assert mdp.tasks
        raise table.error(text.index[i], f"task {mdp.tasks[task[i]]!r} has no state {text.iloc[i]!r}.")
    return state


def label_text(mdp: MDP, column: pd.Series) -> pd.Series:
    """A column that may have gaps as text, empty for a mark such as `NA` that is none of the MDP's labels."""
    text = as_text(column)
    distinct = pd.Series(text.unique())
    marks = distinct[distinct.str.fullmatch(MISSING, case=False)]
    return (
        text.mask(text.isin(marks[labels_of(mdp, column.name).find(marks) < 0]), "") if len(marks) else text
    )


def look_up(mdp: MDP, table: Table, text: pd.Series) -> Ints:
    """The numbers of a column of labels, -1 where empty, refusing labels that the MDP lacks."""
    own, other = labels_of(mdp, text.name), mdp.states if str(text.name).endswith("action") else mdp.actions
    found = own.find(text)
    if (i := first_of((found < 0) & (text != ""))) is not None:
        label = text.iloc[i]
        what = "state" if text.name == "destination" else str(text.name).removeprefix("previous_")
        hint = " Are the state and action columns swapped?" if label in other.names else ""
        cause = f"{mdp.source} have no {what} {label[:200]!r}."
        cause = f"task {label[:200]!r} has no transitions." if text.name == "task" else cause
        if text.name == "action" and table.role in ("demos", "holdout") and not hint:
            hint = f" If it marks a missed decision, pass --missing {quoted(label[:200])}."
        raise table.error(text.index[i], f"{cause} The nearest is {own.nearest(label)!r}.{hint}")
    return found


def steps_of(mdp: MDP, table: Table, rows: pd.DataFrame, task: Ints) -> tuple[Ints, Ints, Ints]:
    """Each row's state, its action or -1, and its pair, which is -1 also for an unavailable action."""
    state = states_of(mdp, table, table.labels(rows, "state"), task)
    action = look_up(mdp, table, label_text(mdp, rows["action"]))
    return state, action, np.where(action < 0, -1, mdp.pairs(state, action))


def tasks_of(opened: Opened | None) -> Labels | None:
    if opened is None or "task" not in opened.table.written:
        return None
    return opened.table.distinct(opened.rows, "task")
