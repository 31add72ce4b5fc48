"""With no transitions table: the states, the actions and the steps that the demonstrations show."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from irlx.arrays import Bools, Ints
from irlx.data.labels import Labels, as_list, as_text
from irlx.data.mdp import END, MDP, Column, grid_from_labels
from irlx.errors import InputError
from irlx.files.cells import truths
from irlx.files.chunks import Opened
from irlx.files.lookup import tasks_of
from irlx.files.missing import check_labels, is_missing
from irlx.files.steps import IF_INDEPENDENT, Decoded
from irlx.files.table import Table, first_of, two_spellings
from irlx.files.transitions import declared_terminal
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.estimate import Places, estimate
from irlx.text import listed

MOST_PAIRS = 100_000
NEVER_LEFT = 10  # arrivals
BINNING = (
    "irlx needs a finite set of states that recur. Put each measure in about 10 to 100 bins, in `next_state` too, as "
    'with pandas.cut(x, edges, labels=False). Number the bins of one measure in order, and join several as in "3_7".'
)


def _labels(
    given: Labels | None, tables: Sequence[Opened], columns: Sequence[str], terminal: Iterable[object] = ()
) -> Labels:
    """The `given` ones of the features, with any others of those columns."""
    found = Labels(given.names if given else ())
    for opened in tables:
        for name in (name for name in columns if name in opened.rows):
            text = opened.table.labels(opened.rows, name) if name == "state" else as_text(opened.rows[name])
            text = text.drop_duplicates()
            new = text[(text != "") & (found.find(text) < 0)]
            missing = is_missing(opened.table, new)
            if name == "state":
                gap = "the state is missing. Start a new episode after a gap."
                opened.table.refuse(new.index, missing, gap)
            if given and name == "action":
                continue
            listed_as_real = Labels({*found.names, *map(str, as_list(terminal))})
            check_labels(opened.table, text[text != ""].drop(new.index[missing]).rename(name), listed_as_real)
            new = opened.table.distinct(new[~missing].to_frame(name), name)
            found = Labels.sorted(pd.Series(found.names), pd.Series(new.names))
    return found


def menus_of(logs: Sequence[Opened], features: Opened | None, terminal: Iterable[object]) -> MDP:
    """Which actions each state has. Until `estimated`, each leaves its state as it is. `logs` begin with the demos."""
    demos, rows = logs[0], features.rows if features else pd.DataFrame()
    if "destination" in demos.rows:
        raise InputError(
            "A `destination` column needs --transitions: which steps can lead there cannot be told from the trips."
        )
    if "next_state" in rows and (as_text(rows["next_state"]) != "").any():
        raise InputError("Features by `next_state` need --transitions. Give their expectation for each pair.")
    named = as_text(rows["action"] if "action" in rows else pd.Series())
    named = named[(named != "") & ~is_missing(demos.table, named)]
    known = features.table.distinct(rows, "state") if features else None
    offered = features.table.distinct(named.to_frame(), "action") if features and len(named) else None
    states = _labels(known, logs, ["state", "next_state"], terminal)
    actions = _labels(offered, logs[:1], ["action"])
    for what, names in (("state", states.names), ("action", actions.names)):
        if len(again := names[names.str.contains(r"[^\W\d][.,;]$") & names.str[:-1].isin(names)]):
            raise InputError(f"The {two_spellings(what, again[0][:-1], again[0])}")
    if not len(actions):
        raise InputError(f"{demos.table.name} has no decisions: no row has an action that was taken.")
    ends = declared_terminal(states, terminal)
    if "terminated" in demos.rows:
        states, ends = _with_endings(demos, states, ends)
    tasks = tasks_of(demos) or tasks_of(features)
    n_tasks, n_labels = len(tasks or [0]), len(states)
    if offered:
        rows = rows.loc[named.index]
        label, action = states.find(as_text(rows["state"])), actions.find(named)
        task = tasks.find(as_text(rows["task"])) if tasks and "task" in rows else np.arange(n_tasks)[:, None]
        state = (task * n_labels + label).ravel()
        action = np.resize(action, len(state))
        state, action = state[state >= 0], action[state >= 0]
    else:
        _check_pairs(n_tasks * n_labels * len(actions))
        state, action = np.divmod(np.arange(n_tasks * n_labels * len(actions)), len(actions))
    _check_pairs(len(state))
    acts = ~ends[state % n_labels]
    if not acts.any():
        raise InputError("Every state is terminal, so there is nothing to decide.")
    state, action = state[acts], action[acts]
    for opened in logs:
        _check_dead_ends(opened, states, tasks, state, ends)
    kept = np.union1d(state, np.flatnonzero(np.tile(ends, n_tasks))) if tasks else np.arange(n_labels)
    state, (task, label) = np.searchsorted(kept, state), np.divmod(kept, n_labels)
    dynamics = Dynamics.from_transitions(len(kept), state, action, state, np.ones(len(state)))
    source = "the features" if offered else "the demonstrations"
    mdp = MDP(dynamics, states, actions, source=source, notes=_held_out_only(states, known, logs, terminal))
    return replace(mdp, labelled=label, context={"task": Column(tasks, task)}) if tasks else mdp


def _held_out_only(
    states: Labels, known: Labels | None, logs: Sequence[Opened], terminal: Iterable[object]
) -> tuple[str, ...]:
    fitted = _labels(known, logs[:1], ["state", "next_state"], terminal) if len(logs) > 1 else states
    new = [repr(name) for name in states.names.difference([*fitted.names, END])]
    said = f"Only the holdout has the states {listed(new)}. They join the MDP, so the fit differs a little without it."
    return (said,) if new else ()


def _check_pairs(count: int) -> None:
    if count > MOST_PAIRS:
        raise InputError(
            f"Transitions can be estimated for at most {MOST_PAIRS:,} pairs, and these states and actions make "
            f"{count:,}. Give --transitions, coarser states, or features that say which actions exist. "
            f"If the states are measurements: {BINNING}"
        )


def _with_endings(demos: Opened, states: Labels, ends: Bools) -> tuple[Labels, Bools]:
    """A state that only `terminated` steps enter, and in which nobody acts, is terminal. Other such steps go to END."""
    rows = demos.rows
    done, acted = truths(demos.table, rows, "terminated"), (as_text(rows["action"]) != "").to_numpy(bool)
    here = states.find(as_text(rows["state"]))
    onto = states.find(as_text(rows["next_state"])) if "next_state" in rows else np.full(len(rows), -1)
    only_ended = np.setdiff1d(np.r_[onto[done], here[done & ~acted]], np.r_[onto[~done], here[acted]])
    ends = ends | np.isin(np.arange(len(states)), only_ended)
    if np.append(ends, False)[onto[done & acted]].all() or END in states.names:
        return states, ends | (states.names == END)
    return Labels([*states.names, END]), np.append(ends, True)


def _check_dead_ends(opened: Opened, states: Labels, tasks: Labels | None, acting: Ints, ends: Bools) -> None:
    """`acting` numbers states by task and then label. A row of no known task is refused later."""
    table, rows = opened.table, opened.rows
    task = tasks.find(as_text(rows["task"])) if tasks and "task" in rows else np.zeros(len(rows), int)
    for name in (name for name in ("state", "next_state") if name in rows):
        label = states.find(text := as_text(rows[name]))
        stuck = (label >= 0) & (task >= 0) & ~np.isin(task * len(states) + label, acting) & ~ends[label]
        if (i := first_of(stuck)) is not None:
            shown = repr(text.iloc[i])
            cause = f"the features list no action in state {shown}."
            advice = f"If episodes end there, pass --terminal {shown}; otherwise add its rows, or correct the label."
            raise table.error(rows.index[i], f"{cause} {advice}")


def breaks(rows: Decoded, order: Ints, mdp: MDP) -> tuple[Bools, Bools]:
    """(m - 1,) which rows of `order` the next cannot follow in one episode, and which of them ended theirs."""
    before, after, terminal = order[:-1], order[1:], mdp.dynamics.terminal
    arrival = rows.arrival[before]
    ended = terminal[np.where(arrival < 0, rows.state[before], arrival)]
    ended &= (rows.pair[after] >= 0) | (rows.pair[before] < 0)
    elsewhere = (arrival >= 0) & (arrival != rows.state[after]) & ~terminal[arrival]
    return (rows.episode[before] == rows.episode[after]) & (ended | elsewhere), ended


def log_chance_in_logs(rows: Decoded, mdp: MDP, order: Ints) -> float:
    """All steps that the rows do not contradict are alike."""
    return -np.inf if breaks(rows, order, mdp)[0].any() else 0.0


def check_logged_steps(table: Table, rows: Decoded, order: Ints, mdp: MDP) -> None:
    broken, ended = breaks(rows, order, mdp)
    if broken.any():
        before, after = order[(i := broken.argmax()) : i + 2]
        what = "ended" if ended[i] else f"led to {mdp.name(rows.arrival[before])}"
        raise table.error(
            rows.line[after],
            f"the episode goes on from {mdp.name(rows.state[after])}, though it {what} at "
            f"{table.at(rows.line[before])}. Name the episodes, and keep their rows in time order or pass --column "
            f"order=NAME. {IF_INDEPENDENT}",
        )


def check_arrivals(table: Table, rows: Decoded, steps: sparse.csr_array, mdp: MDP) -> None:
    """Refuse logs that never reach a terminal state, if steps whose arrival is not shown may have led there.

    Those would count as cut off, and the estimate would find the state out of reach.
    """
    terminal, arrivals = mdp.dynamics.terminal, steps.sum(axis=0)
    named = terminal & (mdp.states.names != END)[mdp.place]
    reached = np.bincount(mdp.place, arrivals)[mdp.place] > 0  # in any task
    unshown = rows.count[rows.pair >= 0].sum() - arrivals[~terminal | named].sum()
    enough = NEVER_LEFT if (named & reached).any() else 1
    if table.role == "demos" and steps.nnz and (named & ~reached).any() and unshown >= enough:
        names = listed([repr(name) for name in mdp.states.names[np.unique(mdp.place[named & ~reached])]])
        raise InputError(
            f"No row of {table.name} shows an arrival in {names}, where episodes end, so the chance of ending "
            f"there cannot be estimated, and {unshown:,.0f} steps do not say where they led. Give a `next_state` "
            "column, or end each episode with a row that has its last state and no action. Or give --transitions."
        )


def check_recurrence(steps: sparse.csr_array, mdp: MDP, has_features: bool) -> None:
    """Refuse measurements for states. With features, whole numbers may be met once each, as their shifts are pooled."""
    arrivals = np.bincount(mdp.place, steps.sum(axis=0) * ~mdp.dynamics.terminal)
    once, total = mdp.states.names[arrivals == 1], arrivals.sum()
    numeric = once.str.fullmatch(r"[\d\s.,;_+()\[\]-]+")
    decimal = numeric & once.str.contains(r"\d\.\d*[1-9]") | once.str.contains(r"\d\.\d{4}|^-?\d+,\d{4,}$")
    if (total >= 50 and decimal.sum() > total / 2) or (
        total >= 200 and not has_features and numeric.sum() > 0.8 * total
    ):
        raise InputError(
            f"The states look continuous: {len(once):,} of the demonstrations' {total:,.0f} steps lead to a state, "
            f"such as {once[0][:40]!r}, that no other step reaches. {BINNING}"
        )


def count_steps(rows: Decoded, order: Ints, mdp: MDP, paths: bool) -> sparse.csr_array:
    """(n, S) how often each pair led to each state. `order` sorts the rows by episode."""
    arrival = np.array(rows.arrival)
    if paths:
        before, after = order[:-1], order[1:]
        joined = (rows.episode[before] == rows.episode[after]) & (arrival[before] < 0)
        arrival[before[joined]] = rows.state[after[joined]]
    known, shape = (rows.pair >= 0) & (arrival >= 0), (mdp.dynamics.n_pairs, mdp.dynamics.n_states)
    return sparse.csr_array((rows.count[known], (rows.pair[known], arrival[known])), shape)


def estimated(mdp: MDP, steps: sparse.csr_array, seed: int) -> MDP:
    menus = mdp.dynamics
    if not steps.nnz:
        raise InputError(
            "No row shows where a step led, so the transitions cannot be estimated. Give paths, a `next_state` "
            "column, or --transitions."
        )
    taken = steps.sum(axis=1)
    if mdp.tasks and (task := first_of(np.bincount(mdp.task[menus.state], taken) == 0)) is not None:
        raise InputError(
            f"No row shows where a step led in task {mdp.tasks[task]!r}, so it has no transitions."
        )
    unleft = (steps.sum(axis=0) >= NEVER_LEFT) & (menus.sum_by_state(taken) == 0) & ~menus.terminal
    if unleft.any() and mdp.source != "the features":
        names = [mdp.name(s) for s in np.flatnonzero(unleft)]
        raise InputError(
            f"The demonstrations often reach {listed(names)}, and never go on from there. If episodes end there, "
            "pass --terminal for each. Otherwise list their actions in --features, or give --transitions."
        )
    names = mdp.states.names
    whole = names.str.fullmatch(r"-?\d{1,12}(\.0*)?")
    position = None
    if np.all(whole | (names == END)) or whole[mdp.place[~menus.terminal]].all():
        numbers = np.where(whole, names, "0").astype(float).astype(np.int64)
        # A terminal state with a name lies beyond any shift.
        position = np.where(whole, numbers, numbers.max() + 3 * np.ptp(numbers) + 3)[mdp.place]
    dynamics = estimate(menus, steps, Places(mdp.task, mdp.place, position), np.random.default_rng(seed))
    seen = replace(menus, continuing=steps)
    return replace(mdp, dynamics=dynamics, grid=grid_from_labels(seen, mdp.states, mdp.place))
