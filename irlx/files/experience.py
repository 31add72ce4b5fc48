"""A learner's demonstrations, whose episodes have an order, and which may have blocks and outcomes but no state."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Ints
from irlx.data.decisions import Decisions, Experience
from irlx.data.labels import as_text, key
from irlx.data.mdp import MDP
from irlx.errors import InputError
from irlx.files.cells import numbers, truths
from irlx.files.chunks import Opened
from irlx.files.demos import OF_LOGS, OPTIONAL
from irlx.files.lookup import label_text, states_of, task_numbers
from irlx.files.misnamed import says
from irlx.files.missing import is_missing
from irlx.files.named import with_text
from irlx.files.naming import Naming, quoted
from irlx.files.order import is_ordered
from irlx.files.steps import Decoded
from irlx.files.table import Sources, Stack, Table, first_of, stacked
from irlx.files.times import times_of
from irlx.mdp.dynamics import Dynamics
from irlx.model.learning.basis import HABITS

ONLY_STATE = "start"  # of a bandit
CLOCK = r"^(trials?|round|episode|order|index|frame|t|time|timestamp|date)( ?(n|no|nr|num|number|id|index))?$"
LONG_RUNS = 5  # episodes, on average, of a column that may mark blocks
NO_ORDER = "agent=learner cannot go with {}: it needs each decision, in the order of time."


class Record(Opened):
    def __init__(self, source: Sources, role: str, naming: Naming, like: "Record | None" = None) -> None:
        """A holdout has the named columns of the demonstrations that it is `like`."""
        super().__init__(stacked(source, role, ["action"], ("state", "block", *OPTIONAL, *OF_LOGS), naming))
        table, rows = self.table, self.rows
        if "count" in table.written:
            raise InputError(NO_ORDER.format(f"the column {table.written['count']!r} of {table.name}"))
        if table.is_weighted:
            raise InputError(
                "agent=learner cannot go with sampling weights: its checks and signals follow whole records."
            )
        if "state" in rows:  # the rest of a missed trial has neither
            blank = [
                ((text := as_text(rows[name])) == "") | is_missing(table, text)
                for name in ("state", "action")
            ]
            self.rows = rows[~(blank[0] & blank[1])] if (~(blank[0] & blank[1])).any() else rows
        self.unstated = len(rows) - len(self.rows)
        wanted = naming.named.all - naming.features - {*map(key, HABITS)}
        own = {key(table.written[x]): x for x in (*table.others, "block") if x in rows}
        spelled = (
            like.spelled if like else {name: table.written[x] for name, x in own.items() if name in wanted}
        )
        if lacking := [name for name in spelled if name not in own]:
            raise InputError(f"{table.name} has no column {spelled[lacking[0]]!r}, which the model names.")
        self.spelled: dict[str, str] = spelled
        self.named = {own[name]: spelled[name] for name in spelled}
        table.others[:] = [name for name in table.others if name not in self.named]

    @property
    def has_steps(self) -> bool:
        """Whether any row says where it led."""
        rows = self.rows
        if "state" not in rows or "next_state" in rows or "episode" not in rows:
            return "state" in rows
        return bool(rows.filter(["subject", "block", "task", "episode"]).apply(as_text).duplicated().any())

    def give_state(self, given: MDP | None) -> None:
        """If it has no such column."""
        if "state" in self.rows:
            return
        acting = (
            given.states.take(np.unique(given.place[~given.dynamics.terminal])) if given else [ONLY_STATE]
        )
        if len(acting) > 1:
            raise InputError(f"{self.table.name} has no column 'state'. Name yours with --column state=NAME.")
        self.rows = self.rows.assign(state=acting[0])

    def as_trials(self) -> None:
        """Make each row an episode."""
        table, rows = self.table, self.rows
        if (
            "episode" in rows
            and not rows.filter(["subject", "block", "episode"]).apply(as_text).duplicated().any()
        ):
            return
        if "episode" in rows:
            table.others.append(name := table.written.pop("episode") + " ")
            table.written[name], rows = name.strip(), rows.rename(columns={"episode": name})
        self.rows = rows.assign(episode=rows.index)

    def experience(self, mdp: MDP, found: Decisions, rows: Decoded, episode: Ints) -> Decisions:
        """`rows` and their `episode` include those with no action."""
        table, frame, acted = self.table, self.rows.loc[rows.line], rows.pair >= 0
        if found.independent:
            raise InputError(
                f"{NO_ORDER.format('rows that do not follow from one another')} Name the episodes."
            )
        blocks = table.distinct(frame, "block") if "block" in frame else None
        block = blocks.find(as_text(frame["block"])) if blocks else np.zeros(len(frame), np.int32)
        record = rows.subject.astype(np.int64) * (block.max() + 1) + block
        order = np.lexsort((episode, record))
        joined = np.diff(episode[order]) == 0
        firsts, counted = order[np.r_[True, ~joined]], ~mdp.dynamics.terminal[rows.state]
        notes = _check_clocks(table, frame.iloc[firsts], np.diff(record[firsts]) == 0)
        if missed := int(np.sum(counted & ~acted)) + self.unstated:
            notes.append(
                f"Skipped {missed:,} rows of {table.name} with no action. Nothing was learnt from them."
            )
        trial = pd.Series(counted[order], order).groupby(record[order]).cumsum().sort_index().to_numpy() - 1
        arrival = _arrivals(table, frame, mdp, rows, order[:-1][joined], order[1:][joined])[acted]
        frame, ended = frame[acted], np.full(acted.sum(), -1, np.int8) if found.ended is None else found.ended
        if "terminated" in frame:
            ended = np.where(truths(table, frame, "terminated"), 1, ended.clip(0)).astype(np.int8)
        own = frame[list(self.named)].rename(columns=self.named)
        table.written |= {name: name for name in own}
        names, columns = with_text(table, own, list(own), partial(numbers, table, own, advice=" "))
        labels = tuple(blocks.names) if blocks else ()
        experience = Experience(block[acted], trial[acted], arrival, columns, tuple(names), labels)
        return replace(found, ended=ended, experience=experience, notes=(*found.notes, *notes))


def one_step(mdp: MDP) -> MDP:
    """Every action ends its episode."""
    old = mdp.dynamics
    state, action = old.state[old.real], old.action[old.real]
    ending = Dynamics.from_transitions(old.n_states, state, action, state, 1 + 0 * state, 1 + 0 * state)
    return replace(mdp, dynamics=ending)


def _arrivals(table: Table, frame: pd.DataFrame, mdp: MDP, rows: Decoded, before: Ints, after: Ints) -> Ints:
    """Each of the rows `before` is followed by one `after` in its episode."""
    arrival, dynamics = np.array(rows.arrival), mdp.dynamics
    if "next_state" in frame and mdp.source == MDP.source:  # logs have been checked
        said = states_of(mdp, table, label_text(mdp, frame["next_state"]), task_numbers(mdp, table, frame))
        chance = (dynamics.continuing + dynamics.ending)[rows.pair, said]
        never = "the transitions give that next_state probability 0."
        table.refuse(rows.line, (np.minimum(said, rows.pair) >= 0) & (chance == 0), never)
        other = (said[before] >= 0) & (said[before] != rows.state[after])
        table.refuse(rows.line[before], other, "its next_state is not the state of its episode's next row.")
    arrival[before] = np.where(arrival[before] < 0, rows.state[after], arrival[before])
    return arrival


def _is_clock(name: str, gaps: Sequence[np.ndarray], dated: bool) -> bool:
    backwards = bool(np.mean(gaps[0] < 0) > 0.9) and len(gaps[0]) > LONG_RUNS
    return all((gap < 0).any() for gap in gaps) and (dated or backwards or says(CLOCK, name))


def _check_clocks(table: Table, firsts: pd.DataFrame, joined: Bools) -> list[str]:
    """Refuse a column that puts the episodes of a record in another order. It gives notes.

    `firsts` are their first rows, and `joined` (E - 1,) says which are followed by their record's next.
    """
    lines, notes = firsts.index[1:][joined], list[str]()
    afresh = "If the learner starts afresh there, pass --column block=NAME."
    named, labelled = is_ordered(table), ["episode"] * ("episode" in table.written)
    within = np.diff(table.file_of(firsts.index))[joined] == 0  # each file may count from 1
    for name in [*["order"] * named, *labelled, *table.others] if joined.any() else ():
        times, written = times_of(firsts[name]), table.written[name]
        gaps = [np.diff(times.values(reading))[joined] * (within | named) for reading in times.readings]
        if name == "order" and named:
            if (i := first_of(gaps[0] == 0)) is not None and np.any(np.diff(firsts.index)[joined] < 0):
                raise table.error(
                    lines[i], f"{written} comes twice, so it cannot tell which was first. {afresh}"
                )
        elif gaps and not named and _is_clock(name, gaps, times.dated):
            leave = "number the episodes in order" if name == "episode" else f"pass {table.ignoring(written)}"
            raise table.error(
                lines[np.argmax(gaps[0] < 0)],
                f"{written} goes back, so the trials may be out of order. If it is their order, pass --column "
                f"order={quoted(written)}. {afresh} If the rows are in order, {leave}.",
            )
        elif (
            0 < LONG_RUNS * np.count_nonzero(np.diff(times.codes)[joined]) < joined.sum()
            and "block" not in firsts
        ):
            hint = afresh.replace("NAME", quoted(written))
            notes.append(f"What was learnt carries over where {written} changes in {table.name}. {hint}")
    if not within.all() and isinstance(table, Stack):
        notes.append(f"What was learnt carries over from one file of {table.role} to the next. {afresh}")
    return notes
