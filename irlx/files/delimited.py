"""The layout of a text table: its compression, its header and its separator."""

import bz2
import csv
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import IO, Any

HEADER_WITHIN = 50  # lines
SEPARATORS = ",;\t|"
COMPRESSED: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
DAMAGED = (EOFError, zlib.error, lzma.LZMAError)


def reader(lines: Iterable[str], separator: str) -> Any:
    """Rows of cells. Where spaces separate, two of them enclose an empty cell."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")


def _split(line: str, separator: str) -> list[str]:
    return next(reader([line], separator), [])


def find_header(lines: Sequence[str], score: Callable[[list[str]], float]) -> tuple[int, list[str], str]:
    """Skip titles: the position, cells and separator of the first line whose `score` is best, up to 1."""
    best: tuple[float, int, list[str], str] = (-1, 0, [], ",")
    for number, line in enumerate(lines):
        for separator in SEPARATORS if line.strip() else "":
            if (fit := score(cells := _split(line, separator))) > best[0]:
                best = fit, number, cells, separator
        if best[0] == 1:
            return best[1:]
    # Spaces come last, as they also part the words of a title. The next line must then be as wide.
    for number, line in enumerate(lines[:-1]):
        cells = _split(line, " ")
        as_wide = len(_split(lines[number + 1], " ")) - len(cells) in (0, 1)
        if as_wide and set(line).isdisjoint(SEPARATORS) and score(cells) == 1:
            return number, cells, " "
    return best[1:]


def has_row_names(lines: Sequence[str], width: int, separator: str) -> bool:
    """Whether the first `lines` below a header of `width` cells start with R's row names, which have no header.

    A stray separator in every row looks much the same, so the names must be quoted or count from 1.
    """
    lines = [line.rstrip("\r\n") for line in lines if line.strip(f'{separator} "\r\n')]
    rows = [_split(line, separator) for line in lines]
    if {len(row) for row in rows} != {width + 1} or not any(row[-1].strip() for row in rows):
        return False
    names = [row[0] for row in rows]
    quoted = all(line.startswith('"') for line in lines) and len(set(names)) == len(names)
    return quoted or (len(rows) > 1 and names == [str(i + 1) for i in range(len(rows))])
