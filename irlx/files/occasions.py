"""The choices table: state, action, chosen, perhaps subject, available, count and order, and then the features."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from irlx.arrays import Bools, Floats, Ints
from irlx.data.labels import Labels, as_text, key
from irlx.errors import InputError
from irlx.files.cells import numbers, settling, truths, yes_or_no
from irlx.files.chunks import read_chunks
from irlx.files.demos import near_twins, read_counts
from irlx.files.features import MAX_FEATURES, MAX_VALUES, feature_names, feature_values
from irlx.files.misnamed import COUNT, FLAGS, says
from irlx.files.named import with_text
from irlx.files.naming import OURS, Naming, quoted
from irlx.files.order import is_ordered
from irlx.files.table import Sources, Stack, Table, first_of, stacked
from irlx.files.times import sorted_by, times_of
from irlx.mdp.dynamics import Size, check_size

NOT_NUMBERS = "Leave a column out with --ignore, or turn categories into columns of 0 and 1 (dummies)."


class ChoiceTable(NamedTuple):
    """m occasions, by subject and then state, and their n available options, by occasion and then action."""

    name: str  # of the table
    state: np.ndarray  # (m,) labels
    subject: np.ndarray | None  # (m,) labels
    taken: Ints  # (m,) the chosen option; empty for new menus
    count: Floats  # type: ignore[assignment]  # (m,) how many alike occasions it stands for
    occasion: Ints  # (n,)
    action: pd.Series  # (n,) labels
    features: list[str]
    values: Floats  # (n, k)
    notes: list[str]
    sequence: Ints  # (m,) the occasions by subject, and then in the order of time


def check_limits(name: str, occasions: int, options: int, features: int) -> None:
    """The terminal state adds a state and a pair."""
    check_size(Size(occasions + 1, options + 1, options))
    if features > (limit := min(MAX_FEATURES, MAX_VALUES // (options + 1))):
        raise InputError(
            f"{name} has {features:,} feature columns, and with {options:,} options or more the limit is "
            f"{limit:,}."
        )


def read_occasions(source: Sources, role: str, naming: Naming, decided: bool, to_fit: bool) -> ChoiceTable:
    """Only a table that is `decided` has its choices read, and only one `to_fit` needs features that vary."""
    required = ["state", "action", "chosen"] if decided else ["state", "action"]
    optional = [name for name in ("chosen", "subject", "available", "count", "order") if name not in required]
    table = stacked(source, role, required, optional, naming)
    rows, offered = _rows(table)
    state, action = table.labels(rows, "state"), table.labels(rows, "action")
    subject = table.labels(rows, "subject") if "subject" in rows else None
    notes, given = [], state
    if (state := table.told_apart(given, *([] if subject is None else [subject]))) is not given:
        notes.append(
            f"Some states recur between the files of {role}. They were taken for separate occasions, and labelled "
            f"as in {state.iloc[0]!r}."
        )
    states, actions = Labels.sorted(state), Labels.sorted(action)
    place = states.find(state).astype(np.int64)
    notes += near_twins(actions, "options")
    if subject is not None:
        subjects = Labels.sorted(subject)
        place += subjects.find(subject).astype(np.int64) * len(states)
        notes += near_twins(subjects, "subjects")
    _, first, occasion = np.unique(place, return_index=True, return_inverse=True)
    names = feature_names(table, rows)
    check_limits(table.name, len(first), int(offered.sum()), len(names))

    def name_of(i: int) -> str:
        return f"state {given.iloc[i]!r}" + ("" if subject is None else f" of subject {subject.iloc[i]!r}")

    option = occasion * len(actions) + actions.find(action)
    if (i := first_of(pd.Index(option).duplicated())) is not None:
        earlier = table.at(rows.index[np.argmax(option == option[i])])
        cause = f"{name_of(i)} lists action {action.iloc[i]!r} twice, first at {earlier}."
        hint = " If states repeat across subjects, pass --column subject=NAME." if subject is None else ""
        raise table.error(rows.index[i], f"{cause} Each occasion needs a state of its own.{hint}")
    order = np.flatnonzero(offered)[np.argsort(option[offered])]
    taken: Ints = order[:0]
    if decided:
        chosen = _chosen(table, rows, offered, occasion, name_of)
        taken, count = np.flatnonzero(chosen[order]), _counts(table, rows, chosen, occasion, name_of)
        if skipped := np.sum(count == 0):
            notes.append(f"Skipped {skipped:,} occasions of {table.name} with a count of 0.")
        if to_fit and "available" not in rows:
            _check_flags(table, rows[names], chosen)
    else:  # any row of a menu may give its count
        stated = (as_text(rows["count"]) != "").to_numpy(bool) if "count" in rows else offered
        speaks = np.arange(len(rows)) == pd.Series(stated).groupby(occasion).idxmax().to_numpy()[occasion]
        count = _counts(table, rows, speaks, occasion, name_of)
    if (i := first_of(np.bincount(occasion, offered)[occasion] == 0)) is not None:
        raise table.error(rows.index[i], f"{name_of(i)} has no available option.")
    columns, values = _values(
        table, rows[names] if offered.all() else rows.loc[offered, names], occasion[offered], to_fit
    )
    place_of = (np.cumsum(offered) - 1)[order]
    for column in values.T:  # in place, as they may fill much of the memory
        column[:] = column[place_of]
    used = {*names, *required, "subject", "available", "count", *(["order"] if decided else [])}
    notes += table.notes([name for name in rows if name not in used])
    notes += [
        f"The column {name!r} of {table.name} is fitted as a feature."
        for name in names
        if to_fit and not naming.named.only and (key(name) in map(key, OURS) or says(COUNT, name))
    ]
    if left := np.sum(~offered):
        notes.append(f"Left out {left:,} rows of {table.name} for unavailable options.")
    who = None if subject is None else subject.iloc[first].to_numpy(object)
    sequence = _sequence(table, rows, occasion, first, place[first] // len(states)) if decided else first[:0]
    options = occasion[order], action.iloc[order], columns, values
    return ChoiceTable(
        table.name, state.iloc[first].to_numpy(object), who, taken, count, *options, notes, sequence
    )


def _sequence(table: Table, rows: pd.DataFrame, occasion: Ints, first: Ints, subject: Ints) -> Ints:
    """By the named order, or else as in the table. If an occasion's rows stand apart, that is no order of time."""
    if is_ordered(table):

        def sort(time: Floats) -> Ints:
            return np.lexsort((time, subject[occasion]))

        return pd.unique(occasion[sorted_by(table, rows.index.to_numpy(), times_of(rows["order"]), sort)])
    together = np.count_nonzero(np.diff(occasion)) + 1 == len(first)
    return np.lexsort((first, subject)) if together else np.arange(len(first))


def _rows(table: Table) -> tuple[pd.DataFrame, Bools]:
    """All rows, and which are available. A table that is too large is refused as soon as that shows."""
    chunks, offered, options, settled = list[pd.DataFrame](), list[Bools](), 0, None
    for chunk in read_chunks(table):
        marked = "available" in chunk
        offered.append(truths(table, chunk, "available", False) if marked else np.ones(len(chunk), bool))
        options += int(offered[-1].sum())
        check_limits(table.name, 0, options, len(names := feature_names(table, chunk)))
        if len(chunks) == 1 and not isinstance(table, Stack):  # each file of a stack has its own decimal mark
            numeric = [name for name in names if key(name) not in table.naming.named.text]
            settled = settling(chunks[0][offered[0]].iloc[:100], numeric) if numeric else None
            chunks[0] = _as_numbers(table, chunks[0], offered[0], *settled) if settled else chunks[0]
        chunks.append(_as_numbers(table, chunk, offered[-1], *settled) if settled else chunk)
    return pd.concat(chunks), np.concatenate(offered)


def _as_numbers(
    table: Table, chunk: pd.DataFrame, offered: Bools, names: list[str], settler: pd.DataFrame
) -> pd.DataFrame:
    """Text takes three times the room. The first of `names` stays text, to settle the mark of any other column."""
    values = np.full((len(chunk), len(names)), np.nan, order="F")
    values[offered] = numbers(table, pd.concat([settler, chunk[offered]]), names, advice=NOT_NUMBERS)[1:]
    # Arrow joins chunks with no copy, and can give their memory back.
    columns = (pd.arrays.ArrowExtensionArray(pa.concat_arrays([pa.array(x)])) for x in values.T[1:])
    return chunk.assign(**dict(zip(names[1:], columns, strict=True)))


def _chosen(
    table: Table, rows: pd.DataFrame, offered: Bools, occasion: Ints, name_of: Callable[[int], str]
) -> Bools:
    """(rows,) true for one available row of each occasion."""
    chosen, lines = truths(table, rows, "chosen"), rows.index
    if (i := first_of(chosen & ~offered)) is not None:
        raise table.error(lines[i], f"the option chosen in {name_of(i)} is unavailable.")
    if (i := first_of(chosen & pd.Index(np.where(chosen, occasion, -1)).duplicated())) is not None:
        both = f"here and at {table.at(lines[np.argmax(chosen & (occasion == occasion[i]))])}"
        raise table.error(
            lines[i], f"{name_of(i)} has two chosen options, {both}. An occasion has exactly one."
        )
    if (i := first_of(np.bincount(occasion, chosen)[occasion] == 0)) is not None:
        advice = (
            "Mark one, or remove its rows. If choosing none was an option, give that a row in every occasion."
        )
        alone = "has only this row, and so no chosen option. Is a label misspelled?"
        cause = f"has no chosen option. {advice}" if np.sum(occasion == occasion[i]) > 1 else alone
        raise table.error(lines[i], f"{name_of(i)} {cause}")
    return chosen


def _counts(
    table: Table, rows: pd.DataFrame, chosen: Bools, occasion: Ints, name_of: Callable[[int], str]
) -> Floats:
    """(occasions,) as the chosen rows say. The other rows agree, or are empty."""
    count = np.ones(chosen.sum())
    if "count" not in rows:
        return count
    stated = chosen | (as_text(rows["count"]) != "").to_numpy(bool)
    by_row = read_counts(table, rows, stated)
    count[occasion[chosen]] = by_row[chosen]
    if (i := first_of(stated & (by_row != count[occasion]))) is not None:
        raise table.error(
            rows.index[i],
            f"{table.written['count']} differs between the rows of {name_of(i)}, but it says how many alike "
            "decisions the whole occasion stands for. If it tallies each option, repeat the occasion, as "
            "another state, for each option that was chosen. If it is a feature, rename it.",
        )
    if not count.any():
        raise InputError(f"{table.name} has no decisions: every count is 0.")
    return count


def _check_flags(table: Table, features: pd.DataFrame, chosen: Bools) -> None:
    """As a feature, availability would get an endless weight."""
    for name in features:
        yes = yes_or_no(features[name]) if says(FLAGS["available"], name) else None
        if yes is not None and len(np.unique(yes[chosen])) == 1:
            raise InputError(
                f"{table.name} has a column {name!r}. If it is true where the option was on offer, pass "
                f"--column available={quoted(name)}. If it is a feature, rename it. Otherwise pass "
                f"--ignore {quoted(name)}."
            )


def _values(table: Table, features: pd.DataFrame, occasion: Ints, to_fit: bool) -> tuple[list[str], Floats]:
    names, named = list(features), table.naming.named
    if not (names or named.only):
        raise InputError(f"{table.name} has no feature columns. Add a column of numbers for each feature.")
    peer = np.unique(occasion, return_index=True)[1][occasion]  # the first option of the same occasion
    if to_fit and len(peer) == occasion.max() + 1:
        raise InputError(
            f"Every occasion of {table.name} has one option. It needs a row for each option, chosen or not, "
            "and those of an occasion share their state."
        )

    def check_varies(name: str, column: np.ndarray) -> None:
        weighted = not (named.only or {key(name), key(name.partition("=")[0])} & named.plain)
        if to_fit and weighted and (column == column[peer]).all():
            raise InputError(_never_varies(table, name))

    for name in names:  # as text first, since a subject's name is no number
        if features[name].dtype.kind != "f":
            check_varies(name, pd.factorize(features[name])[0])
    names, values = with_text(
        table, features, names, lambda own: feature_values(table, features, own, NOT_NUMBERS)
    )
    for name, column in zip(names, values.T, strict=True):
        check_varies(name, column)
    return names, values


def _never_varies(table: Table, name: str) -> str:
    shown = quoted(name)
    if says(COUNT, name):
        advice = (
            f"If it says how many decisions the occasion stands for, pass --column count={shown}. Sampling "
            "weights are not supported."
        )
    elif "subject" in table.written:
        advice = "If it describes the subject, put it in a table for --subjects."
    else:
        advice = f"If it says who decided, pass --column subject={shown}."
    return (
        f"The column {name!r} of {table.name} never varies within an occasion, so it cannot be a feature. "
        f"{advice} If it is the occasion's time, pass --column order={shown}. To leave it out, pass --ignore {shown}."
    )
