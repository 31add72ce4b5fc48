"""Columns of text, or of codes, as levels. Features, conditions and covariates all follow these rules."""

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Floats
from irlx.data.labels import Labels, as_text
from irlx.errors import InputError
from irlx.files.cells import FALSE, TRUE, are_numbers
from irlx.files.missing import is_missing
from irlx.files.naming import quoted
from irlx.files.table import Table, first_of

MOST_LEVELS, MOST_DECLARED = 50, 1000
FEW = 10  # levels, which may each be rare
WITH_UNIT = r"[^\w\s]{0,2}\s?[0-9][0-9.,:/ ]*\s?[^\W0-9]{0,8}[^\w\s]?"


def blanks(table: Table, column: pd.Series) -> Bools:
    """Which cells are empty, or hold a mark such as NA."""
    if column.dtype.kind == "f":
        return np.isnan(column.to_numpy(float, na_value=np.nan))
    codes, distinct = pd.factorize(as_text(column))
    return ((text := pd.Series(distinct)) == "").to_numpy(bool)[codes] | is_missing(table, text).to_numpy(
        bool
    )[codes]


def _is_text(table: Table, text: pd.Series, name: str) -> bool:
    """Of its distinct cells, by their first lines. Numbers that went wrong must not pass for categories."""
    numeric, ignore = are_numbers(text), table.ignoring(name)
    if numeric.all():
        return False
    declare = f"If they are categories, pass --category {quoted(name)}. To leave it out, pass {ignore}."
    if numeric.any():
        odd = numeric if numeric.mean() < 0.5 else ~numeric
        i, other = odd.argmax(), odd.argmin()
        both = f"it is {text.iloc[i]!r} here, and {text.iloc[other]!r} at {table.at(text.index[other])}"
        raise table.error(
            text.index[i], f"{name} mixes numbers and text: {both}. Give numbers throughout. {declare}"
        )
    if text.str.fullmatch(WITH_UNIT).all() and len(text) > 2:
        cause = f"{name} is {text.iloc[0]!r}, which looks like a number with a unit. Write the number alone."
        raise table.error(text.index[0], f"{cause} {declare}")
    return True


def levels_of(table: Table, rows: pd.DataFrame, name: str) -> Labels | None:
    """With the base first. None for a column of numbers. Blank cells are for the caller to refuse."""
    coding, shown = table.naming.coding, table.written[name]
    declared = coding.is_category(shown) or name == "action"
    if rows[name].dtype.kind in "iuf" and not declared:
        return None
    text = as_text(rows[name]).drop_duplicates()
    text = text[~blanks(table, text) | (name == "action")]
    if not (declared or _is_text(table, text, shown)):
        return None
    levels = Labels.sorted(text)
    if len(levels) > (MOST_DECLARED if declared else min(MOST_LEVELS, max(FEW, len(rows) // 2))):
        raise InputError(
            f"The column {shown!r} of {table.name} has {len(levels):,} different values, such as {levels[0][:40]!r}, "
            f"which is too many for categories. If it is a name or a remark, pass {table.ignoring(shown)}. "
            f"--category {quoted(shown)} allows up to {MOST_DECLARED:,} levels."
        )
    words = levels.names.str.lower().str.replace(r"[\s\xa0_]+", " ", regex=True).str.rstrip(" .,;")
    twins = Labels(words.str[0] if words.isin(TRUE + FALSE).all() else words).twins  # Y is yes
    level = levels.find(text)
    if (i := first_of(twins[level] != level)) is not None:
        cause = f"the {shown} {text.iloc[i]!r} is also written {levels[twins[level[i]]]!r}."
        raise table.error(text.index[i], f"{cause} Spell it one way.")
    if (base := table.naming.use_base(name, shown)) is None:
        return levels
    if (first := levels.number(base)) < 0:
        raise InputError(
            f"--base {shown}={base}: {table.name} has no such level. The nearest is {levels.nearest(base)!r}."
        )
    return Labels([levels[first], *levels.names.delete(first)])


def dummies(table: Table, rows: pd.DataFrame, name: str, levels: Labels) -> Floats:
    """(rows, levels) of 0 and 1."""
    level = levels.find(text := as_text(rows[name]))
    if (i := first_of(level < 0)) is not None:
        shown, cell = table.written[name], text.iloc[i]
        if blanks(table, text.iloc[[i]])[0]:
            raise table.error(
                rows.index[i], f"{shown} is {f'{cell!r}, which means missing' if cell else 'empty'}."
            )
        cause = f"the fit has no weight for the {shown} {cell!r}. The nearest is {levels.nearest(cell)!r}."
        raise table.error(rows.index[i], cause)
    return 1.0 * (level[:, None] == np.arange(len(levels)))
