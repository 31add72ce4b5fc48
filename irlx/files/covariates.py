"""The subjects table: subject, and then covariates. Text makes groups, and numbers make slopes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Floats, Ints
from irlx.data.labels import Labels, as_text
from irlx.data.study import Covariates
from irlx.errors import InputError
from irlx.files.categories import blanks, levels_of
from irlx.files.chunks import read_chunks
from irlx.files.features import feature_names, feature_values
from irlx.files.naming import Naming, quoted
from irlx.files.table import Source, Table, first_of

MAX_TERMS = 50
COLLINEAR = 1e-6  # of a term's spread, at most, is left by the terms before it


def open_subjects(source: Source, naming: Naming | None = None) -> tuple[Table, pd.DataFrame]:
    """Its rows hold `subject` and the covariates."""
    table = Table(source, "subjects", ["subject"], (), naming)
    rows = pd.concat(read_chunks(table))
    if not (names := feature_names(table, rows)):
        raise InputError(f"{table.name} has no covariates. Add a column for each, beside `subject`.")
    table.remarks = table.notes([name for name in table.others if name not in names])
    return table, rows[["subject", *names]]


def are_complete(table: Table, rows: pd.DataFrame, subjects: Sequence[str]) -> Bools:
    """Which of the `subjects` have a row, and no missing value."""
    listed = Labels.sorted(subject := table.labels(rows, "subject"))
    gaps = np.any([blanks(table, rows[name]) for name in rows], axis=0)
    return np.r_[np.bincount(listed.find(subject), gaps) == 0, False][_places(listed, subjects)]


def _places(listed: Labels, wanted: Sequence[str]) -> Ints:
    """`001` in one table is `1` in another, as spreadsheets drop the zeros, unless that would join two subjects."""
    text = pd.Series(list(wanted), dtype="string[pyarrow]")
    found, theirs, ours = (
        listed.find(text),
        *(x.str.replace(r"^0+([0-9]+)$", r"\1", regex=True) for x in (listed.names, text)),
    )
    if theirs.is_unique and ours.nunique() == text.nunique():
        return np.where(found < 0, Labels(theirs).find(ours), found)
    return found


def read_covariates(
    table: Table, rows: pd.DataFrame, fitted: Sequence[str], held_out: Sequence[str] = ()
) -> Covariates:
    """Only the rows of those subjects are checked, as one who dropped out may well have empty cells."""
    names, notes = list(rows.columns[1:]), list(table.remarks)
    rows, first, place = _match(table, rows, [*fitted, *held_out], notes)
    levels = {name: found for name in names if (found := _levels(table, rows, name))}
    slopes = [name for name in names if name not in levels]
    cells = dict(zip(slopes, feature_values(table, rows, slopes, short=True).T, strict=True))
    cells |= {name: found.find(as_text(rows[name])) for name, found in levels.items()}
    own = place[: len(fitted)]
    for name in names:
        _check_column(table, rows, name, cells[name], first, own, name in levels)
    _check_count(table, {name: len(levels[name]) - 1 if name in levels else 1 for name in names}, len(fitted))
    terms: list[tuple[str, str, np.ndarray]] = []  # each with its base, and its value in each row
    for name in names:
        if name in levels:
            base, *others = levels[name].names
            terms += [(f"{name}={x}", f"{name}={base}", cells[name] == j) for j, x in enumerate(others, 1)]
            notes.append(f"The groups of {name!r} are compared with {base!r}.")
            continue
        terms.append((name, "", cells[name]))
        if 3 <= len(codes := np.unique(cells[name][own])) <= 6 and (codes == np.rint(codes)).all():
            notes.append(
                f"{name!r} holds only {len(codes)} whole numbers, and is fitted as a slope. If they are codes "
                f"for groups, pass --category {quoted(name)}."
            )
    titles, bases, columns = zip(*terms, strict=True)
    values, held = np.split(np.column_stack(columns)[place].astype(float), [len(fitted)])
    _check_rank(table, titles, values)
    return Covariates(list(titles), values, held, np.array(bases) != "", tuple(notes), bases)


def _match(
    table: Table, rows: pd.DataFrame, wanted: list[str], notes: list[str]
) -> tuple[pd.DataFrame, Ints, Ints]:
    """The rows of the `wanted`; for each of those rows, its subject's first; and the first of each wanted."""
    subject = table.labels(rows, "subject")
    listed = Labels.sorted(subject)
    found = _places(listed, wanted)
    if missing := list(dict.fromkeys(wanted[i] for i in np.flatnonzero(found < 0))):
        more = f" It lacks {len(missing) - 1:,} more." if len(missing) > 1 else ""
        nearest = listed.nearest(missing[0])
        raise InputError(
            f"{table.name} has no row for subject {missing[0]!r}. The nearest is {nearest!r}.{more} "
            "To leave such subjects out, pass --drop-incomplete."
        )
    if len(idle := np.setdiff1d(np.arange(len(listed)), found)):
        shown = ", ".join(listed.take(idle[:5])) + (", ..." if len(idle) > 5 else "")
        notes.append(f"Left out {len(idle):,} subjects of {table.name} with no decision to fit: {shown}.")
    number = listed.find(subject)
    needed = np.isin(number, found)
    distinct, first, inverse = np.unique(number[needed], return_index=True, return_inverse=True)
    return rows[needed], first[inverse], first[np.searchsorted(distinct, found)]


def _levels(table: Table, rows: pd.DataFrame, name: str) -> Labels | None:
    """A column's groups, or None if it holds numbers."""
    if (i := first_of(blanks(table, rows[name]))) is not None:
        cell = as_text(rows[name]).iloc[i]
        raise table.error(
            rows.index[i],
            f"{name} is {repr(cell) + ', which means missing' if cell else 'empty'}. Every subject who decided needs a "
            f"value. Give one, leave such subjects out with --drop-incomplete, or pass {table.ignoring(name)}.",
        )
    if (levels := levels_of(table, rows, name)) is None and name == "spread":
        raise InputError(f"{table.name}: `spread` names the sd between subjects. Rename that column.")
    return levels


def _check_column(
    table: Table, rows: pd.DataFrame, name: str, cells: np.ndarray, first: Ints, own: Ints, is_group: bool
) -> None:
    """`cells` are numbers or levels, `first` each row's subject's first row, and `own` the fitted subjects' rows."""
    text, subject, lines = as_text(rows[name]), as_text(rows["subject"]), rows.index
    if (i := first_of(cells != cells[first])) is not None:
        both = f"{text.iloc[i]!r} here, and {text.iloc[first[i]]!r} at {table.at(lines[first[i]])}"
        raise table.error(lines[i], f"subject {subject.iloc[i]!r} is listed twice: {name} is {both}.")
    if not np.ptp(cells[own]):
        raise InputError(
            f"The column {name!r} of {table.name} never varies: it is {text.iloc[own[0]]!r} for every fitted "
            f"subject, so it can have no effect. Pass --ignore {quoted(name)}."
        )
    if is_group and (i := first_of(~np.isin(cells, cells[own]))) is not None:
        cause = f"the held-out subject {subject.iloc[i]!r} has {name} {text.iloc[i]!r}"
        raise table.error(lines[i], f"{cause}, which no fitted subject has, so its effect is unknown.")


def _check_count(table: Table, widths: dict[str, int], subjects: int) -> None:
    terms, widest = sum(widths.values()), max(widths, key=widths.__getitem__)
    if terms + 1 < subjects and terms <= MAX_TERMS:
        return
    cause = f"makes {terms:,} terms, and the limit is {MAX_TERMS}"
    if terms + 1 >= subjects:
        cause = (
            f"makes {terms + 1:,} terms, counting the mean, for {subjects:,} subjects. There must be fewer "
            "terms than subjects"
        )
    advice = "Leave columns out with --ignore."
    if widths[widest] > 1:
        advice = (
            f"The column {widest!r} holds text, and so makes {widths[widest] + 1:,} groups. If it is a name "
            f"or a remark, pass --ignore {quoted(widest)}."
        )
    raise InputError(f"{table.name} {cause}. {advice}")


def _check_rank(table: Table, terms: tuple[str, ...], values: Floats) -> None:
    centred = values - values.mean(axis=0)
    centred /= np.abs(centred).max(axis=0)  # or the squares of tiny numbers would be 0
    r = np.linalg.qr(centred / np.linalg.norm(centred, axis=0)).R
    if (j := first_of(np.abs(r.diagonal()) < COLLINEAR)) is not None:
        parts = np.flatnonzero(np.abs(np.linalg.solve(r[:j, :j], r[:j, j])) > 100 * COLLINEAR)
        raise InputError(
            f"{table.name}: {terms[j]!r} is collinear with {', '.join(repr(terms[i]) for i in parts)} and the "
            "constant among the fitted subjects, so their effects cannot be told apart. Leave one of those "
            "columns out with --ignore."
        )
