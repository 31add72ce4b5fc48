"""Read a CSV, Excel or Parquet file or a DataFrame in chunks, remembering where each row came from."""

import csv
import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from pyarrow import parquet

from irlx.errors import InputError
from irlx.files import delimited
from irlx.files.delimited import DAMAGED, HEADER_WITHIN, find_header, has_row_names, opener
from irlx.files.labels import as_text
from irlx.files.naming import Naming, key
from irlx.files.workbook import read_sheet

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

MAX_ROWS = 50_000_000
CHUNK_CELLS = 300_000


class Table:
    """A table with the `required` columns, and perhaps `optional` and other ones.

    Chunks are indexed by line in a CSV file, and by row, from 1, otherwise. Empty rows are left out.
    """

    def __init__(
        self,
        source: Source,
        role: str,
        required: Sequence[str],
        optional: Sequence[str] = (),
        naming: Naming | None = None,
    ):
        if not isinstance(source, str | os.PathLike | pd.DataFrame):
            raise InputError(f"{role} must be a DataFrame or a file's path, not {type(source).__name__}.")
        self.source, self.role, self.naming = source, role, naming or Naming()
        self.required, self.known = required, (*required, *optional)
        self.name = role if isinstance(source, pd.DataFrame) else os.fspath(source)
        self.unit, self.separator = "row", ""
        self.others: list[str] = []  # the named columns that are neither required nor optional
        self.written: dict[str, str] = {}  # the user's name for each column of a chunk
        self._unread: list[str] = []
        self._ignored: list[str] = []
        self._notes: list[str] = []

    def notes(self, unused: Sequence[str]) -> list[str]:
        """What was left out, given the columns of the chunks that the caller has not used."""
        left_out = {
            "Unused columns of": [*(self.written[name] for name in unused), *self._unread],
            "Ignored on request in": self._ignored,
        }
        # One file may serve in two roles, and each uses other columns.
        which = self.role if self.name == self.role else f"{self.role} ({self.name})"
        return self._notes + [f"{how} {which}: {', '.join(x)}." for how, x in left_out.items() if x]

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.name}, {self.unit} {line}: {cause}")

    def refuse(self, lines: ArrayLike, bad: ArrayLike, cause: Callable[[int], str]) -> None:
        """Raise `cause(position)` for the first position that is `bad`, if any is."""
        if np.any(bad := np.asarray(bad, dtype=bool)):
            first = int(bad.argmax())
            raise self.error(np.asarray(lines)[first], cause(first))

    def labels(self, rows: pd.DataFrame, column: str) -> pd.Series:
        """A column as text, with no cell empty."""
        text = as_text(rows[column])
        advice = " To keep a label such as NA, give pandas keep_default_na=False."
        advice = advice if isinstance(self.source, pd.DataFrame) else ""
        self.refuse(rows.index, text == "", lambda _: f"the {column} is empty.{advice}")
        return text

    def whole(self) -> pd.DataFrame:
        return pd.concat(self.chunks())

    def chunks(self) -> Iterator[pd.DataFrame]:
        empty = True
        try:
            for chunk in self._read():
                filled = np.zeros(len(chunk), bool)
                for _, column in chunk.items():
                    if not filled.all():
                        filled |= np.asarray(as_text(column) != "", dtype=bool)
                if filled.any():
                    empty = False
                    yield chunk[filled]
        except UnicodeDecodeError:
            raise InputError(f"{self.name} is not UTF-8 text. Save it as 'CSV UTF-8' or Parquet.") from None
        except (OSError, pa.ArrowException, *DAMAGED) as error:
            raise InputError(f"Cannot read {self.name}: {getattr(error, 'strerror', '') or error}") from None
        if empty:
            raise InputError(f"{self.name} has no rows below its header.")

    def _read(self) -> Iterator[pd.DataFrame]:
        if isinstance(self.source, pd.DataFrame):
            return self._frame(self.source)
        suffix = Path(self.name).suffix.lower()
        if suffix in (".parquet", ".pq"):
            return self._parquet()
        return self._excel() if suffix in (".xlsx", ".xlsm") else self._csv()

    def _check_length(self, rows: int) -> None:
        if rows > MAX_ROWS:
            raise InputError(f"{self.name} has more than {MAX_ROWS:,} rows, which is the limit.")

    def _score(self, cells: Sequence[str]) -> float:
        """How well `cells` serve as the header, from 0 to 1."""
        found = {name for name, _ in self.naming.match([cell.strip() for cell in cells], self.required).ours}
        wide = len({key(cell) for cell in cells} - {""}) > 1
        return (2 * len(found) + wide) / (2 * len(self.required) + 1)

    def _columns(self, header: Sequence[object]) -> dict[str, int]:
        """The position of each column to read, by the name to use. A saved row index has no name."""
        cells = list(as_text(pd.Series([str(cell) for cell in header], dtype=object)))
        ours, ignored, displaced = self.naming.match(cells, self.known)
        taken = {*(i for _, i in ours), *ignored, *displaced}
        others = [
            (cell, i)
            for i, cell in enumerate(cells)
            if i not in taken and not re.fullmatch(r"|Unnamed: 0|__index_level_\d+__", cell)
        ]
        found = pd.Index([name for name, _ in ours + others])
        if missing := [name for name in self.required if name not in found]:
            yours = self.naming.columns.get(missing[0])
            advice = f"Nor has it {yours!r}." if yours else f"Name yours with --column {missing[0]}=NAME."
            raise InputError(
                f"{self.name} has no column {missing[0]!r}. It needs a header with {', '.join(self.required)}, "
                f"and has: {', '.join(filter(None, cells))[:200] or 'nothing'}. {advice}"
            )
        if found.has_duplicates:
            raise InputError(f"{self.name} has two columns named {found[found.duplicated()][0]!r}.")
        self.naming.tick_off(self.role, cells, self.known)
        self.others = [name for name, _ in others]
        self.written = {name: cells[i] for name, i in ours + others}
        self._ignored = [cells[i] for i in ignored]
        self._unread += [cells[i] for i in displaced if cells[i] not in self._unread]
        return dict(sorted(ours + others, key=lambda column: column[1]))

    def _wants_index(self, levels: Sequence[object], columns: Sequence[object]) -> bool:
        """Whether a pandas index holds a column of ours."""
        names = [str(level) for level in levels if level is not None and level not in columns]
        wanted = bool(self.naming.match(names, self.known).ours)
        self._unread += [] if wanted else names
        return wanted

    def _frame(self, frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
        if self._wants_index(frame.index.names, list(frame.columns)):
            frame = frame.reset_index([name for name in frame.index.names if name not in (None, *frame)])
        step = CHUNK_CELLS // max(1, frame.shape[1]) + 1
        return self._typed((frame.iloc[i : i + step] for i in range(0, len(frame), step)), len(frame))

    def _parquet(self) -> Iterator[pd.DataFrame]:
        with parquet.ParquetFile(self.source) as file:
            schema, length = file.schema_arrow, file.metadata.num_rows
            # pandas stores an index such as 0, 1, 2 as a range, with no column.
            counted = {
                index["name"]: range(index["start"], index["stop"], index["step"])
                for index in (schema.pandas_metadata or {}).get("index_columns", ())
                if isinstance(index, dict) and self._wants_index([index["name"]], schema.names)
            }

            def parts() -> Iterator[pd.DataFrame]:
                done = 0
                for batch in file.iter_batches(CHUNK_CELLS // max(1, len(schema)) + 1):
                    part = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                    for name, index in counted.items():
                        if len(index) == length:  # otherwise the rows were changed outside pandas
                            part[name] = index[done : done + len(part)]
                    done += len(part)
                    yield part

            yield from self._typed(parts(), length)

    def _typed(self, parts: Iterator[pd.DataFrame], length: int) -> Iterator[pd.DataFrame]:
        self._check_length(length)
        first = 1
        for part in parts:
            names = self._columns(list(part.columns))
            part = part.iloc[:, list(names.values())].set_axis(list(names), axis=1)
            yield part.set_axis(pd.RangeIndex(first, first + len(part)))
            first += len(part)

    def _excel(self) -> Iterator[pd.DataFrame]:
        top, rows, self._notes = read_sheet(self.name, self.role, self._score)
        columns = list(zip_longest(*rows[top:], fillvalue=""))
        header = [column[0] for column in columns]
        names, lines = self._columns(header), np.arange(top + 1, len(rows)) + 1
        yield self._named([column[1:] for column in columns], header, names, lines)

    def _csv(self) -> Iterator[pd.DataFrame]:
        self.unit, open_file = "line", opener(self.name)
        if open_file is not open or os.path.getsize(self.name) > MAX_ROWS:
            with open_file(self.name, "rb") as raw:  # count first, so that the refusal is quick
                lines = -1
                while block := raw.read(1 << 22):
                    self._check_length(lines := lines + block.count(b"\n"))
        with open_file(self.name, "rt", encoding="utf-8-sig", newline="") as file:
            head = list(islice(file, 2 * HEADER_WITHIN))
            try:
                top, header, self.separator = find_header(head[:HEADER_WITHIN], self._score)
                if has_row_names(head := head[top + 1 :], len(header), self.separator):
                    header = ["", *header]
                    self._notes.append(f"Took the first cell of each row of {self.name} for R's row name.")
            except csv.Error as error:
                raise InputError(f"Cannot read {self.name}: {error}.") from None
            yield from self._body(chain(head, file), header, top + 1)

    def _body(self, text: Iterator[str], header: list[str], top: int) -> Iterator[pd.DataFrame]:
        names = self._columns(header)
        reader = delimited.reader(text, self.separator)
        done, width = top, sum(bool(cell.strip()) for cell in header)
        rows: list[tuple[Any, ...]]
        while True:
            try:
                rows = [(reader.line_num, *row) for row in islice(reader, CHUNK_CELLS // len(header) + 1)]
            except csv.Error as error:
                raise self.error(top + reader.line_num, f"{error}. Is a quote above left open?") from None
            if not rows:
                return
            ends, *columns = zip_longest(*rows, fillvalue="")
            starts = np.r_[done, top + np.array(ends[:-1], dtype=np.int64)] + 1
            done = top + ends[-1]
            columns += [("",) * len(rows)] * (len(header) - len(columns))
            for row in np.flatnonzero(top + np.array(ends) > starts):
                inner = (line for column in columns for line in column[row].splitlines()[1:])
                if any(line.count(self.separator) >= width - 1 for line in inner):
                    raise self.error(
                        starts[row], "a quote opens here and takes in the rows below. Close or remove it."
                    )
            yield self._named(columns, header, names, starts)

    def _named(
        self, columns: list[tuple[str, ...]], header: list[str], names: dict[str, int], lines: np.ndarray
    ) -> pd.DataFrame:
        """The columns `names`, refusing cells that have no header."""
        advice = f" Put quotes round a cell that holds {self.separator!r}." if self.separator else ""
        for i, column in enumerate(columns):
            if i and not "".join(header[i : i + 1]).strip():
                for row in np.flatnonzero([bool(cell.strip()) for cell in column])[:1]:
                    raise self.error(lines[row], f"column {i + 1} has a value but no header.{advice}")
        cells = {
            name: pd.arrays.ArrowStringArray(pa.array(columns[i], pa.string())) for name, i in names.items()
        }
        return pd.DataFrame(cells, index=lines)
