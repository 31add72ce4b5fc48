"""The comparisons table: better and worse, or first, second and winner; and perhaps subject, count and weight."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.arrays import Bools
from irlx.data.decisions import Decisions
from irlx.data.labels import Labels, as_text, key
from irlx.data.paths import Paths
from irlx.data.study import Compared
from irlx.errors import InputError
from irlx.files.categories import blanks
from irlx.files.chunks import read_chunks
from irlx.files.demos import near_twins, read_counts
from irlx.files.misnamed import check_outcomes
from irlx.files.naming import Naming
from irlx.files.paths import find_paths
from irlx.files.table import Sources, Table, first_of, stacked
from irlx.files.weights import read_weights

MOST_COMPARISONS, MOST_OF_ITEMS = 100_000, 5_000_000  # distinct ones
SIDES = ("better", "worse", "first", "second", "winner")
TIE = r"(ties?|tied|draw|same|equal)(\(.*\))?"


class Answers(NamedTuple):
    """A row each."""

    table: Table
    rows: pd.DataFrame  # with `better` and `worse` as text
    tie: Bools


def open_comparisons(source: Sources, naming: Naming | None = None) -> Answers:
    table = stacked(source, "comparisons", (), [*SIDES, "subject", "count", "weight"], naming, SIDES)
    rows = pd.concat(read_chunks(table))
    needed = SIDES[:2] if {"better", "worse"} & {*rows} or not {*SIDES} & {*rows} else SIDES[2:]
    for name in (name for name in needed if name not in rows):
        raise table.lacks(name, "better, worse; or with first, second, winner")
    table.others += [name for name in SIDES if name in rows and name not in needed]
    check_outcomes(table, rows)
    first, second = (table.labels(rows, name) for name in needed[:2])
    if "winner" not in needed:
        return Answers(table, rows.assign(better=first, worse=second), np.zeros(len(rows), bool))
    winner = as_text(rows["winner"])
    codes, distinct = pd.factorize(winner)
    words = pd.Series([key(word) for word in distinct], dtype=object)
    by_name = [words.isin([side, key(table.written[side])]).to_numpy()[codes] for side in needed[:2]]
    by_name.append(words.str.fullmatch(TIE).to_numpy(bool)[codes])
    labels = Labels.sorted(first, second)
    by_label = [labels.find(winner) == labels.find(side) for side in (first, second)]
    wins, loses, tie = by_name[0] | by_label[0], by_name[1] | by_label[1], by_name[2]
    skipped = blanks(table, winner) & ~(wins | loses)
    if (i := first_of(1 * wins + loses + tie + skipped != 1)) is not None and first.iloc[i] != second.iloc[i]:
        names = first.iloc[i], second.iloc[i], table.written["first"], table.written["second"]
        ways = f"{', '.join(map(repr, names))} or 'tie'"
        cause = "which could mean two of" if wins[i] or loses[i] else "and must be one of"
        raise table.error(rows.index[i], f"{table.written['winner']} is {winner.iloc[i]!r}, {cause} {ways}.")
    if skipped.any():
        table.remarks.append(f"Skipped {skipped.sum():,} rows of {table.name} with no winner.")
    rows = rows.assign(better=first.mask(loses, second), worse=second.mask(loses, first))
    return Answers(table, rows[~skipped], tie[~skipped])


def read_comparisons(
    answers: Answers, paths: Paths, labels: Labels, seen: Decisions, items: bool = False
) -> tuple[Compared, Decisions, list[str]]:
    """With `seen`, whose subjects gain those who only compared, and notes."""
    (table, rows, tie), what = answers, "item" if items else "path"
    better, worse = (find_paths(table, rows[name], labels, what) for name in ("better", "worse"))
    if (i := first_of(better == worse)) is not None:
        raise table.error(rows.index[i], f"{what} {labels[better[i]]!r} is compared with itself.")
    count = read_counts(table, rows, better >= 0)
    notes, subject = table.notes(table.others), 0 * better
    if len(seen.pair) and bool(seen.subjects) != ("subject" in rows):
        has, lacks = ("the demonstrations", table.name)[:: 1 if seen.subjects else -1]
        raise InputError(
            f"There is a `subject` column in {has}, but none in {lacks}. Add one, or pass --ignore subject to "
            "fit one agent."
        )
    if "subject" in rows:
        names = table.labels(rows, "subject")
        new = names[(count > 0) & (Labels(seen.subjects).find(names) < 0)]
        seen = replace(seen, subjects=(*seen.subjects, *new.unique()))
        if len(seen.pair) and len(new):
            notes.append(
                f"{new.nunique():,} subjects of {table.name}, such as {new.iloc[0]!r}, made no decision."
            )
        subject = Labels(seen.subjects).find(names)
        notes += near_twins(Labels(seen.subjects), "subjects")
    weight = read_weights(table, rows, count) if table.is_weighted else None
    ties = tie if (tie & (count > 0)).any() else None
    found = Compared(
        paths, labels, better, worse, subject, count * (1 if weight is None else weight), ties, weight
    ).tallied()
    most = MOST_OF_ITEMS if items else MOST_COMPARISONS
    if not 0 < len(found.count) <= most:
        raise InputError(
            f"{table.name} has {len(found.count):,} distinct comparisons. It needs from 1 to {most:,}."
        )
    if found.tied.all():
        raise InputError(f"Every comparison of {table.name} is a tie, so none says what is better.")
    if not items and (idle := len(labels) - len(np.union1d(found.better, found.worse))):
        notes.append(f"{idle:,} of the {len(labels):,} paths are in no comparison, and so say nothing.")
    return found, seen, notes
