"""Features of states, pairs or transitions, and the rows of them that an MDP needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.data.labels import Labels, key
from irlx.data.mdp import MDP, PREVIOUS
from irlx.errors import InputError, suggestion


class Features(NamedTuple):
    names: list[str]
    keys: tuple[str, ...]  # perhaps task and one of PREVIOUS; state; and perhaps action and next_state
    given: Floats  # (m, k) for the rows of `needed_rows`
    values: Floats  # (S, k) by state, or (n, k) by pair with zeros for terminal states
    notes: tuple[str, ...] = ()

    @property
    def by_pair(self) -> bool:
        return by_pair(self.keys)


def by_pair(keys: Sequence[str]) -> bool:
    return keys[-1] != "state"


def labelled_rows(mdp: MDP, keys: Sequence[str]) -> pd.DataFrame:
    needed = needed_rows(mdp, keys)[0]
    return pd.DataFrame({name: labels_of(mdp, name).take(needed.get_level_values(name)) for name in keys})


def labels_of(mdp: MDP, column: str) -> Labels:
    own = {"action": mdp.actions, "previous_action": mdp.actions, "task": mdp.tasks}
    return own.get(column) or mdp.states


def describe_row(needed: pd.MultiIndex, row: int, mdp: MDP) -> str:
    parts = zip(needed.names, needed[row], strict=True)
    return " and ".join(
        f"{column} {labels_of(mdp, column)[number]!r}" if number >= 0 else f"an empty {column}"
        for column, number in parts
    )


def rows_for(mdp: MDP, keys: Sequence[str], state: Ints, pair: Ints, onto: Ints) -> pd.MultiIndex:
    """The `keys` of those steps."""
    parts = {"task": mdp.task[state], "state": mdp.place[state], "next_state": mdp.place[onto]}
    parts |= {name: mdp.context[name].codes[state] for name in PREVIOUS if name in keys}
    columns = [mdp.dynamics.action[pair] if name == "action" else parts[name] for name in keys]
    return pd.MultiIndex.from_arrays(columns, names=keys)


def needed_rows(mdp: MDP, keys: Sequence[str]) -> tuple[pd.MultiIndex, sparse.csr_array]:
    """The m combinations of `keys` that need a row, and the (S, m) or (n, m) weights that average them."""
    dynamics = mdp.dynamics
    state: Ints
    if not by_pair(keys):
        row = state = np.arange(dynamics.n_states)
        onto, p = row, np.ones(len(row))
    elif "next_state" in keys:
        steps = (dynamics.continuing + dynamics.ending).tocoo()
        row, state, onto, p = steps.row, dynamics.state[steps.row], steps.col, steps.data
    else:
        row = np.flatnonzero(dynamics.real)
        state, onto, p = dynamics.state[row], np.zeros_like(row), np.ones(len(row))
    every = rows_for(mdp, keys, state, row, onto)
    needed = every.unique().sort_values() if mdp.context else every.unique()
    shape = dynamics.n_pairs if by_pair(keys) else dynamics.n_states, len(needed)
    return needed, sparse.csr_array((p, (row, needed.get_indexer(every))), shape)


def carried_rows(keys: Sequence[str], old: MDP, new: MDP, lacking: str) -> Ints:
    """Each row that `new` needs, by `keys`, among those of `old`.

    `lacking` is the error for a row that only `new` needs, with {} for its name.
    """
    needed = needed_rows(new, keys)[0]
    columns = [
        labels_of(new, name).among(labels_of(old, name))[needed.get_level_values(name)] for name in keys
    ]
    place = needed_rows(old, keys)[0].get_indexer(pd.MultiIndex.from_arrays(columns))
    if len(missing := np.flatnonzero(place < 0)):
        more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise InputError(lacking.format(describe_row(needed, missing[0], new) + more))
    return place


def carry_over(keys: Sequence[str], old: MDP, new: MDP, lacking: str) -> sparse.csr_array:
    """(S or n, m) takes the m rows that `old` needs to the states or pairs of `new`."""
    rows = sparse.eye_array(len(needed_rows(old, keys)[0]), format="csr")[
        carried_rows(keys, old, new, lacking)
    ]
    return sparse.csr_array(needed_rows(new, keys)[1] @ rows)


def position(name: str, names: Sequence[str]) -> int:
    """Of a feature, in any letter case if that is unambiguous; or -1."""
    found = [j for j, own in enumerate(names) if own == name]
    found = found or [j for j, own in enumerate(names) if key(own) == key(name)]
    return found[0] if len(found) == 1 else -1


def in_order(features: Features, names: Sequence[str]) -> Features:
    """With the fit's columns, which it must have, and no other."""
    order = [position(name, features.names) for name in names]
    extra = [name for j, name in enumerate(features.names) if j not in order]
    for name, place in zip(names, order, strict=True):
        if place < 0 or order.count(place) > 1:
            hint = f" {suggestion(name, extra)}" if extra else ""
            raise InputError(
                f"The new features lack the column {name!r}, which the fit has a weight for.{hint}"
            )
    if extra:
        raise InputError(
            f"The fit has no weight for the new feature {extra[0]!r}. Fit again with it, or pass --ignore."
        )
    return features._replace(
        names=list(names), given=features.given[:, order], values=features.values[:, order]
    )
