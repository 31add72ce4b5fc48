"""The demonstrations table: state, action and perhaps episode. All that inference needs of it is counts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.arrays import Floats, Ints
from irlx.errors import InputError
from irlx.files.labels import as_text
from irlx.files.mdp import MDP
from irlx.files.table import Source, Table

STEPS_AT_ONCE = 1_000_000
IF_INDEPENDENT = "If the rows are independent decisions, pass --independent."


class _Rows(NamedTuple):
    line: Ints
    state: Ints
    pair: Ints  # -1 for a state with no action
    episode: Ints  # a hash of the label: ten million labels would not fit in memory


def read_demos(
    source: Source,
    mdp: MDP,
    independent: bool = False,
    role: str = "demos",
    report: Callable[[str], None] | None = None,
) -> Floats:
    """How often each pair (n,) was chosen. Unless rows are `independent`, each step must be possible."""
    table = Table(source, role, ["state", "action"], ["episode"])
    chunks, has_episodes = [], False
    for chunk in table.chunks():
        has_episodes = "episode" in chunk and not independent
        chunks.append(_decode(table, chunk, mdp, has_episodes))
        if report:
            report(f"reading {table.name}, {table.unit} {chunk.index[-1]:,}")
    rows = _Rows(*map(np.concatenate, zip(*chunks, strict=True)))
    del chunks
    if not independent:
        order = np.argsort(rows.episode, kind="stable")  # episodes may be interleaved, as in panel data
        _check_steps(table, rows, order, mdp, has_episodes)
    counts = np.bincount(rows.pair + 1, minlength=mdp.dynamics.n_pairs + 1)[1:]
    if not counts.any():
        raise InputError(f"{table.name} has no decisions: every action is empty.")
    return counts.astype(float)


def _decode(table: Table, chunk: pd.DataFrame, mdp: MDP, has_episodes: bool) -> _Rows:
    state = mdp.look_up(table, table.labels(chunk, "state"))
    action = mdp.look_up(table, as_text(chunk["action"]))
    pair = np.where(action < 0, -1, mdp.pairs(state, action))

    def unavailable(i: int) -> str:
        where, chosen = mdp.states[state[i]], mdp.actions[action[i]]
        if mdp.dynamics.terminal[state[i]]:
            return f"state {where!r} is terminal, so no action can be taken there. Leave the action empty."
        return f"action {chosen!r} is not available in state {where!r}: the transitions have no row for it."

    table.refuse(chunk.index, (pair < 0) & (action >= 0), unavailable)
    episode = np.zeros(len(chunk), np.uint64)
    if has_episodes:
        episode = pd.util.hash_pandas_object(table.labels(chunk, "episode"), index=False).to_numpy()
    return _Rows(chunk.index.to_numpy(np.int32), state, pair, episode)


def _check_steps(table: Table, rows: _Rows, order: Ints, mdp: MDP, has_episodes: bool) -> None:
    """Refuse the earliest row that cannot follow the one before it in its episode."""
    dynamics, faults = mdp.dynamics, []
    for begin in range(0, len(order) - 1, STEPS_AT_ONCE):
        window = order[begin : begin + STEPS_AT_ONCE + 1]
        same = rows.episode[window[:-1]] == rows.episode[window[1:]]
        before, after = window[:-1][same], window[1:][same]
        if len(before):
            step = rows.pair[before], rows.state[after]
            possible = (dynamics.continuing[step] > 0) | (dynamics.ending[step] > 0) & (rows.pair[after] < 0)
            bad = np.flatnonzero(~possible | (step[0] < 0))
            faults += [(after[i], before[i]) for i in bad[np.argsort(after[bad])[:1]]]
    if not faults:
        return
    later, earlier = min(faults)
    pair, arrival = rows.pair[earlier], rows.state[later]
    episodes = "an episode label may be used twice" if has_episodes else "an `episode` column may be missing"
    if pair < 0:
        raise table.error(
            rows.line[earlier],
            f"the action is empty, but the episode goes on at {table.unit} {rows.line[later]}. Only an "
            f"episode's last row may lack one; {episodes}. {IF_INDEPENDENT}",
        )
    state, action = mdp.pair_table(np.array([pair])).iloc[0]
    taken = f"action {action!r} in state {state!r} ({table.unit} {rows.line[earlier]})"
    if dynamics.ending[pair, arrival] > 0:
        cause = f"the episode goes on, though {taken} ended it on reaching {mdp.states[arrival]!r};"
    else:
        cause = (
            f"state {mdp.states[arrival]!r} cannot follow {taken}: the transitions give that probability 0. "
            "Columns may be swapped, rows may be out of time order, or"
        )
    raise table.error(rows.line[later], f"{cause} {episodes}. {IF_INDEPENDENT}")
