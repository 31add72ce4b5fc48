"""A table of the user's: which of its columns are ours, and how to point at one of its rows."""

import os
import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from irlx.arrays import Ints
from irlx.data.labels import Labels, as_text, key
from irlx.errors import InputError
from irlx.files.naming import Naming, quoted

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Sources: TypeAlias = Source | Sequence[Source]  # several are stacked
Names = Sequence[str]
NAMELESS = re.compile(r"|Unnamed: 0|__index_level_\d+__")


def first_of(bad: ArrayLike) -> int | None:
    """The position of the first that is true, if any is."""
    bad = np.asarray(bad, dtype=bool)
    return int(bad.argmax()) if bad.any() else None


def two_spellings(what: str, one: str, twin: str) -> str:
    advice = "Spell it one way or, if they differ, tell them apart by more than that."
    return f"{what} {one!r} is also written {twin!r}. {advice}"


class Table:
    """It has the `required` columns, and perhaps `optional` and other ones. `read_chunks` gives its rows."""

    def __init__(
        self,
        source: Source,
        role: str,
        required: Names,
        optional: Names = (),
        naming: Naming | None = None,
        any_of: Names = (),
    ):
        """With none `required`, its header is the line that has `any_of` those columns."""
        if not isinstance(source, str | os.PathLike | pd.DataFrame):
            raise InputError(f"{role} must be a DataFrame or a file's path, not {type(source).__name__}.")
        self.source, self.role, self.naming = source, role, naming or Naming()
        self.required, self.known, self.any_of = required, (*required, *optional), any_of
        self.header: list[str] = []
        self.name = role if isinstance(source, pd.DataFrame) else os.fspath(source)
        self.unit, self.separator = "row", ""
        self.others: list[str] = []  # the named columns that are neither required nor optional
        self.written: dict[str, str] = {}  # the user's name for each column of a chunk
        self._unread: list[str] = []
        self._ignored: list[str] = []
        self.remarks: list[str] = []  # on how the file was read
        self.emptied: dict[str, list[pd.Index]] = {}  # by column, the lines that held a code of --missing

    def notes(self, unused: Names) -> list[str]:
        """What was left out, given the columns of the chunks that the caller has not used."""
        left_out = {
            "Unused columns of": [*(self.written[name] for name in unused), *self._unread],
            "Ignored on request in": self._ignored,
        }
        # One file may serve in two roles, and each uses other columns.
        which = self.role if self.name == self.role else f"{self.role} ({self.name})"
        said = self.remarks + [f"{how} {which}: {', '.join(x)}." for how, x in left_out.items() if x]
        return said + [
            f"Took {sum(map(len, lines)):,} cells of {self.written[name]!r} in {which} for missing, on request."
            for name, lines in self.emptied.items()
            if name not in unused
        ]

    def at(self, line: int) -> str:
        """For a message about another row."""
        return f"{self.unit} {line}"

    def error(self, line: int, cause: str) -> InputError:
        for name, lines in self.emptied.items():
            if f"{name} is empty" in cause and any(line in some for some in lines):
                cause += " It holds a code of --missing. To limit a code to one column, write --missing COLUMN=TEXT."
        return InputError(f"{self.name}, {self.unit} {line}: {cause}")

    def ignoring(self, name: str) -> str:
        """The option that leaves out a column, and no feature or named column of another table with it."""
        elsewhere = {*map(key, self.naming.columns.values())}
        elsewhere |= set() if self.role == "features" else self.naming.features
        return f"--ignore {quoted(f'{self.role}:{name}' if key(name) in elsewhere else name)}"

    def file_of(self, lines: ArrayLike) -> Ints:
        """The number of each line's file."""
        return np.zeros(np.shape(lines), np.int64)

    def file_name(self, line: int) -> str:
        return self.name

    def told_apart(self, labels: pd.Series, *owners: pd.Series) -> pd.Series:
        """`labels`, by line, each after its file's name if any recurs between files with the same `owners`."""
        return labels

    def refuse(self, lines: ArrayLike, bad: ArrayLike, cause: str) -> None:
        """Raise `cause` for the first of the `lines` that is `bad`, if any is."""
        if (i := first_of(bad)) is not None:
            raise self.error(np.asarray(lines)[i], cause)

    def labels(self, rows: pd.DataFrame, column: str) -> pd.Series:
        """A column as text, with no cell empty."""
        text = as_text(rows[column])
        if (i := first_of(text == "")) is not None:
            lost = rows[column].isna().iloc[i]  # which no cell of a text file is
            advice = " To keep a label such as NA, give pandas keep_default_na=False." if lost else ""
            raise self.error(rows.index[i], f"the {column} is empty.{advice}")
        return text

    def distinct(self, rows: pd.DataFrame, column: str) -> Labels:
        """The labels of a column that has no other table to be checked against, so each must have one spelling."""
        text = self.labels(rows, column).drop_duplicates()
        labels = Labels(text)
        if again := labels.respelled():
            twin, i = again[0]
            raise self.error(text.index[i], f"the {two_spellings(column, labels[i], labels[twin])}")
        return Labels.sorted(text)

    def score(self, cells: Names) -> float:
        """How well `cells` serve as the header, from 0 to 1."""
        ours = self.naming.match([cell.strip() for cell in cells], self.required or self.any_of).ours
        found, needed = {name for name, _ in ours}, len(self.required) or 1
        wide = len({key(cell) for cell in cells} - {""}) > 1
        return (2 * min(len(found), needed) + wide) / (2 * needed + 1)

    def match_header(self, header: Sequence[object]) -> dict[str, int]:
        """The position of each column to read, by the name to use. A saved row index has no name."""
        cells = list(as_text(pd.Series([str(cell) for cell in header], dtype=object)))
        ours, ignored, displaced = self.naming.match(cells, self.known, self.role)
        taken = {*(i for _, i in ours), *ignored, *displaced}
        others = [
            (cell, i) for i, cell in enumerate(cells) if i not in taken and not NAMELESS.fullmatch(cell)
        ]
        found = pd.Index([name for name, _ in ours + others])
        self.header = cells
        if missing := [name for name in self.required if name not in found]:
            raise self.lacks(missing[0], ", ".join(self.required))
        if found.has_duplicates:
            raise InputError(f"{self.name} has two columns named {found[found.duplicated()][0]!r}.")
        self.naming.tick_off(self.role, cells, self.known)
        self.others = [name for name, _ in others]
        self.written = {name: cells[i] for name, i in ours + others}
        self._ignored = [cells[i] for i in ignored]
        self._unread += [cells[i] for i in displaced if cells[i] not in self._unread]
        return dict(sorted(ours + others, key=lambda column: column[1]))

    @property
    def is_weighted(self) -> bool:
        """A column called `weight` is ours only once it has been named."""
        return "weight" in self.written and "weight" not in self.others

    def lacks(self, column: str, needed: str) -> InputError:
        yours = self.naming.columns.get(column)
        advice = f"Nor has it {yours!r}." if yours else f"Name yours with --column {column}=NAME."
        return InputError(
            f"{self.name} has no column {column!r}. It needs a header with {needed}, "
            f"and has: {', '.join(filter(None, self.header))[:200] or 'nothing'}. {advice}"
        )

    def wants_index(self, levels: Sequence[object], columns: Sequence[object]) -> bool:
        """Whether a pandas index holds a column of ours."""
        names = [str(level) for level in levels if level is not None and level not in columns]
        wanted = bool(self.naming.match(names, self.known).ours)
        self._unread += [] if wanted else names
        return wanted


class Stack(Table):
    """Several tables with the same columns, as one. Its lines count on from each table into the next."""

    def __init__(self, parts: list[Table]) -> None:
        first, second, *rest = self.parts = parts
        super().__init__(first.source, first.role, first.required, (), first.naming)
        self.known, self.above = first.known, [0]  # the lines above each of the parts read so far
        seen: dict[object, Table] = {}
        for number, part in enumerate(parts, 1):
            if isinstance(part.source, pd.DataFrame):
                part.name, identity = f"{part.role} {number}", id(part.source)
            else:
                identity = os.stat(part.name)[1:3] if os.path.exists(part.name) else part.name  # type: ignore[assignment]
            if (earlier := seen.setdefault(identity, part)) is not part:
                also = "" if earlier.name == part.name else f", once as {earlier.name}"
                raise InputError(f"{part.name} is given twice{also}, so its rows would count twice.")
        self.name = f"the stack of {first.name} and {f'{len(rest) + 1:,} more' if rest else second.name}"

    def _locate(self, line: int) -> tuple[Table, int]:
        number = bisect_left(self.above, line) - 1
        return self.parts[number], line - self.above[number]

    def at(self, line: int) -> str:
        part, line = self._locate(line)
        return f"{part.at(line)} of {part.name}"

    def error(self, line: int, cause: str) -> InputError:
        part, line = self._locate(line)
        return part.error(line, cause)

    def file_name(self, line: int) -> str:
        return self._locate(line)[0].name

    def lacks(self, column: str, needed: str) -> InputError:
        return self.parts[0].lacks(column, needed)

    def file_of(self, lines: ArrayLike) -> Ints:
        return np.searchsorted(self.above, np.asarray(lines)) - 1

    def notes(self, unused: Names) -> list[str]:
        """A note that is the same for every file is given once."""
        said: dict[str, list[str]] = {}
        for part in self.parts:
            for note in part.notes(
                [own for name in unused if (own := self.name_in(part, name)) in part.written]
            ):
                said.setdefault(note.replace(part.name, "each file"), []).append(note)
        every = len(self.parts)
        notes = self.remarks + [
            note for alike, each in said.items() for note in ([alike] if len(each) == every else each)
        ]
        if "subject" not in self.written:
            notes.append(
                f"The {every:,} files of {self.role} have no `subject` column, so they were pooled as one agent. "
                "If they are from several, the intervals may be too narrow: add that column."
            )
        return notes

    def told_apart(self, labels: pd.Series, *owners: pd.Series) -> pd.Series:
        file, label = self.file_of(labels.index), pd.MultiIndex.from_arrays([labels, *owners]).factorize()[0]
        if len(np.unique(label * len(self.parts) + file)) == label.max() + 1:
            return labels
        names = pd.Series([f"{part.name}: " for part in self.parts], dtype=labels.dtype)
        return names.take(file).set_axis(labels.index) + labels

    def name_in(self, part: Table, name: str) -> str:
        """Of one of our columns, which a part may spell otherwise."""
        alike = [own for own in part.others if key(own) == key(name) and own not in self.written]
        return alike[0] if name not in part.written and len(alike) == 1 else name


def stacked(
    sources: Sources, role: str, required: Names, optional: Names, naming: Naming | None, any_of: Names = ()
) -> Table:
    """One table, or a list of them."""
    each, naming = sources if isinstance(sources, list | tuple) else [sources], naming or Naming()
    if not (parts := [Table(source, role, required, optional, naming, any_of) for source in each]):
        raise InputError(f"{role} is an empty list. Give at least one table.")
    return Stack(parts) if len(parts) > 1 else parts[0]
