"""The order of rows: sort them by the column that the user named, and refuse any other that contradicts it.

A column is judged by its values. One that agrees with the order of the rows needs no naming.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Floats, Ints
from irlx.data.labels import Labels, as_text
from irlx.errors import InputError
from irlx.files.naming import quoted
from irlx.files.table import Table, first_of
from irlx.files.times import AMBIGUOUS, Times, sorted_by

CLEARLY = 10.0  # nats
EVEN = 1.15  # of the shortest tick, as months differ by a tenth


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
    later = episode[rows[1:]]
    moved = np.isin(later, later[joined & (np.diff(rows) < 0)], kind="sort")  # NumPy 2.0's table overflows
    if (i := first_of(joined & moved & (np.diff(times.values(times.readings[0])[rows]) == 0))) is not None:
        raise table.error(
            lines[rows[i + 1]],
            f"{table.written['order']} is the same as at {table.at(lines[rows[i]])}, so it cannot tell which came "
            "first. Name a finer column, sort the rows yourself or, if they are of two episodes, name the episodes.",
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
    coarsest_first = sorted(columns, key=lambda name: changes_of(columns[name].take(order), joined).sum())
    # Where a coarser clock rose, a finer one may start again: the time of day with a date, a counter with any.
    new_date, new_round = np.zeros((2, len(joined)), bool)
    for name in ["order"] if named else coarsest_first:
        times = columns[name].take(order)
        if not changes_of(times, joined).any() or (not named and is_flag(times, joined)):
            continue
        faults, gaps, agrees = [], [], bool(times.readings)
        for reading in times.readings or ([_natural(times.text)] if strict and _has_digits(times) else []):
            gaps.append(gap := _gaps(time := times.values(reading), joined))
            restarts = new_round if ticks_evenly(gap, (gap > 0) & ~new_round) else new_date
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


def changes_of(times: Times, joined: Bools) -> Bools:
    return joined & (np.diff(times.codes) != 0)


def is_flag(times: Times, joined: Bools) -> bool:
    """Zeros and ones order no more than two rows."""
    binary = not times.dated and any(np.isin(reading, (-1, 0, 1)).all() for reading in times.readings)
    return binary and bool(np.any(joined & ~changes_of(times, joined)))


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


def ticks_evenly(gap: Floats, joined: Bools) -> bool:
    return bool(0 < gap.max(where=joined, initial=0) < EVEN * gap.min(where=joined, initial=np.inf))


def _could_be_order(
    time: Floats, gap: Floats, order: Ints, joined: Bools, log_chance: Callable[[Ints], float], doubted: bool
) -> bool:
    """Whether the steps are possible in that order, and it is `doubted`, looks like a clock, or fits clearly better."""
    if np.isnan(time).any():  # a row with no time stays after the one above it
        time = pd.Series(time).ffill().to_numpy()
    other = np.lexsort((time, np.cumsum(np.r_[False, ~joined], dtype=np.int32))).astype(np.int32)
    backwards = not np.any(gap > 0) and int(np.sum(gap < 0)) > 1
    clock = int(joined.sum()) > 2 and (backwards or ticks_evenly(np.diff(time[other]), joined))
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
            way = f"pass {table.ignoring(name)}"
            way = "number the rows, and name that column" if is_ordered(table) else way
            table.refuse(
                lines,
                (gaps[best] > 1.5 * shortest[best]) | still,
                f"{table.written[name]} skips or repeats here, so two rows would be joined that are not one step "
                f"apart. Start a new episode after a gap. If they are one step apart, {way}.",
            )
