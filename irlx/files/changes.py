"""The tables of `predict`, matched to a fit by their labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from irlx.arrays import Floats
from irlx.errors import InputError, suggestion
from irlx.files.cells import numbers
from irlx.files.chunks import read_chunks
from irlx.files.features import Features, describe_row, labels_of, needed_rows
from irlx.files.mdp import MDP
from irlx.files.naming import Naming, key
from irlx.files.table import Source, Table
from irlx.files.transitions import renormalised, wrong_sums
from irlx.files.unroll import Spots


def carry_over(keys: Sequence[str], old: MDP, new: MDP, lacking: str) -> sparse.csr_array:
    """(S or n, m) takes the m rows that `old` needs, by `keys`, to the states or pairs of `new`.

    `lacking` is the error for a row that only `new` needs, with {} for its name.
    """
    needed, mixture = needed_rows(new, keys)
    columns = [
        labels_of(new, name).among(labels_of(old, name))[needed.get_level_values(name)] for name in keys
    ]
    known = needed_rows(old, keys)[0]
    place = known.get_indexer(pd.MultiIndex.from_arrays(columns))
    if len(missing := np.flatnonzero(place < 0)):
        more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise InputError(lacking.format(describe_row(needed, missing[0], new) + more))
    return sparse.csr_array(mixture @ sparse.eye_array(len(known), format="csr")[place])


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


def read_start(source: Source, mdp: MDP, naming: Naming, trips: bool) -> tuple[Spots, Floats, list[str]]:
    """The rows of the table `state, probability` that have any, and notes. `trips` have a `destination`."""
    required = ["state", "probability", *(["destination"] if trips else [])]
    table = Table(source, "start", required, ["task"] if mdp.tasks else [], naming)
    rows = pd.concat(read_chunks(table))
    task = mdp.task_numbers(table, rows)
    state = mdp.states_of(table, table.labels(rows, "state"), task)
    bound = mdp.states_of(table, table.labels(rows, "destination"), task) if trips else None
    p = numbers(table, rows, ["probability"], grouped=False)[:, 0]
    table.refuse(rows.index, p < 0, lambda i: f"the probability {p[i]:g} is below 0.")
    table.refuse(
        rows.index,
        mdp.dynamics.terminal[state] & (p > 0),
        lambda i: f"state {mdp.name(state[i])} is terminal, so no episode starts there.",
    )
    total, wrong = wrong_sums(0 * state, p)
    if wrong[0]:
        raise InputError(f"{table.name}: the probabilities sum to {total[0]:.6g}, not 1.")
    spots = Spots(state[p > 0], None if bound is None else bound[p > 0])
    return spots, p[p > 0] / total[0], table.notes(table.others) + renormalised(total)
