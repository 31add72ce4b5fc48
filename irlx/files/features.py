"""The features table: state, perhaps task, action, next_state and what came before, and then one column a feature."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from irlx.arrays import Floats, Ints
from irlx.data.features import Features, describe_row, labelled_rows, needed_rows
from irlx.data.labels import as_text, key
from irlx.data.mdp import END, MDP, PREVIOUS
from irlx.data.memory import no_use
from irlx.errors import InputError
from irlx.files.cells import numbers, yes_or_no
from irlx.files.chunks import Opened
from irlx.files.lookup import label_text, look_up, task_numbers
from irlx.files.missing import check_codes
from irlx.files.named import with_text
from irlx.files.naming import OURS, Naming
from irlx.files.table import Source, Table, first_of

MAX_FEATURES = 1000
MAX_VALUES = 100_000_000
LARGEST = 1e100
NOT_FEATURES = ("available", "chosen", "episode", "subject")
ROW_NUMBERS = r"index|level_\d+|Unnamed: [\d.]+|\.\.\.1|row[ _.]?(id|names?|number|nr)"


def check_feature_count(count: int, mdp: MDP, name: str, least: int = 1) -> None:
    limit = min(MAX_FEATURES, MAX_VALUES // mdp.dynamics.n_pairs)
    if not least <= count <= limit:
        raise InputError(f"{name} has {count:,} feature columns, and this MDP can take from 1 to {limit:,}.")


def open_features(source: Source | Opened, naming: Naming | None = None, is_demos: bool = False) -> Opened:
    """`is_demos` if the table also serves so."""
    if isinstance(source, Opened):
        return source
    spare = (*NOT_FEATURES, "count", "destination", "order") if is_demos else NOT_FEATURES
    optional = "task", "action", "next_state", *PREVIOUS, *spare
    opened = Opened(table := Table(source, "features", ["state"], optional, naming))
    table.naming.features = set(map(key, table.others))
    if len(table.others) > MAX_FEATURES:
        raise InputError(
            f"{table.name} has {len(table.others):,} feature columns, and the limit is {MAX_FEATURES:,}."
        )
    return opened


def read_features(source: Source | Opened, mdp: MDP, naming: Naming | None = None) -> Features:
    """One row for each state, available pair or possible transition. With a `task` column, `mdp` has tasks."""
    table = (opened := open_features(source, naming)).table
    least = 0 if table.naming.named.only else 1
    check_feature_count(len(table.others) * least, mdp, table.name, least)
    rows = opened.rows
    keys = [name for name in ("task", *PREVIOUS, "state") if name in rows]
    if "action" in rows and (label_text(mdp, rows["action"]) != "").any():
        keys.append("action")
    if "next_state" in rows and (as_text(rows["next_state"]) != "").any():
        keys.append("next_state")
    names = feature_names(table, rows, keys)
    check_feature_count(len(names), mdp, table.name, least)
    notes = table.notes([name for name in rows if name not in (*keys, *names)])
    notes += [
        f"The column {name!r} of {table.name} is fitted as a feature."
        for name in names
        if least and key(name) in OURS
    ]
    needed, mixture = needed_rows(mdp, keys)
    place = _places(table, rows, mdp, needed)
    if "available" in rows:
        offered = yes_or_no(rows["available"])
        cause = "the column `available` belongs in the transitions. If it is a feature, rename it."
        table.refuse(rows.index, (place >= 0) & (True if offered is None else ~offered), cause)
    if left := np.sum(place < 0):
        what = "impossible transitions" if {"next_state", *PREVIOUS} & {*keys} else "unavailable actions"
        notes.append(f"Left out {left:,} rows of {table.name} for terminal states or {what}.")
    rows, place = rows[place >= 0], place[place >= 0]
    _check_one_row_each(table, rows.index, place, needed, mdp)
    names, given = with_text(table, rows, names, partial(feature_values, table, rows))
    given = given[np.argsort(place)]
    return Features(names, tuple(keys), given, mixture @ given, tuple(notes))


def features_table(features: Features, mdp: MDP) -> pd.DataFrame:
    """The table that reads back as `features`."""
    values = pd.DataFrame(features.given, columns=features.names)
    return pd.concat([labelled_rows(mdp, features.keys), values], axis=1)


def feature_names(table: Table, rows: pd.DataFrame, keys: Sequence[str] = ()) -> list[str]:
    """The table's other columns, but for row numbers and what a copy of the transitions brings along."""
    copied = ("probability", "terminated") if "next_state" in keys else ()
    if (named := table.naming.named).only and table.role != "subjects":
        table.naming.unread |= set(table.others)
        return list(filter(named.holds, table.others))
    return [name for name in table.others if key(name) not in copied and not _numbers_rows(rows, name)]


def _numbers_rows(rows: pd.DataFrame, name: str) -> bool:
    if not (re.fullmatch(ROW_NUMBERS, name) and (text := as_text(rows[name])).str.isdecimal().all()):
        return False
    number = text.astype(float).to_numpy()  # stacked files each count their own rows
    restarts = np.all((np.diff(number) == 1) | (number[1:] == number[0]))
    return bool(text.is_unique or name == rows.columns[0] or restarts)


def feature_values(
    table: Table, rows: pd.DataFrame, names: list[str], advice: str = "", short: bool = False
) -> Floats:
    """(rows, names) numbers that can be fitted. `advice` is as for `numbers`, and `short` as for `check_codes`."""
    values = numbers(table, rows, names, advice=advice)
    if (i := first_of((huge := (values > LARGEST) | (values < -LARGEST)).any(axis=1))) is not None:
        raise table.error(rows.index[i], f"{names[huge[i].argmax()]} is beyond {LARGEST:g}.")
    check_codes(table, rows.index, names, values, short)
    return values


def _places(table: Table, rows: pd.DataFrame, mdp: MDP, needed: pd.MultiIndex) -> Ints:
    """Each row's position in `needed`, or -1. The cells of a terminal state's row, after the state, are not read."""
    keys = list(needed.names)
    first = (label_text(mdp, rows[name]) if name in PREVIOUS else table.labels(rows, name) for name in keys)
    found = [look_up(mdp, table, text) for text in islice(first, keys.index("state") + 1)]
    for name in keys[len(found) :]:
        known = needed.droplevel(keys[len(found) :]).unique()
        acting = known.get_indexer(pd.MultiIndex.from_arrays(found) if len(found) > 1 else found[0]) >= 0
        found.append(column := np.full(len(rows), -1))
        column[acting] = look_up(mdp, table, table.labels(rows[acting], name))
    return needed.get_indexer(pd.MultiIndex.from_arrays(found))


def _check_one_row_each(table: Table, lines: pd.Index, place: Ints, needed: pd.MultiIndex, mdp: MDP) -> None:
    name = partial(describe_row, needed, mdp=mdp)
    if (i := first_of(pd.Index(place).duplicated())) is not None:
        advice = " Features that depend on the action need a column named 'action'."
        advice = "" if "action" in needed.names else advice
        for column in (column for column in map(key, table.others) if column in ("destination", "step")):
            advice = f" Features cannot depend on the {column}."
        earlier = table.at(lines[np.argmax(place == place[i])])
        raise table.error(lines[i], f"{name(place[i])} came before, at {earlier}.{advice}")
    if len(missing := np.flatnonzero(np.bincount(place, minlength=len(needed)) == 0)):
        more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        end = f" {END} is where `terminated` steps lead: give it a row." if END in name(missing[0]) else ""
        if mdp.remembered and mdp.dynamics.uncertainty:
            end += f" Estimated transitions allow steps that were never seen, so list every previous {mdp.memory}."
        raise InputError(f"{table.name} has no row for {name(missing[0])}{more}. Zeros are not assumed.{end}")


def listed_openings(given: MDP, kind: str, features: Opened | None) -> Ints:
    """The states that have features with nothing remembered. It refuses features that lack the column."""
    rows, column = features.rows if features else pd.DataFrame(), f"previous_{kind}"
    if features and (wrong := [name for name in PREVIOUS if name in rows and name != column]):
        needed = wrong[0].removeprefix("previous_")
        raise InputError(f"{features.table.name} has a column `{wrong[0]}`, which needs memory={needed}.")
    if features is None or kind == "none":
        return np.empty(0, int)
    if column not in rows:
        raise InputError(no_use(kind))
    first = rows[(label_text(given, rows[column]) == "").to_numpy(bool)]
    label = given.states.find(as_text(first["state"]))
    listed = np.isin(given.place, label) & ~given.dynamics.terminal
    if "task" in first:
        listed &= np.isin(
            np.arange(len(listed)), given.in_task(label, task_numbers(given, features.table, first))
        )
    return np.flatnonzero(listed)
