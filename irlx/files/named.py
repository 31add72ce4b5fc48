"""The columns that a written model names. They may hold text, and in the demonstrations they are conditions."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from irlx.arrays import Floats
from irlx.data.labels import Labels, key
from irlx.errors import InputError
from irlx.files.categories import dummies, levels_of
from irlx.files.cells import yes_or_no
from irlx.files.chunks import Opened
from irlx.files.table import Table


def _levels(table: Table, rows: pd.DataFrame, name: str) -> Labels | None:
    """None for a column of numbers, or of yes and no that no formula compares with text."""
    named, declared = table.naming.named, table.naming.coding.is_category(name)
    if key(name) not in named.text or (rows[name].dtype.kind == "f" and not declared):
        return None
    if not declared and key(name) not in named.compared and yes_or_no(rows[name]) is not None:
        return None
    return levels_of(table, rows, name)


def with_text(
    table: Table, rows: pd.DataFrame, names: list[str], read: Callable[[list[str]], Floats]
) -> tuple[list[str], Floats]:
    """The features that `read` takes for numbers, and then a column of 0 and 1 for each level of any text."""
    levels = {name: found for name in names if (found := _levels(table, rows, name))}
    numeric = [name for name in names if name not in levels]
    values = read(numeric) if numeric else np.empty((len(rows), 0))
    if not levels:
        return numeric, values
    names = [*numeric, *(f"{name}={x}" for name, found in levels.items() for x in found.names)]
    return names, np.hstack([values, *(dummies(table, rows, name, found) for name, found in levels.items())])


def conditions_as_tasks(shown: Sequence[Opened], has_tasks: bool) -> Labels | None:
    """A column of the demonstrations that the model names makes a copy of the MDP for each level, as `task` does."""
    table, naming = shown[0].table, shown[0].table.naming
    found = [name for name in table.others if key(name) in naming.named.all - naming.features]
    if not (found or ("task" in naming.named.all and "task" in table.written)):
        return None
    if len(found) + (has_tasks or "task" in table.written) > 1:
        raise InputError(
            f"The model names the column {found[-1]!r} of {table.name}. Only one column there can be a condition, and "
            "not beside `task`. Give each combination a `task`, and put those columns in the features, by task."
        )
    for opened in shown if found else ():
        own = opened.table
        if not (same := [name for name in own.others if key(name) == key(found[0])]):
            raise InputError(f"{own.name} has no column {found[0]!r}, which the model names.")
        own.labels(opened.rows, same[0])
        opened.rows = opened.rows.rename(columns={same[0]: "task"})
        own.others.remove(same[0])
        own.written["task"], naming.condition = own.written.pop(same[0]), found[0]
    if lacking := [opened.table.name for opened in shown if "task" not in opened.rows]:
        raise InputError(f"{lacking[0]} has no column 'task', which the model names.")
    return Labels.sorted(*(pd.Series(one.table.distinct(one.rows, "task").names) for one in shown))
