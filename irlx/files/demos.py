"""The demonstrations table: state, action and perhaps episode, subject, task, destination, count, chosen and order."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from irlx.arrays import Bools, Floats, Ints
from irlx.data.decisions import Decisions
from irlx.data.labels import MISSING, Labels, as_text
from irlx.data.mdp import END, MDP
from irlx.errors import InputError
from irlx.files.cells import numbers, truths
from irlx.files.chunks import Opened
from irlx.files.episodes import check_episodes, check_first_steps, check_tasks, check_trips
from irlx.files.logs import breaks, check_arrivals, check_logged_steps, count_steps, log_chance_in_logs
from irlx.files.lookup import states_of, steps_of, task_numbers
from irlx.files.misnamed import Suspects, check_flags, subject_hint
from irlx.files.naming import Naming
from irlx.files.order import Unused, check_order, in_order, is_ordered
from irlx.files.steps import ONE_STEP, Decoded, check_menus, check_steps, log_chance, select, shown_endings
from irlx.files.table import Sources, Stack, Table, first_of, stacked
from irlx.files.weights import read_weights

OPTIONAL = ("episode", "subject", "count", "chosen", "available", "task", "destination", "order", "weight")
OF_LOGS = ("next_state", "terminated")  # which are read if there are no transitions
MAX_COUNT = 10**12
MAX_SUBJECTS = 1_000_000


def open_demos(
    source: Sources, role: str = "demos", naming: Naming | None = None, logs: bool = False
) -> Opened:
    return Opened(stacked(source, role, ["state", "action"], OPTIONAL + (OF_LOGS if logs else ()), naming))


def read_decisions(
    opened: Opened,
    mdp: MDP,
    independent: bool,
    horizon: int | None,
    report: Callable[[str], None] | None,
    named: bool = False,
    remembers: bool = False,
    is_features: bool = False,
    learner: Callable[[MDP, Decisions, Decoded, Ints], Decisions] | None = None,
) -> tuple[Decisions, sparse.csr_array | None]:
    """Unless rows are `independent` or have a `count`, each step must be possible.

    Of logs, whose `mdp` has only menus, it also gives the counts (n, S) of their steps. Episodes keep their
    labels if `named`. With that, a horizon or an agent that `remembers`, the order of rows bears on the estimate.
    If the table `is_features` too, its other columns are those. A `learner` adds to the decisions, from all the rows
    and their episodes.
    """
    table, steps = opened.table, None
    logs = mdp.source != MDP.source and not mdp.dynamics.ending.nnz
    whole = opened.rows if logs or horizon or named or table.is_weighted else pd.DataFrame()
    others, independent = [] if is_features else table.others, independent or "count" in table.written
    subjects: dict[str, int] = {}
    chunks, suspects, unused = [], None, Unused(table)
    for chunk in opened:
        suspects = suspects or Suspects(table, chunk, mdp, others)
        part, kept = _decode(table, chunk, mdp, independent, subjects)
        suspects.add(chunk, part.pair, part.count)
        unused.add(chunk, [] if independent else others)
        chunks.append(part.where(kept))
        if report:
            report(f"reading {table.name}, {table.at(chunk.index[-1])}")
    rows = Decoded(*map(_join, zip(*chunks, strict=True)))
    del chunks
    notes = table.notes(table.others) + subject_hint(table) + near_twins(Labels(subjects), "subjects")
    if isinstance(table, Stack):
        rows = _apart_by_file(table, rows, independent, notes)
    if ordered := is_ordered(table):
        unlinked = independent or (logs and "next_state" in table.written and "episode" not in table.written)
        times = unused.times(rows.line)["order"]
        rows = rows.take(in_order(table, rows.line, times, rows.episode, rows.chosen & (not unlinked)))
    unchosen, gaps = check_menus(table, rows, mdp) if "chosen" in table.written else (0, rows.line[:0])
    if unchosen:
        notes.append(f"Skipped {unchosen:,} occasions of {table.name} with no chosen option.")
        rows.pair[np.isin(rows.line, gaps)] = -1  # missed decisions, which any state may follow
    rows = rows.where((rows.chosen | (rows.pair < 0)) & (rows.count > 0))
    acted = rows.pair >= 0
    if not acted.any():
        raise InputError(f"{table.name} has no decisions: no row has an action that was taken.")
    assert suspects
    suspects.check(rows.pair[acted], select(rows.subject, acted))
    # Episodes may be interleaved, as in panel data.
    order = np.argsort(rows.episode, kind="stable").astype(np.int32)
    episode, step, last = _number_episodes(rows.episode, order)
    if logs:
        check_flags(table, "terminated")
        if "next_state" in table.written and "episode" not in table.written and not horizon:
            independent = independent or bool(breaks(rows, order, mdp)[0].any())  # separate steps
    if not independent:
        columns, joined = unused.times(rows.line), ~last[order[:-1]]
        del unused
        unshown = logs and not ("next_state" in table.written and (rows.arrival[acted & ~last] >= 0).all())
        strict = unshown or remembers or named or bool(horizon)
        chance = partial(log_chance_in_logs if logs else log_chance, rows, mdp)
        check_order(table, columns, rows.line, order, joined, chance, strict)
        if unshown:
            check_episodes(table, columns, rows.line, order, joined)
        (check_logged_steps if logs else check_steps)(table, rows, order, mdp)
        notes += check_first_steps(table, columns, rows.line, order, joined, horizon) if horizon else []
        if len(whole) and "task" in table.written:
            notes += check_tasks(table, whole.loc[rows.line], episode, columns["order"] if ordered else None)
    if logs:
        steps = count_steps(rows, order, mdp, not independent)
        check_arrivals(table, rows, steps, mdp)
    if "task" in table.written and not mdp.tasks:
        notes.append(
            f"Only {table.name} has a `task` column, so all tasks share their transitions and features."
        )
    idle = ~acted & ~mdp.dynamics.terminal[rows.state] & (independent | ~last)
    if (missed := np.isin(rows.line[idle], gaps, invert=True).sum()) and not learner:
        notes.append(f"Skipped {missed:,} rows of {table.name} with no action.")
    every = rows.pair, episode, step, rows.subject, rows.count
    pair, episode, step, subject, count = every if acted.all() else (select(x, acted) for x in every)
    names = tuple(subjects)
    if not acted.all() or "chosen" in table.written or "count" in table.written:  # some may have no decision
        episode = _renumber(episode)[0]
        if names:
            subject, present = _renumber(subject)
            names = tuple(names[i] for i in present)
    n_pairs = mdp.dynamics.n_pairs
    bound = rows.destination[acted] if "destination" in table.written else None
    found = Decisions(n_pairs, pair, episode, step, subject, count, names, independent, tuple(notes), bound)
    if not independent and (mdp.dynamics.can_end or bound is not None):
        found = replace(found, ended=shown_endings(rows, order, mdp.dynamics)[acted])
    if named and "episode" in table.written:
        firsts = whole.loc[rows.line[acted][found.firsts]]
        labels = as_text(firsts["episode"]) + (" in " + as_text(firsts["task"]) if "task" in firsts else "")
        owners = [as_text(firsts["subject"])] if "subject" in firsts else []
        found = replace(found, episodes=tuple(table.told_apart(labels, *owners)))
    if table.is_weighted:
        found = found.weighted(read_weights(table, whole.loc[rows.line[acted]], count))
    if horizon or bound is not None:
        check_trips(table, rows.line[acted], found, mdp, horizon)
    return learner(mdp, found, rows, every[1]) if learner else found, steps


def _apart_by_file(table: Stack, rows: Decoded, independent: bool, notes: list[str]) -> Decoded:
    """An episode ends with its file, as each file may well count its own from 1."""
    episode = rows.episode * np.uint64(1_000_003) + table.file_of(rows.line).astype(np.uint64)
    labelled = not independent and "episode" in table.written
    if labelled and len(pd.unique(episode)) > len(pd.unique(rows.episode)):
        notes.append(
            f"Some episode labels recur between the files of {table.role}, and were taken for separate episodes. "
            "If an episode goes on in another file, join those files."
        )
    return rows._replace(episode=episode)


def _constant(value: object, dtype: type, length: int) -> np.ndarray:
    return np.broadcast_to(np.array(value, dtype), length)


def _join(parts: tuple[np.ndarray, ...]) -> np.ndarray:
    filled = [part for part in parts if len(part)]
    if filled and all(part.strides == (0,) and part[0] == filled[0][0] for part in filled):
        return np.broadcast_to(filled[0][0], sum(map(len, filled)))
    return np.concatenate(parts)


def _decode(
    table: Table, chunk: pd.DataFrame, mdp: MDP, independent: bool, subjects: dict[str, int]
) -> tuple[Decoded, Bools]:
    """A chunk as numbers, and which of its rows name something that was on offer."""
    size, lines = len(chunk), chunk.index
    task = task_numbers(mdp, table, chunk)
    state, action, pair = steps_of(mdp, table, chunk, task)
    _check_lost_labels(table, chunk, mdp)
    chosen = truths(table, chunk, "chosen") if "chosen" in chunk else _constant(True, bool, size)
    count = read_counts(table, chunk, chosen & (action >= 0))
    taken = chosen & (count > 0) & (action >= 0)
    offered = np.ones(size, bool)
    if "available" in chunk:
        offered[action >= 0] = truths(table, chunk[action >= 0], "available", may_be_empty=False)
        if (i := first_of(~offered & (taken | (pair >= 0)))) is not None:
            if taken[i]:
                raise table.error(lines[i], "the action was taken, but is marked unavailable.")
            advice = "Give each menu a state of its own, and put the column `available` in the transitions."
            cause = "the transitions offer what this row marks unavailable."
            raise table.error(lines[i], f"{cause} {advice} {ONE_STEP}")
    impossible = (pair < 0) & (action >= 0)
    if (i := first_of(impossible & offered & (count > 0))) is not None:
        where, what = mdp.name(state[i]), mdp.actions[action[i]]
        cause = f"action {what!r} is not available in state {where}: {mdp.source} do not offer it."
        ended = f"state {where} is terminal, so no action can be taken there. Leave the action empty."
        raise table.error(lines[i], ended if mdp.dynamics.terminal[state[i]] else cause)
    subject = _subjects(table, chunk, subjects) if "subject" in chunk else _constant(0, np.int32, size)
    episode = subject.astype(np.uint64) if "subject" in chunk else _constant(0, np.uint64, size)
    if "episode" in chunk:
        labels = as_text(chunk["episode"]) if independent else table.labels(chunk, "episode")
        episode = episode + pd.util.hash_pandas_object(labels, index=False).to_numpy()
    if "block" in table.known and "block" in chunk:
        labels = table.labels(chunk, "block")
        episode = episode * np.uint64(37) + pd.util.hash_pandas_object(labels, index=False).to_numpy()
    if "task" in chunk:
        labels = pd.Series(task) if mdp.tasks else as_text(chunk["task"])
        episode = episode * np.uint64(31) + pd.util.hash_pandas_object(labels, index=False).to_numpy()
    bound = _constant(-1, np.int32, size)
    if "destination" in chunk:
        bound = states_of(mdp, table, table.labels(chunk, "destination"), task)
        episode = episode if "episode" in chunk else episode * np.uint64(2**31 - 1) + bound.astype(np.uint64)
    columns = state, pair, episode, subject, count, chosen, bound, _arrivals(table, chunk, mdp, task)
    return Decoded(lines.to_numpy(np.int32), *columns), ~impossible


def _arrivals(table: Table, chunk: pd.DataFrame, mdp: MDP, task: Ints) -> Ints:
    arrival = _constant(-1, np.int32, len(chunk))
    if "next_state" in table.known and "next_state" in chunk:
        arrival = mdp.in_task(mdp.states.find(as_text(chunk["next_state"])), task)
    if "terminated" in table.known and "terminated" in chunk and mdp.source != MDP.source:
        end = mdp.in_task(np.full(len(chunk), mdp.states.names.get_indexer([END])[0], np.int32), task)
        elsewhere = (arrival < 0) | ~mdp.dynamics.terminal[arrival]
        arrival = np.where(truths(table, chunk, "terminated") & elsewhere, end, arrival)
    return arrival


def _check_lost_labels(table: Table, chunk: pd.DataFrame, mdp: MDP) -> None:
    """pandas reads the labels NA and None as missing, and those decisions would be skipped."""
    if (i := first_of(chunk["action"].isna())) is not None:
        names = mdp.actions.names
        if len(lost := names[names.str.fullmatch(MISSING, case=False) | (names == "None")]):
            cause = f"the action is missing, or pandas took {lost[0]!r} for missing."
            advice = "Give pandas keep_default_na=False, and write no action as empty text."
            raise table.error(chunk.index[i], f"{cause} {advice}")


def read_counts(table: Table, chunk: pd.DataFrame, taken: Bools) -> Floats:
    """Any `count` of the `taken` rows, and 1 for the others."""
    if "count" not in chunk:
        return _constant(1, float, len(chunk))
    count = np.ones(len(chunk))
    if taken.any():
        count[taken] = numbers(table, chunk[taken], ["count"])[:, 0]
    text = as_text(chunk["count"])
    if text.str.isdecimal().any():  # then 2.000 is no whole number printed to three decimals
        thousands = text.str.fullmatch(r"[1-9]\d*[.,]000").to_numpy(bool)
        if (i := first_of(taken & (count < 1000) & thousands)) is not None:
            cause = f"the count {text.iloc[i]!r} may be in thousands. Write it with digits alone."
            raise table.error(chunk.index[i], cause)
    if (i := first_of((count < 0) | (count > MAX_COUNT) | (count != np.rint(count)))) is not None:
        rule = f"a count of decisions is a whole number from 0 to {MAX_COUNT:,}"
        cause = f"{table.written['count']} is {count[i]:.15g}, but {rule}"
        raise table.error(chunk.index[i], f"{cause}. For sampling weights, pass --column weight=NAME.")
    return count


def _subjects(table: Table, chunk: pd.DataFrame, subjects: dict[str, int]) -> Ints:
    """Each row's number in `subjects`, which grows."""
    codes, distinct = pd.factorize(table.labels(chunk, "subject"))
    known = np.array([subjects.setdefault(name, len(subjects)) for name in distinct.tolist()], np.int32)
    if len(subjects) > MAX_SUBJECTS:
        raise InputError(f"{table.name} has more than {MAX_SUBJECTS:,} subjects, which is the limit.")
    return known[codes]


def near_twins(labels: Labels, what: str) -> list[str]:
    return [f"Took {labels[twin]!r} and {labels[i]!r} for two {what}." for twin, i in labels.respelled()[:3]]


def _number_episodes(key: Ints, order: Ints) -> tuple[Ints, Ints, Bools]:
    """Each row's episode, its step, and whether it is the last. `order` sorts `key` stably."""
    ordered = key[order]
    opens = np.r_[True, ordered[1:] != ordered[:-1]]
    del ordered
    place = np.arange(len(key), dtype=np.int32)
    start = np.maximum.accumulate(place * opens)
    first, step, last = np.empty_like(place), np.empty_like(place), np.empty_like(opens)
    first[order], step[order], last[order] = order[start], place - start, np.roll(opens, -1)
    return np.cumsum(step == 0, dtype=np.int32)[first] - 1, step, last


def _renumber(group: Ints) -> tuple[Ints, Ints]:
    """`group` with no number left unused, and the old number of each new one."""
    present = np.zeros(int(group.max()) + 1, bool)
    present[group] = True
    return np.cumsum(present, dtype=np.int32)[group] - 1, np.flatnonzero(present)
