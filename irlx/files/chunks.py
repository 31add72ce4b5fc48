"""Read a DataFrame, or a Parquet, Excel or CSV file, in chunks that remember where each row came from."""

import csv
import gc
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from irlx.data.labels import Labels, as_text
from irlx.errors import InputError
from irlx.files import delimited
from irlx.files.naming import quoted
from irlx.files.table import Stack, Table
from irlx.files.workbook import read_sheet

MAX_ROWS = 50_000_000
CHUNK_CELLS = 300_000


def read_chunks(table: Table) -> Iterator[pd.DataFrame]:
    """Chunks are indexed by line in a CSV file, and by row, from 1, otherwise. Empty rows are left out."""
    if isinstance(table, Stack):
        yield from _stack(table)
        return
    formats = {".parquet": _parquet, ".pq": _parquet, ".xlsx": _excel, ".xlsm": _excel}
    formats |= {".dta": _stata, ".sav": _spss, ".zsav": _spss} | dict.fromkeys(
        (".rds", ".rda", ".rdata"), _of_r
    )
    read = formats.get(Path(table.name).suffix.lower(), _csv)
    empty = True
    try:
        for chunk in _frame(table, table.source) if isinstance(table.source, pd.DataFrame) else read(table):
            filled = np.zeros(len(chunk), bool)
            for _, column in chunk.items():
                if not filled.all():
                    filled |= np.asarray(as_text(column) != "", dtype=bool)
            if not empty and pd.__version__.startswith("2."):  # it frees a chunk's text only in a collection
                gc.collect(1)
            if filled.any():
                empty = False
                yield _without_codes(table, chunk[filled])
    except UnicodeDecodeError:
        raise InputError(f"{table.name} is not UTF-8 text. Save it as 'CSV UTF-8' or Parquet.") from None
    except (OSError, csv.Error, pa.ArrowException, *delimited.DAMAGED) as error:
        raise InputError(f"Cannot read {table.name}: {getattr(error, 'strerror', '') or error}") from None
    if empty:
        raise InputError(f"{table.name} has no rows below its header.")


def _without_codes(table: Table, chunk: pd.DataFrame) -> pd.DataFrame:
    """With the codes of --missing as empty cells."""
    for name in chunk:
        if codes := table.naming.codes(name, table.written[name]):
            text = as_text(chunk[name])
            if (coded := Labels(codes).find(text) >= 0).any():
                chunk = chunk.assign(**{name: text.mask(coded, "")})
                table.emptied.setdefault(name, []).append(chunk.index[coded])
    return chunk


def _stack(stack: Stack) -> Iterator[pd.DataFrame]:
    """As text, since one file may hold as numbers what another holds as words."""
    first = stack.parts[0]
    for part in stack.parts:
        above = stack.above[-1]
        for chunk in read_chunks(part):
            stack.written, stack.others = dict(first.written), list(first.others)
            names = {name: stack.name_in(part, name) for name in first.written}
            for has, lacks, extra in (
                (first, part, [name for name, own in names.items() if own not in part.written]),
                (part, first, [own for own in part.written if own not in names.values()]),
            ):
                if extra:
                    name = has.written[extra[0]]
                    raise InputError(
                        f"{has.name} has a column {name!r}, and {lacks.name} has none. Files that are stacked "
                        f"need the same columns: add it, or pass --ignore {quoted(name)}."
                    )
            text = {name: as_text(chunk[own]).mask(chunk[own].isna()) for name, own in names.items()}
            _check_length(stack, last := above + chunk.index[-1])
            yield pd.DataFrame(text).set_axis(chunk.index + above)
        stack.above.append(last)


class Opened:
    """A table whose header has been read. A pipe can be read only once, so its rows wait here."""

    def __init__(self, table: Table) -> None:
        self.table, rest = table, read_chunks(table)
        self._chunks: Iterator[pd.DataFrame] = chain([next(rest)], rest)

    @cached_property
    def rows(self) -> pd.DataFrame:
        return pd.concat(self._chunks)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        """In chunks, which are not kept unless `rows` has been asked for."""
        if "rows" not in vars(self):
            return self._chunks
        step = _chunk_rows(self.rows.shape[1])
        return (self.rows.iloc[i : i + step] for i in range(0, len(self.rows), step))


def _check_length(table: Table, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{table.name} has more than {MAX_ROWS:,} rows, which is the limit.")


def _chunk_rows(width: int) -> int:
    return CHUNK_CELLS // max(1, width) + 1


def _from_typed(table: Table, part: pd.DataFrame, rows_above: int) -> pd.DataFrame:
    names = table.match_header(list(part.columns))
    part = part.iloc[:, list(names.values())].set_axis(list(names), axis=1)
    return part.set_axis(pd.RangeIndex(len(part)) + rows_above + 1)


def _frame(table: Table, frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    _check_length(table, len(frame))
    if table.wants_index(frame.index.names, list(frame.columns)):
        frame = frame.reset_index([name for name in frame.index.names if name not in (None, *frame)])
    step = _chunk_rows(frame.shape[1])
    return (_from_typed(table, frame.iloc[i : i + step], i) for i in range(0, len(frame), step))


def _parquet(table: Table) -> Iterator[pd.DataFrame]:
    from pyarrow import parquet

    with parquet.ParquetFile(table.source) as file:
        schema, length, done = file.schema_arrow, file.metadata.num_rows, 0
        _check_length(table, length)
        # pandas stores an index such as 0, 1, 2 as a range, with no column.
        counted = {
            index["name"]: range(index["start"], index["stop"], index["step"])
            for index in (schema.pandas_metadata or {}).get("index_columns", ())
            if isinstance(index, dict) and table.wants_index([index["name"]], schema.names)
        }
        for batch in file.iter_batches(_chunk_rows(len(schema))):
            part = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
            for name, index in counted.items():
                if len(index) == length:  # otherwise the rows were changed outside pandas
                    part[name] = index[done : done + len(part)]
            yield _from_typed(table, part, done)
            done += len(part)


def _stata(table: Table) -> Iterator[pd.DataFrame]:
    return _labelled(table, "a Stata file", pd.read_stata)


def _spss(table: Table) -> Iterator[pd.DataFrame]:
    return _labelled(table, "an SPSS file", pd.read_spss)


def _labelled(table: Table, kind: str, read: Callable[[str], Any]) -> Iterator[pd.DataFrame]:
    """Values that have labels come as those, and missing values as empty cells."""
    try:
        frame = read(table.name)
    except OSError:
        raise
    except Exception as error:  # each layer of these formats has errors of its own
        raise InputError(f"Cannot read {table.name} as {kind}: {error}") from None
    # As text, a single-precision number keeps the digits that its program shows.
    text = {
        name: as_text(x.astype(object) if x.dtype == "category" else x)
        for name, x in frame.items()
        if x.dtype in ("category", "float32")
    }
    return _frame(table, frame.assign(**text))


def _of_r(table: Table) -> Iterator[pd.DataFrame]:
    raise InputError(
        f"{table.name} is in R's own format, which irlx does not read. In R, save the table with "
        'write.csv(x, "table.csv", row.names = FALSE).'
    )


def _from_text(
    table: Table, columns: list[tuple[str, ...]], header: list[str], names: dict[str, int], lines: np.ndarray
) -> pd.DataFrame:
    """The columns `names`, refusing cells that have no header."""
    advice = f" Put quotes round a cell that holds {table.separator!r}." if table.separator else ""
    for i, column in enumerate(columns):
        if i and not "".join(header[i : i + 1]).strip():
            cause = f"column {i + 1} has a value but no header.{advice}"
            table.refuse(lines, [bool(cell.strip()) for cell in column], cause)
    text = {name: pd.arrays.ArrowStringArray(pa.array(columns[i], pa.string())) for name, i in names.items()}
    return pd.DataFrame(text, index=lines)


def _excel(table: Table) -> Iterator[pd.DataFrame]:
    top, rows = read_sheet(table)
    columns = list(zip_longest(*rows[top:], fillvalue=""))
    header, lines = [column[0] for column in columns], np.arange(top + 1, len(rows)) + 1
    yield _from_text(table, [column[1:] for column in columns], header, table.match_header(header), lines)


def _csv(table: Table) -> Iterator[pd.DataFrame]:
    table.unit, open_file = "line", delimited.COMPRESSED.get(Path(table.name).suffix.lower(), open)
    if open_file is not open or os.path.getsize(table.name) > MAX_ROWS:
        with open_file(table.name, "rb") as raw:  # count first, so that the refusal is quick
            lines = -1
            while block := raw.read(1 << 22):
                _check_length(table, lines := lines + block.count(b"\n"))
    with open_file(table.name, "rt", encoding="utf-8-sig", newline="") as file:
        head = list(islice(file, 2 * delimited.HEADER_WITHIN))
        top, header, table.separator = delimited.find_header(head[: delimited.HEADER_WITHIN], table.score)
        if delimited.has_row_names(head := head[top + 1 :], len(header), table.separator):
            header = ["", *header]
            table.remarks.append(f"Took the first cell of each row of {table.name} for R's row name.")
        yield from _csv_body(table, chain(head, file), header, top + 1)


def _csv_body(table: Table, text: Iterator[str], header: list[str], top: int) -> Iterator[pd.DataFrame]:
    names, reader = table.match_header(header), delimited.reader(text, table.separator)
    done, width = top, sum(bool(cell.strip()) for cell in header)
    while True:
        try:
            rows: list[Any] = [(reader.line_num, *row) for row in islice(reader, _chunk_rows(len(header)))]
        except csv.Error as error:
            raise table.error(top + reader.line_num, f"{error}. Is a quote above left open?") from None
        if not rows:
            return
        ends, *columns = zip_longest(*rows, fillvalue="")
        starts = np.r_[done, top + np.array(ends[:-1], dtype=np.int64)] + 1
        done = top + ends[-1]
        columns += [("",) * len(rows)] * (len(header) - len(columns))
        for row in np.flatnonzero(top + np.array(ends) > starts):
            inner = (line for column in columns for line in column[row].splitlines()[1:])
            if any(line.count(table.separator) >= width - 1 for line in inner):
                cause = "a quote opens here and takes in the rows below. Close or remove it."
                raise table.error(starts[row], cause)
        yield _from_text(table, columns, header, names, starts)
