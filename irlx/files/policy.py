"""A policy to score: state, action, and perhaps probability and whatever else tells the MDP's states apart."""

import numpy as np
import pandas as pd
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.data.labels import as_text
from irlx.data.mdp import MDP, PREVIOUS, folded
from irlx.errors import InputError
from irlx.files.cells import numbers
from irlx.files.chunks import read_chunks
from irlx.files.lookup import label_text, look_up
from irlx.files.naming import Naming
from irlx.files.table import Source, Table, first_of
from irlx.files.transitions import renormalised, wrong_sums
from irlx.mdp.endings import NEVER, steps_to_end
from irlx.mdp.visits import reachable


def _codes(mdp: MDP, table: Table, rows: pd.DataFrame, name: str) -> Ints:
    """As those of that column of the context."""
    if (labels := mdp.context[name].labels) is None:
        found = numbers(table, rows, [name], grouped=False)[:, 0]
        table.refuse(rows.index, found % 1 != 0, f"the {name} must be a whole number.")
        return found.astype(np.int64)
    if name == "total":
        return labels.find(table.labels(rows, name))
    return look_up(mdp, table, label_text(mdp, rows[name]) if name in PREVIOUS else table.labels(rows, name))


def _chances(table: Table, rows: pd.DataFrame, rule: Ints, action: Ints) -> tuple[Floats, list[str]]:
    """Those of each `rule`, which is a state with any context, sum to 1."""
    given, lines, states = "probability" in rows, rows.index, as_text(rows["state"])
    if (i := first_of(pd.MultiIndex.from_arrays([rule, action * given]).duplicated())) is not None:
        advice = (
            "" if given else " To mix actions, add a `probability` column, or pass --column probability=NAME."
        )
        advice = " It has a policy for each `type`, so keep the rows of one." if "type" in rows else advice
        raise table.error(
            lines[i], f"state {states.iloc[i]!r} is listed again{' with that action' * given}.{advice}"
        )
    p = numbers(table, rows, ["probability"], grouped=False)[:, 0] if given else np.ones(len(rows))
    if (i := first_of(p < 0)) is not None:
        raise table.error(lines[i], f"the probability {p[i]:g} is below 0.")
    total, wrong = wrong_sums(rule, p)
    if (i := first_of(wrong[rule] | (total[rule] == 0))) is not None:
        raise table.error(
            lines[i], f"the probabilities of state {states.iloc[i]!r} sum to {total[rule[i]]:.6g}, not 1."
        )
    return p / total[rule], renormalised(total)


def read_policy(
    source: Source, name: str, mdp: MDP, start: Floats, must_end: bool, naming: Naming
) -> tuple[Floats, list[str]]:
    """The policy (n,), and notes. It may leave out states that it never enters from `start` (S,), or with one action.

    Without a column of the context, such as `step`, it is the same for all of that column's values.
    """
    dynamics, table = (
        mdp.dynamics,
        Table(source, "policy", ["state", "action"], ["probability", *mdp.context], naming),
    )
    table.name = name if isinstance(source, pd.DataFrame) else table.name
    rows = pd.concat(read_chunks(table))
    label = look_up(mdp, table, table.labels(rows, "state"))
    action = look_up(mdp, table, label_text(mdp, rows["action"]))
    acts = np.isin(label, mdp.place[~dynamics.terminal])
    table.refuse(rows.index, acts & (action < 0), "the action is empty.")
    if not (kept := action >= 0).any():
        raise InputError(f"{table.name} gives no action.")
    rows, label, action = rows[kept], label[kept], action[kept]
    context = [key for key in mdp.context if key in rows]
    rule, rules = pd.MultiIndex.from_arrays(
        [label, *(_codes(mdp, table, rows, x) for x in context)]
    ).factorize()
    p, notes = _chances(table, rows, rule, action)

    own = rules.get_indexer(pd.MultiIndex.from_arrays([mdp.place, *(mdp.context[x].codes for x in context)]))
    row = pd.MultiIndex.from_arrays([rule, action]).get_indexer(
        pd.MultiIndex.from_arrays([own[dynamics.state], dynamics.action])
    )
    forced = (np.diff(dynamics.first_pair) == 1) & (own < 0) | dynamics.terminal
    policy = np.where(row >= 0, p[row], 0) + forced[dynamics.state]
    entered = reachable(sparse.csr_array(dynamics.policy_matrix(policy) @ dynamics.continuing > 0), start)

    def called(state: int) -> str:
        return repr(folded(mdp.state_table(np.array([state])))["state"].iloc[0])

    if (s := first_of(entered & (dynamics.sum_by_state(policy) < 1 - 1e-9))) is not None:
        if own[s] < 0:
            raise InputError(f"{table.name} gives no action for state {called(s)}, which it can reach.")
        i = np.argmax((rule == own[s]) & (p > 0) & ~np.isin(action, dynamics.action[dynamics.state == s]))
        raise table.error(rows.index[i], f"state {called(s)} has no action {mdp.actions[action[i]]!r}.")
    policy = dynamics.normalise(policy)
    if must_end and (s := first_of(entered & (steps_to_end(dynamics, policy) == NEVER))) is not None:
        raise InputError(
            f"{table.name} never ends an episode once it is in state {called(s)}, so at gamma 1 it has no value."
        )
    if unused := int(np.sum(~np.isin(rule, own[~dynamics.terminal]))):
        notes.append(f"{unused:,} rows of {table.name} are for states in which this world offers no choice.")
    return policy, table.notes(table.others) + notes
