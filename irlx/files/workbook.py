"""The one sheet of an Excel workbook that holds a table, as text."""

import warnings
from contextlib import closing
from itertools import islice
from typing import Any

from irlx.data.labels import key
from irlx.errors import InputError
from irlx.files.delimited import HEADER_WITHIN
from irlx.files.table import Table


def read_sheet(table: Table) -> tuple[int, list[list[str]]]:
    """The header's position, and the rows, of the only sheet that fits or else the one named for the role."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            return _read(table)
    except (InputError, OSError):
        raise
    except Exception as error:  # a damaged workbook can fail in any layer of zip and XML
        raise InputError(f"Cannot read {table.name} as an Excel workbook: {error}") from None


def _open(path: str, values: bool) -> Any:
    from openpyxl import load_workbook  # slow to import

    book = load_workbook(path, read_only=True, data_only=values)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs record too few rows
    return closing(book)


def _text(row: tuple[Any, ...]) -> list[str]:
    return ["" if cell.value is None else str(cell.value) for cell in row]


def _read(table: Table) -> tuple[int, list[list[str]]]:
    path, role = table.name, table.role
    with _open(path, values=True) as book:
        fits = {
            sheet.title: [table.score(_text(row)) for row in islice(sheet.rows, HEADER_WITHIN)] or [0]
            for sheet in book.worksheets
            if any(any(_text(row)) for row in sheet.rows)
        }
        if not fits:
            raise InputError(f"{path} is empty.")
        fitting = [title for title in fits if max(fits[title]) == 1]
        fitting = [title for title in fitting if key(title) == role] or fitting
        if len(fitting) > 1:
            cause = f"{path} has several sheets that could be the {role}: {', '.join(fitting)}."
            raise InputError(f"{cause} Put all the rows in one sheet, and name it {role!r}.")
        title = fitting[0] if fitting else max(fits, key=lambda title: max(fits[title]))
        rows, blanks = [], set()
        for row in book[title].rows:
            rows.append(_text(row))
            stored = (cell for cell in row if cell.value is None and hasattr(cell, "coordinate"))
            blanks |= {cell.coordinate for cell in stored if cell.data_type == "n"}
    if blanks:
        _check_formulas(path, title, blanks)
    if rest := ", ".join(name for name in fits if name != title):
        table.remarks.append(f"Read the {role} from sheet {title!r} of {path}, and not from: {rest}.")
    return fits[title].index(max(fits[title])), rows


def _check_formulas(path: str, title: str, blanks: set[str]) -> None:
    """A formula that no spreadsheet has computed would read as an empty cell."""
    with _open(path, values=False) as book:
        for cell in (cell for row in book[title].rows for cell in row):
            if cell.data_type == "f" and cell.coordinate in blanks:
                advice = "Open the workbook in a spreadsheet and save it again."
                raise InputError(f"{path}, cell {cell.coordinate}: the formula has no saved value. {advice}")
