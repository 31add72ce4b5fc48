"""The features table: state, perhaps action, and then one column a feature."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.arrays import Floats
from irlx.errors import InputError
from irlx.files.cells import numbers
from irlx.files.labels import as_text
from irlx.files.mdp import MDP
from irlx.files.table import Source, Table
from irlx.mdp.dynamics import EXIT

MAX_FEATURES = 1000
MAX_VALUES = 100_000_000
LARGEST = 1e100


class Features(NamedTuple):
    names: list[str]
    values: Floats  # (S, k) by state, or (n, k) by pair with zeros for terminal states
    by_pair: bool
    notes: tuple[str, ...] = ()


def check_feature_count(count: int, mdp: MDP, name: str) -> None:
    limit = min(MAX_FEATURES, MAX_VALUES // mdp.dynamics.n_pairs)
    if not 1 <= count <= limit:
        raise InputError(f"{name} has {count:,} feature columns, and this MDP can take from 1 to {limit:,}.")


def read_features(source: Source, mdp: MDP) -> Features:
    """One row for each state or, with an `action` column, for each available pair."""
    table = Table(source, "features", ["state"], ["action"])
    chunks = []
    for chunk in table.chunks():
        check_feature_count(len(table.others), mdp, table.name)
        chunks.append(chunk)
    rows, dynamics = pd.concat(chunks), mdp.dynamics
    place = state = mdp.look_up(table, table.labels(rows, "state"))
    by_pair = "action" in rows and bool((as_text(rows["action"]) != "").any())
    needed = np.ones(dynamics.n_states, bool)
    notes = []
    if by_pair:
        acting = ~dynamics.terminal[state]
        place = np.full(len(rows), -1)
        place[acting] = mdp.pairs(state[acting], mdp.look_up(table, table.labels(rows[acting], "action")))
        needed = dynamics.action != EXIT
        if spare := np.sum(place < 0):
            notes.append(
                f"Left out {spare:,} rows of {table.name} for terminal states or unavailable actions."
            )
        rows, place = rows[place >= 0], place[place >= 0]

    def name(number: int) -> str:
        if by_pair:
            return "state {!r} and action {!r}".format(*mdp.pair_table(np.array([number])).iloc[0])
        return f"state {mdp.states[number]!r}"

    table.refuse(
        rows.index,
        pd.Index(place).duplicated(),
        lambda i: (
            f"{name(place[i])} came before, at {table.unit} {rows.index[np.argmax(place == place[i])]}."
            + " Features that depend on the action need a column named 'action'." * (not by_pair)
        ),
    )
    needed[place] = False
    if needed.any():
        more = f" and {needed.sum() - 1:,} more" if needed.sum() > 1 else ""
        raise InputError(
            f"{table.name} has no row for {name(int(needed.argmax()))}{more}. Zeros are not assumed."
        )
    given = numbers(table, rows, table.others)
    table.refuse(
        rows.index, (np.abs(given) > LARGEST).any(axis=1), lambda _: f"a value is beyond {LARGEST:g}."
    )
    values = np.zeros((len(needed), len(table.others)))
    values[place] = given
    return Features(table.others, values, by_pair, tuple(notes))
