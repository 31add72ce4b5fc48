"""Read a CSV file, a Parquet file or a DataFrame in chunks, remembering where each row came from."""

import csv
import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from pyarrow import parquet

from irlx.errors import InputError
from irlx.files.labels import as_text

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

MAX_ROWS = 50_000_000
CHUNK_CELLS = 300_000
HEADER_WITHIN = 50  # lines
SEPARATORS = ",;\t|"


def _key(name: object) -> str:
    """`Next State`, `next-state` and `nextState` are one column name."""
    return re.sub(r"[\s_.\-\ufeff]", "", str(name)).casefold()


class Table:
    """A table with the `required` columns, and perhaps `optional` and other ones.

    Chunks are indexed by line in a CSV file, and by row, from 1, otherwise. Empty rows are left out.
    """

    def __init__(self, source: Source, role: str, required: Sequence[str], optional: Sequence[str] = ()):
        if not isinstance(source, str | os.PathLike | pd.DataFrame):
            raise InputError(f"{role} must be a DataFrame or a file's path, not {type(source).__name__}.")
        self.source, self.required = source, required
        self.known = {_key(name): name for name in (*required, *optional)}
        self.name = role if isinstance(source, pd.DataFrame) else os.fspath(source)
        self.unit, self.separator = "row", ""
        self.others: list[str] = []  # the named columns that are neither required nor optional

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
        advice = " To keep a label such as NA, give pandas keep_default_na=False." * (not self.separator)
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
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"Cannot read {self.name}: {getattr(error, 'strerror', '') or error}") from None
        if empty:
            raise InputError(f"{self.name} has no rows below its header.")

    def _read(self) -> Iterator[pd.DataFrame]:
        if isinstance(self.source, pd.DataFrame):
            frame = self.source
            if any(_key(level) in self.known and level not in frame for level in frame.index.names):
                frame = frame.reset_index()
            step = CHUNK_CELLS // max(1, frame.shape[1]) + 1
            yield from self._typed((frame.iloc[i : i + step] for i in range(0, len(frame), step)), len(frame))
        elif Path(self.source).suffix.lower() in (".parquet", ".pq"):
            with parquet.ParquetFile(self.source) as file:
                batches = file.iter_batches(CHUNK_CELLS // max(1, file.metadata.num_columns) + 1)
                parts = (
                    batch.to_pandas(ignore_metadata=True, integer_object_nulls=True) for batch in batches
                )
                yield from self._typed(parts, file.metadata.num_rows)
        else:
            with open(self.source, encoding="utf-8-sig", newline="") as text:
                yield from self._csv(text)

    def _check_length(self, rows: int) -> None:
        if rows > MAX_ROWS:
            raise InputError(f"{self.name} has more than {MAX_ROWS:,} rows, which is the limit.")

    def _columns(self, header: Sequence[object]) -> dict[int, str]:
        """The name to use for each column that has one. A saved row index has none."""
        cells = as_text(pd.Series([str(cell) for cell in header], dtype=object))
        names = {
            i: self.known.get(_key(cell), cell)
            for i, cell in enumerate(cells)
            if not re.fullmatch(r"|Unnamed: 0|__index_level_\d+__", cell)
        }
        found = pd.Index(names.values())
        if missing := [name for name in self.required if name not in found]:
            raise InputError(
                f"{self.name} has no column {missing[0]!r}. It needs a header with "
                f"{', '.join(self.required)}, and has: {', '.join(found)[:200] or 'nothing'}."
            )
        if found.has_duplicates:
            raise InputError(f"{self.name} has two columns named {found[found.duplicated()][0]!r}.")
        self.others = [name for name in found if name not in self.known.values()]
        return names

    def _typed(self, parts: Iterator[pd.DataFrame], length: int) -> Iterator[pd.DataFrame]:
        self._check_length(length)
        first = 1
        for part in parts:
            names = self._columns(list(part.columns))
            part = part.iloc[:, list(names)].set_axis(list(names.values()), axis=1)
            yield part.set_axis(pd.RangeIndex(first, first + len(part)))
            first += len(part)

    def _find_header(self, file: TextIO) -> tuple[int, list[str]]:
        """Skip titles: the header is the first line that, split by some separator, fits best."""
        best: tuple[tuple[int, bool], int, list[str], str] = ((-1, False), 0, [], ",")
        for number in range(1, HEADER_WITHIN + 1):
            line = file.readline(csv.field_size_limit())
            for separator in SEPARATORS if line.strip() else "":
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                keys = {_key(cell) for cell in cells} - {""}
                score = sum(_key(name) in keys for name in self.required), len(keys) > 1
                if score > best[0]:
                    best = score, number, cells, separator
            if best[0] == (len(self.required), True):
                break
        _, number, cells, self.separator = best
        return number, cells

    def _csv(self, file: TextIO) -> Iterator[pd.DataFrame]:
        self.unit = "line"
        if os.path.getsize(self.name) > MAX_ROWS:  # count first, so that the refusal is quick
            with open(self.name, "rb") as raw:
                lines = -1
                while block := raw.read(1 << 24):
                    self._check_length(lines := lines + block.count(b"\n"))
        top, header = self._find_header(file)
        names = self._columns(header)
        reader = csv.reader(file, delimiter=self.separator, skipinitialspace=True)
        done = top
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
            yield self._named(columns, names, starts, top + np.array(ends) > starts)

    def _named(
        self, columns: list[tuple[str, ...]], names: dict[int, str], lines: np.ndarray, wrapped: np.ndarray
    ) -> pd.DataFrame:
        """The named columns, refusing cells that belong to none and rows swallowed by a stray quote."""
        for row in np.flatnonzero(wrapped):
            inner = (line for column in columns for line in column[row].splitlines()[1:])
            if any(line.count(self.separator) >= len(names) - 1 for line in inner):
                raise self.error(
                    lines[row], "a quote opens here and takes in the rows below. Close or remove it."
                )
        for i, column in enumerate(columns):
            if i and i not in names:
                stray = [bool(cell.strip()) for cell in column]
                cause = f"column {i + 1} has a value but no header. Put quotes round a cell that holds "
                self.refuse(lines, stray, lambda _, cause=cause: f"{cause}{self.separator!r}.")  # type: ignore[misc]
        cells = {
            name: pd.arrays.ArrowStringArray(pa.array(columns[i], pa.string())) for i, name in names.items()
        }
        return pd.DataFrame(cells, index=lines)
