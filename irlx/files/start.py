"""The start table: state, probability, and perhaps task and destination."""

import pandas as pd

from irlx.arrays import Floats
from irlx.data.mdp import MDP
from irlx.data.unroll import Spots
from irlx.errors import InputError
from irlx.files.cells import numbers
from irlx.files.chunks import read_chunks
from irlx.files.lookup import states_of, task_numbers
from irlx.files.naming import Naming
from irlx.files.table import Source, Table, first_of
from irlx.files.transitions import renormalised, wrong_sums


def read_start(source: Source, mdp: MDP, naming: Naming, trips: bool) -> tuple[Spots, Floats, list[str]]:
    """The rows of the table `state, probability` that have any, and notes. `trips` have a `destination`."""
    required = ["state", "probability", *(["destination"] if trips else [])]
    table = Table(source, "start", required, ["task"] if mdp.tasks else [], naming)
    rows = pd.concat(read_chunks(table))
    task = task_numbers(mdp, table, rows)
    state = states_of(mdp, table, table.labels(rows, "state"), task)
    bound = states_of(mdp, table, table.labels(rows, "destination"), task) if trips else None
    p = numbers(table, rows, ["probability"], grouped=False)[:, 0]
    if (i := first_of(p < 0)) is not None:
        raise table.error(rows.index[i], f"the probability {p[i]:g} is below 0.")
    if (i := first_of(mdp.dynamics.terminal[state] & (p > 0))) is not None:
        raise table.error(
            rows.index[i], f"state {mdp.name(state[i])} is terminal, so no episode starts there."
        )
    total, wrong = wrong_sums(0 * state, p)
    if wrong[0]:
        raise InputError(f"{table.name}: the probabilities sum to {total[0]:.6g}, not 1.")
    spots = Spots(state[p > 0], None if bound is None else bound[p > 0])
    return spots, p[p > 0] / total[0], table.notes(table.others) + renormalised(total)
