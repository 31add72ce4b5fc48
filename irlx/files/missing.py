"""Refuse what looks like a code for a missing value, until `--missing` or `--not-missing` says which it is."""

import re

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Floats
from irlx.data.labels import MISSING, Labels
from irlx.files.naming import quoted
from irlx.files.table import Table

# As surveys and statistics packages write them: 99, -999, 9998, 888, 999.9.
LONG_CODE, SHORT_CODE = r"-?(9+[6-9]|8{2,}|7{2,})(\.9+)?", r"-[1789]|9"
NO_STATE = r"none|nil|missing|undefined|unknown|n\.a\.?|\?+|--+|\[\]"
NO_ACTION = (
    rf"{NO_STATE}|-|miss(ed)?|omi(t|tted|ssion)|time[d ]*out|too ?(slow|late)|no ?(resp(onse)?|answer|key)"
)
WITHOUT = {
    "subjects": "pass --missing {} with --drop-incomplete, ",
    "choices": "pass --missing {} with --drop-incomplete, ",
    "options": "remove that option, ",
}
FAR = 2  # ranges of the other values


def is_missing(table: Table, text: pd.Series) -> pd.Series:
    """Which cells hold a mark such as `NA`, unless --not-missing names it."""
    marks = text.str.fullmatch(MISSING, case=False)
    return marks & ~text.isin([mark for mark in text[marks].unique() if table.naming.is_real(mark)])


def _codes(values: Floats, pattern: str) -> Bools:
    """Which of the distinct, ascending `values` are codes far from the others, or alone in their sign."""
    is_code = np.zeros(len(values), bool)
    for places in (range(len(values)), range(len(values) - 1, -1, -1)):  # codes lie at the ends
        for i in places:
            if not re.fullmatch(pattern, f"{values[i]:.15g}"):
                break
            is_code[i] = True
    if len(others := values[~is_code]) < 2:
        return np.zeros(len(values), bool)
    low, high = others[0], others[-1]
    far = np.maximum(low - values, values - high) > FAR * (high - low)
    # -1 beside 0 and 1 is a contrast.
    apart = (values < 0) & (low >= 0) & ((values != -1) | (low > 0)) | (values > 9) & (high <= 0)
    return is_code & (far | apart)


def check_codes(table: Table, lines: pd.Index, names: list[str], values: Floats, short: bool = False) -> None:
    """`values` (rows, columns) are to be fitted. With `short`, codes of one digit count too."""
    pattern = f"{LONG_CODE}|{SHORT_CODE}" if short else LONG_CODE
    for name, column in zip(names, values.T, strict=True):
        if not any(re.fullmatch(pattern, f"{end:.15g}") for end in (column.min(), column.max())):
            continue
        distinct = np.unique(column)
        for code in distinct[_codes(distinct, pattern)]:
            if not table.naming.is_real(shown := f"{code:.15g}"):
                raise table.error(
                    lines[np.argmax(column == code)],
                    f"{name} is {shown}, far from its other values, which looks like a code for a missing one. "
                    f"If so, give the true value, {WITHOUT.get(table.role, '').format(shown)}or pass "
                    f"{table.ignoring(name)}. "
                    f"If it is a real value, pass --not-missing {shown}.",
                )


def check_labels(table: Table, text: pd.Series, real: Labels) -> None:
    """`text` holds the distinct states or actions of logs that no other table lists. Those in `real` are."""
    is_action = text.name == "action"
    pattern = f"(?:{NO_ACTION if is_action else NO_STATE})"  # grouped for pandas 2.3.0, as MISSING is
    words = text.str.replace("_", " ").str.fullmatch(pattern, case=False)
    number = pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)
    distinct = np.unique(number[np.isfinite(number)])
    coded = np.isin(number, distinct[_codes(distinct, f"{LONG_CODE}|-[19]" if is_action else LONG_CODE)])
    # A sign is an action beside its opposite, and a number beside words is hardly one.
    words &= (text != "-") | ~text.isin(["+"]).any()
    coded |= text.str.fullmatch(LONG_CODE).to_numpy(bool) & (len(distinct) == 1 < len(text))
    for line, label in text[words.to_numpy(bool) | coded].items():
        if not table.naming.is_real(label) and real.number(label) < 0:
            what, meaning = ("action", "a missed decision") if is_action else ("state", "an unknown state")
            raise table.error(
                line,
                f"the {what} is {label!r}. If that marks {meaning}, pass --missing {quoted(label)}. If it is a "
                f"real {what}, pass --not-missing {quoted(label)}.",
            )
