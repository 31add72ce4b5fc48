"""Numbers and truth values, as people write them."""

from contextlib import suppress
from itertools import compress

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Floats, Ints
from irlx.data.labels import as_text
from irlx.files.table import Stack, Table, first_of

TRUE, FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
_SPACES = " '\u00a0\u202f\u2019"  # between groups of three digits


def _words(column: pd.Series) -> tuple[Ints, pd.Series]:
    """Each cell's position among the distinct ones, and those with `1.0` and `1.0e+00` as `1`."""
    codes, distinct = pd.factorize(as_text(column))
    return codes, pd.Series(distinct).str.lower().str.replace(r"^([01])([.,]0+)?(e\+0+)?$", r"\1", regex=True)


def yes_or_no(column: pd.Series) -> Bools | None:
    """Where the column says yes, if it says only yes, no or nothing."""
    codes, words = _words(column)
    return words.isin(TRUE).to_numpy(bool)[codes] if words.isin((*TRUE, *FALSE, "", "na")).all() else None


def truths(table: Table, rows: pd.DataFrame, column: str, may_be_empty: bool = True) -> Bools:
    """An empty cell is false."""
    codes, words = _words(rows[column])
    valid = words.isin(TRUE + FALSE) | (words == "") & may_be_empty
    if (i := first_of(~valid.to_numpy(bool)[codes])) is not None:
        cell = as_text(rows[column]).iloc[i]
        raise table.error(rows.index[i], f"{table.written[column]} is {cell!r}. Write true or false.")
    return words.isin(TRUE).to_numpy(bool)[codes]


def _plain(text: pd.Series) -> Floats:
    return text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)


def _read(text: pd.Series, decimal: str, grouped: bool) -> Floats:
    """Values when `decimal` is the decimal mark, and NaN for text that is then no number."""
    marks = _SPACES + ("," if decimal == "." else ".")
    whole = rf"(\d+|[1-9]\d{{0,2}}([{marks}]\d{{3}})+)" if grouped else r"\d+"
    number = rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+| ?%)?"
    valid = text.str.fullmatch(number.replace(r"\d", "[0-9]"))
    plain = text.where(valid).str.replace(f"[{marks}+]", "", regex=True).str.replace(",", ".")
    plain = plain.str.replace("%", "e-2")  # exact, where dividing would round
    return _plain(plain)


def are_numbers(text: pd.Series) -> Bools:
    """Which cells are written as numbers, with either decimal mark."""
    codes, distinct = pd.factorize(text)
    plain = pd.Series(distinct).str.lower().str.replace("\u2212", "-")
    return ~(np.isnan(_read(plain, ".", True)) & np.isnan(_read(plain, ",", True)))[codes]


def numbers(
    table: Table, rows: pd.DataFrame, columns: list[str], grouped: bool = True, advice: str = ""
) -> Floats:
    """(rows, columns) finite numbers. One decimal mark, point or comma, must serve the whole table.

    `grouped` allows thousands marks. Where that makes 1,234 or 1.234 readable both ways, it is taken as a
    decimal if that is the custom of files with this separator, and refused otherwise. `advice` is for a cell that
    is no number.
    """
    if not isinstance(table, Stack):
        return _numbers(table, table.separator, rows, columns, grouped, advice)
    values = np.empty((len(rows), len(columns)))
    for file, own in rows.groupby(table.file_of(rows.index)).indices.items():  # each has its own customs
        values[own] = _numbers(table, table.parts[file].separator, rows.iloc[own], columns, grouped, advice)
    return values


def any_numbers(text: pd.Series) -> Floats:
    """With the decimal mark that reads more of the cells, and NaN for the rest."""
    plain = text.str.lower().str.replace("\u2212", "-")
    try:
        return _plain(plain)
    except ValueError:
        return min((_read(plain, decimal, True) for decimal in ".,"), key=lambda x: np.isnan(x).sum())


def _reading(rows: pd.DataFrame, columns: list[str], decimal: str, grouped: bool) -> tuple[Floats, Bools]:
    """(rows, columns) the values with that decimal mark, and which cells hold the other mark."""
    values = np.empty((len(rows), len(columns)), order="F")
    marked = np.zeros_like(values, bool)
    for j, name in enumerate(columns):
        if rows[name].dtype.kind in "biuf":
            values[:, j] = rows[name].to_numpy(float, na_value=np.nan)
            continue
        if decimal == ".":
            with suppress(ValueError):  # the usual column needs no cleaning
                values[:, j] = _plain(rows[name].astype("string[pyarrow]"))
                continue
        codes, distinct = pd.factorize(as_text(rows[name]))
        text = pd.Series(distinct).str.lower().str.replace("\u2212", "-").replace({"true": "1", "false": "0"})
        values[:, j] = _read(text, decimal, grouped)[codes]
        marked[:, j] = text.str.contains("," if decimal == "." else ".", regex=False).to_numpy(bool)[codes]
    return values, marked


def settling(rows: pd.DataFrame, columns: list[str]) -> tuple[list[str], pd.DataFrame] | None:
    """Those of `columns` that hold numbers, and a row whose cell in the first of them settles the decimal mark."""
    point, comma = (np.isfinite(_reading(rows, columns, decimal, True)[0]) for decimal in ".,")
    numeric = np.atleast_1d((point | comma).all(axis=0))
    if not len(cells := np.argwhere((point != comma) & numeric)):
        return None
    row, name = cells[0, 0], columns[cells[0, 1]]
    return list(dict.fromkeys([name, *compress(columns, numeric)])), rows.iloc[[row]]


def _numbers(
    table: Table, separator: str, rows: pd.DataFrame, columns: list[str], grouped: bool, advice: str
) -> Floats:
    custom, other = ",." if separator == ";" else ".,"
    first, guessed = _reading(rows, columns, custom, grouped)
    if np.isfinite(first).all() and not guessed.any():
        return first
    second = _reading(rows, columns, other, grouped)[0]

    def refuse(bad: Bools, cause: str, advice: str = "") -> None:
        if (i := first_of(bad.any(axis=1))) is not None:
            name = columns[bad[i].argmax()]
            cell = as_text(rows[name].iloc[[i]]).iloc[0]
            fault = f"{cell!r}, {cause}" if cell else "empty. Give a number."
            raise table.error(rows.index[i], f"{table.written[name]} is {fault} {advice}".rstrip())

    bad_first, bad_second = ~np.isfinite(first), ~np.isfinite(second)
    wordy = len(rows) > 1 and (bad_first & bad_second).all(axis=0).any() and grouped
    advice = advice or ("Leave out any column of text with --ignore." if wordy else "")
    refuse(bad_first & bad_second, "which is not a finite number.", advice)
    if not bad_first.any():
        ambiguous = guessed & ~bad_second.any()
        refuse(ambiguous, f"where {other!r} may mark decimals or thousands. Write decimals with {custom!r}.")
        return first
    if bad_second.any():
        fewer = min(bad_first, bad_second, key=np.sum)
        refuse(fewer, "but other numbers have another decimal mark. Use one throughout.")
    return second
