"""The order of rows: sort them by the column that the user named, and refuse any other that contradicts it.

A column is judged by its values. One that agrees with the order of the rows needs no naming.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Floats, Ints
from irlx.errors import InputError
from irlx.files.labels import Labels, as_text
from irlx.files.naming import quoted
from irlx.files.table import Table
from irlx.files.times import AMBIGUOUS, Times, sorted_by

CLEARLY = 10.0  # nats
EVEN = 1.15  # of the shortest tick, as months differ by a tenth
REPEATED = 1.5  # rows for each value, at least, in a column of labels


class Unused:
    """A table's `order` and its unused columns, held as each chunk's distinct values."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._lines: list[Ints] = []
        self._cells: dict[str, list[tuple[Ints, pd.Series]]] = {}

    def add(self, chunk: pd.DataFrame, names: list[str]) -> "Unused":
        names = [*names, *(["order"] if is_ordered(self.table) else [])]
        self._lines += [chunk.index.to_numpy(np.int32)] if names else []
        for name in names:
            codes, distinct = pd.factorize(as_text(chunk[name]))
            self._cells.setdefault(name, []).append((codes.astype(np.int32), pd.Series(distinct)))
        return self

    def times(self, lines: Ints) -> dict[str, Times]:
        """Of the rows at those lines."""
        found, rows = {}, np.searchsorted(np.concatenate(self._lines), lines) if self._cells else lines
        for name, parts in self._cells.items():
            starts = np.cumsum([0, *(len(distinct) for _, distinct in parts)], dtype=np.int32)
            codes = np.concatenate([codes + start for (codes, _), start in zip(parts, starts, strict=False)])
            found[name] = Times.of(codes[rows], pd.concat([text for _, text in parts], ignore_index=True))
        return found


def is_ordered(table: Table) -> bool:
    """Whether a column was named as the order. Otherwise one called `order` is like any other."""
    return "order" in table.written and "order" not in table.others


def in_order(table: Table, lines: Ints, times: Times, episode: Ints, steps: Bools) -> Ints:
    """The rows by their episodes' first times, and then by their own. Those that are `steps` of a path cannot tie."""

    def sort(time: Floats) -> Ints:
        order = np.argsort(time, kind="stable")
        return order[np.argsort(pd.factorize(episode[order])[0], kind="stable")]

    order = sorted_by(table, lines, times, sort)
    rows = order[steps[order]]
    joined = episode[rows[1:]] == episode[rows[:-1]]
    # In an episode that is in order already, tied rows can stay as they are.
    moved = np.isin(episode[rows[1:]], episode[rows[1:]][joined & (np.diff(rows) < 0)])
    table.refuse(
        lines[rows[1:]],
        joined & moved & (np.diff(times.values(times.readings[0])[rows]) == 0),
        lambda i: (
            f"{table.written['order']} is the same as at {table.at(lines[rows[i]])}, so it cannot tell which came "
            "first. Name a finer column, sort the rows yourself or, if they are of two episodes, name the episodes."
        ),
    )
    return order


def check_order(
    table: Table,
    columns: dict[str, Times],
    lines: Ints,
    order: Ints,
    joined: Bools,
    log_chance: Callable[[Ints], float],
    strict: bool,
) -> None:
    """Refuse a column that could put the rows of an episode in another order.

    `order` sorts the rows by episode, and `joined` (m - 1,) says which are then followed by their episode's next.
    `log_chance` gives the log-probability of the steps under any such order. Where the order bears on the
    estimate, the check is `strict`, and also refuses a clock that skips.
    """
    named, ticks, against = is_ordered(table), {}, {}
    coarsest_first = sorted(columns, key=lambda name: _changes(columns[name].take(order), joined).sum())
    # Where a coarser clock rose, a finer one may start again: the time of day with a date, a counter with any.
    new_date, new_round = np.zeros((2, len(joined)), bool)
    for name in ["order"] if named else coarsest_first:
        times = columns[name].take(order)
        if not _changes(times, joined).any() or (not named and _is_flag(times, joined)):
            continue
        faults, gaps, agrees = [], [], bool(times.readings)
        for reading in times.readings or ([_natural(times.text)] if strict and _has_digits(times) else []):
            gaps.append(gap := _gaps(time := times.values(reading), joined))
            restarts = new_round if _ticks_evenly(gap, (gap > 0) & ~new_round) else new_date
            if (back := (gap < 0) & ~restarts).any():
                agrees = False
                if _could_be_order(time, gap, order, joined, log_chance, strict or times.dated):
                    faults.append(lines[order[1:][back]].min())
        if faults:
            against[name] = min(faults), len(faults) < len(gaps)
        if agrees and strict:
            unknown = (times.codes[1:] < 0) | (times.codes[:-1] < 0)
            ticks[name] = [np.where(unknown, np.nan, gap) for gap in gaps]
        if agrees and 2 * np.sum(gaps[0] == 0) >= joined.sum() - 1 > 0:
            new_round |= gaps[0] > 0
            new_date |= (gaps[0] > 0) & times.dated
    if against:
        raise _out_of_order(table, against)
    _check_ticks(table, ticks, lines[order[1:]], joined)


def _changes(times: Times, joined: Bools) -> Bools:
    return joined & (np.diff(times.codes) != 0)


def _is_flag(times: Times, joined: Bools) -> bool:
    """Zeros and ones order no more than two rows."""
    binary = not times.dated and any(np.isin(reading, (-1, 0, 1)).all() for reading in times.readings)
    return binary and bool(np.any(joined & ~_changes(times, joined)))


def _has_digits(times: Times) -> bool:
    return bool(times.text.str.contains(r"\d").mean() > 0.5)


def _natural(text: pd.Series) -> Floats:
    """Ranks, with t2 before t10."""
    return Labels.sorted(text).find(text).astype(float)


def _gaps(time: Floats, joined: Bools) -> Floats:
    """(m - 1,) from each row's time, or the last one known, to the next row's. NaN between episodes."""
    if np.isnan(time).any():
        time = pd.Series(time).groupby(np.cumsum(np.r_[0, ~joined])).ffill().to_numpy()
    return np.where(joined, np.diff(time), np.nan)


def _ticks_evenly(gap: Floats, joined: Bools) -> bool:
    return bool(0 < gap.max(where=joined, initial=0) < EVEN * gap.min(where=joined, initial=np.inf))


def _could_be_order(
    time: Floats, gap: Floats, order: Ints, joined: Bools, log_chance: Callable[[Ints], float], doubted: bool
) -> bool:
    """Whether the steps are possible in that order, and it is `doubted`, looks like a clock, or fits clearly better."""
    if np.isnan(time).any():  # a row with no time stays after the one above it
        time = pd.Series(time).ffill().to_numpy()
    other = np.lexsort((time, np.cumsum(np.r_[False, ~joined], dtype=np.int32))).astype(np.int32)
    backwards = not np.any(gap > 0) and np.sum(gap < 0) > 1
    clock = int(joined.sum()) > 2 and (backwards or _ticks_evenly(np.diff(time[other]), joined))
    theirs = log_chance(order[other])
    return theirs > -np.inf and (doubted or clock or theirs > log_chance(order) + CLEARLY)


def _out_of_order(table: Table, against: dict[str, tuple[int, bool]]) -> InputError:
    """`against` has each column's first line that goes back, and whether another reading of its dates does not."""
    name = list(against)[-1]  # the finest
    line, ambiguous = against[name]
    if ambiguous:
        return table.error(line, f"the dates of {name} {AMBIGUOUS} Or pass {table.ignoring(name)}.")
    episodes = " or ".join(f"--column episode={quoted(name)}" for name in against)
    episodes = "" if "episode" in table.written else f" If a column tells episodes apart, pass {episodes}."
    more = f" So it is with {', '.join(list(against)[:-1])}." if len(against) > 1 else ""
    return table.error(
        line,
        f"{name} goes back within an episode, so the rows may be out of order.{more} If it is the time of a step, "
        f"pass --column order={quoted(name)}.{episodes} If the rows are in order, pass "
        f"{' '.join(map(table.ignoring, against))}.",
    )


def _check_ticks(table: Table, ticks: dict[str, list[Floats]], lines: Ints, joined: Bools) -> None:
    """Refuse a clock that mostly ticks evenly, and then skips or repeats. `ticks` has the gaps of each reading."""
    still = np.all([gaps[0] == 0 for gaps in ticks.values()], axis=0)  # several may be parts of one date
    for name, gaps in ticks.items():
        shortest = [np.min(gap, where=gap > 0, initial=np.inf) for gap in gaps]
        even = [np.sum((gap > 0) & (gap < EVEN * tick)) for gap, tick in zip(gaps, shortest, strict=True)]
        best = int(np.argmax(even))
        if 2 * even[best] >= joined.sum():
            way = (
                "number the rows, and name that column"
                if is_ordered(table)
                else f"pass {table.ignoring(name)}"
            )
            table.refuse(
                lines,
                (gaps[best] > 1.5 * shortest[best]) | still,
                f"{table.written[name]} skips or repeats here, so two rows would be joined that are not one step "
                f"apart. Start a new episode after a gap. If they are one step apart, {way}.",
            )


def check_episodes(table: Table, columns: dict[str, Times], lines: Ints, order: Ints, joined: Bools) -> None:
    """In logs any state may follow any other, so only a column can show that two paths were joined as one."""
    resumes = joined & (np.diff(np.searchsorted(np.sort(lines), lines[order])) != 1)
    path, labels = np.cumsum(np.r_[False, ~joined]), {}
    for name in (name for name in table.others if name in columns and not columns[name].dated):
        changes = _changes(times := columns[name].take(order), joined)
        if "episode" not in table.written and changes.any():
            if len(order) >= REPEATED * len(pd.unique(path * (len(times.text) + 1) + times.codes)):
                labels[name] = changes.sum() / joined.sum()
        elif np.array_equal(changes, resumes) and not np.array_equal(changes, joined):
            table.refuse(
                lines[order[1:]],
                changes,
                f"an earlier episode's label comes back with another {name}. If that says who decided, pass --column "
                f"subject={quoted(name)}. Otherwise give each episode a label of its own or, if it goes on, pass "
                f"{table.ignoring(name)}.",
            )
    if labels:
        likeliest = max(
            labels, key=lambda name: (labels[name] < 0.5, labels[name])
        )  # the finest with long runs
        raise InputError(
            f"{table.name} has no `episode` column, so its rows would be read as one path, though these change "
            f"along it: {', '.join(labels)}. Name the column that tells paths apart, as in --column "
            f"episode={quoted(likeliest)}. If they are one path, pass {' '.join(map(table.ignoring, labels))}."
        )


def check_tasks(table: Table, rows: pd.DataFrame, episode: Ints, times: Times | None) -> list[str]:
    """A label in two tasks is two episodes, so one that returned to a task would skip the steps between."""
    keys = [
        table.file_of(rows.index),
        *(as_text(rows[name]) for name in ("subject", "episode") if name in rows),
    ]
    label = pd.MultiIndex.from_arrays(keys).factorize()[0]
    order = np.argsort(label, kind="stable")
    if (
        times and pd.MultiIndex.from_arrays([label, times.codes]).is_unique
    ):  # one clock runs through the tasks
        order = np.lexsort((times.values(times.readings[0]), label))
    runs = order[np.diff(episode[order], prepend=-1) != 0]
    table.refuse(
        rows.index[runs],
        pd.Index(episode[runs]).duplicated(),
        "the episode comes back to this task after another. An episode has one task, so give each stretch an "
        "`episode` label of its own.",
    )
    if "episode" in rows and len(runs) > label.max() + 1:
        return ["Some episode labels occur in several tasks, and were taken for separate episodes."]
    return []


def check_first_steps(
    table: Table, columns: dict[str, Times], lines: Ints, order: Ints, joined: Bools, horizon: int
) -> list[str]:
    """Before a horizon, a record that began late would be given the wrong steps."""
    notes, firsts = [], order[np.r_[True, ~joined]]
    for name, times in columns.items():
        if not times.readings or _is_flag(times.take(order), joined):
            continue
        time = times.values(times.readings[0])
        gap, first = np.diff(time[order]), time[firsts]
        if (
            horizon > 1
            and not times.dated
            and np.all(gap[joined] == 1)
            and np.isin(time, np.arange(horizon + 1)).all()
        ):
            way = "number the steps from 1" if name not in table.others else f"pass {table.ignoring(name)}"
            table.refuse(
                lines[firsts],
                first != min(first.min(), 1),
                f"{table.written[name]} is not the row's place in its episode. With a horizon, each episode needs a "
                f"row for every step from its first: leave the action empty where it is unknown. Or {way}.",
            )
        elif _ticks_evenly(gap, joined) and np.ptp(first):
            notes.append(
                f"Episodes begin at different values of {table.written[name]!r}. Each one's first row was taken to "
                "have the whole horizon ahead. If a record began late, add a row with no action for each missed step."
            )
    return notes
