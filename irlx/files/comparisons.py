"""The comparisons table: better, worse, and perhaps subject and count."""

from dataclasses import replace

import numpy as np
import pandas as pd

from irlx.data.decisions import Decisions
from irlx.data.labels import Labels
from irlx.data.paths import Paths
from irlx.data.study import Compared
from irlx.errors import InputError
from irlx.files.chunks import read_chunks
from irlx.files.demos import near_twins, read_counts
from irlx.files.misnamed import check_outcomes
from irlx.files.naming import Naming
from irlx.files.paths import find_paths
from irlx.files.table import Sources, first_of, stacked

MOST_COMPARISONS = 100_000  # distinct ones


def read_comparisons(
    source: Sources, paths: Paths, labels: Labels, seen: Decisions, naming: Naming | None = None
) -> tuple[Compared, Decisions, list[str]]:
    """With `seen`, whose subjects gain those who only compared, and notes."""
    table = stacked(source, "comparisons", ["better", "worse"], ["subject", "count"], naming)
    rows = pd.concat(read_chunks(table))
    check_outcomes(table, rows)
    better, worse = (find_paths(table, table.labels(rows, name), labels) for name in ("better", "worse"))
    if (i := first_of(better == worse)) is not None:
        raise table.error(rows.index[i], f"path {labels[better[i]]!r} is compared with itself.")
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
    found = Compared.tallied(paths, labels, better, worse, subject, count)
    if not 0 < len(found.count) <= MOST_COMPARISONS:
        raise InputError(
            f"{table.name} has {len(found.count):,} distinct comparisons. It needs from 1 to {MOST_COMPARISONS:,}."
        )
    if idle := len(labels) - len(np.union1d(found.better, found.worse)):
        notes.append(f"{idle:,} of the {len(labels):,} paths are in no comparison, and so say nothing.")
    return found, seen, notes
