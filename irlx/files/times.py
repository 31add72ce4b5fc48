"""Columns of numbers or dates, as times by which rows can be sorted."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.arrays import Floats, Ints
from irlx.data.labels import MISSING, as_text
from irlx.files.cells import any_numbers
from irlx.files.table import Table

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(MONTHS)})"
_LOOKS_DATED = rf"\d:\d\d|^\d{{4}}(?:[-/.]\d|q[1-4])|\d.*{_MONTH}|{_MONTH}.*\d"
# 01/02/2024 with the day first or the month first, and 24/02/01 with the year first.
_DAY, _NUMBER_OF_MONTH, _YEAR = r"(?P<d>[0-3]?\d)", r"(?P<m>0?[1-9]|1[0-2])", r"(?P<y>\d{4}|\d\d)"
_LAYOUTS = ((_DAY, _NUMBER_OF_MONTH, _YEAR), (_NUMBER_OF_MONTH, _DAY, _YEAR), (_YEAR, _NUMBER_OF_MONTH, _DAY))
# The last two take the first cell's form for all and, slowly, each cell's own.
_FORMS = ("ISO8601", "%Y-%m-%d %I:%M %p", "%Y-%m-%d %I:%M:%S %p", None, "mixed")
AMBIGUOUS = (
    "can be read with the day first or the month first, and that changes the order. Write them as 2024-01-31."
)


class Times(NamedTuple):
    """A column of m cells with n distinct values."""

    codes: Ints  # (m,) positions in `text`, or -1 for an empty cell
    text: pd.Series  # (n,)
    readings: list[Floats]  # (n,) for each way in which all of it can be read; dates are in seconds
    dated: bool

    @classmethod
    def of(cls, codes: Ints, text: pd.Series) -> "Times":
        """`text` need not be distinct."""
        text = text.mask((text == "") | text.str.fullmatch(MISSING, case=False))
        number, distinct = pd.factorize(text)
        codes, text = number.astype(np.int32)[codes], pd.Series(distinct)
        if not len(text) or np.isfinite(values := any_numbers(text)).all():
            return cls(codes, text, [values] if len(text) else [], False)
        dates = [seconds for seconds in _dates(text.str.lower()) if np.isfinite(seconds).all()]
        return cls(codes, text, dates, bool(dates))

    def take(self, rows: Ints) -> "Times":
        return self._replace(codes=self.codes[rows])

    def values(self, reading: Floats) -> Floats:
        """(m,) with NaN for an empty cell."""
        return np.append(reading, np.nan)[self.codes]


def _dates(text: pd.Series) -> list[Floats]:
    if text.str.fullmatch(f"{_MONTH}[a-z]*").all():
        return [text.str[:3].map(MONTHS.index).to_numpy(float)]
    if not text.str.match(r"\d\d?[-/.]\d\d?[-/.]\d\d").all():
        return [_seconds(text)] if text.str.contains(_LOOKS_DATED).all() else []
    found = []
    for layout in _LAYOUTS:
        if text.str.match(pattern := "^" + "[-/.]".join(layout) + r"(?P<time>$|[ t,].*)").all():
            parts = text.str.extract(pattern)
            year = parts["y"].astype(int)
            year = (year + np.select([year < 69, year < 100], [2000, 1900], 0)).astype(str)
            found.append(_seconds(year + "-" + parts["m"] + "-" + parts["d"] + parts["time"]))
    return found


def _seconds(text: pd.Series) -> Floats:
    """`text` has the year first, or names its months. It is NaN where that is no date."""
    text = text.str.upper()
    with warnings.catch_warnings(action="ignore"):  # about guessing, and the names of time zones
        for form in _FORMS:
            if (dates := pd.to_datetime(text, errors="coerce", format=form, utc=True)).notna().all():
                break
    return (dates - dates.min()).dt.total_seconds().to_numpy(float, na_value=np.nan)


def times_of(column: pd.Series) -> Times:
    codes, distinct = pd.factorize(as_text(column))
    return Times.of(codes, pd.Series(distinct))


def sorted_by(table: Table, lines: Ints, times: Times, sort: Callable[[Floats], Ints]) -> Ints:
    """`sort` of the `times` in the column that was named as the order. They must be complete, and not ambiguous."""
    name = table.written["order"]
    table.refuse(lines, times.codes < 0, f"the order is empty. Every row needs a value of {name}.")
    if not times.readings:
        # The first cell that no reading of those above it fits.
        low, high = 0, len(times.text)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if times_of(times.text[:middle]).readings else (low, middle)
        cause = f"{name} is {times.text[low][:200]!r}, but an order is all numbers, or all dates of one form"
        raise table.error(lines[np.argmax(times.codes == low)], f"{cause}, such as 2024-01-31 14:05.")
    first, *others = (sort(times.values(reading)) for reading in times.readings)
    for other in others:
        cell = times.text[times.codes[row := first[np.argmax(first != other)]]]
        if np.any(first != other):
            raise table.error(lines[row], f"{name} is {cell!r}. These dates {AMBIGUOUS}")
    return first
