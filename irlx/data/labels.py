"""Labels are text, whatever they look like."""

import re
from collections.abc import Iterable
from decimal import Decimal
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from irlx.arrays import Ints

FORMULA = r"'*[=+\-@]"
# As R, pandas, Excel, SQL and Stata write it. Ungrouped, pandas 2.3.0 would find it at either end of a label.
MISSING = r"(?:na|nan|n/a|#n/a|<na>|null|\.[a-z]?)"


def as_text(column: pd.Series) -> pd.Series:
    """Trimmed text, empty where missing, with the apostrophe that `defuse` adds taken off."""
    if column.dtype.kind == "f":  # one missing value turns a pandas column of integers into floats
        column = column.astype("string[pyarrow]").str.removesuffix(".0")
    text = column.astype("string[pyarrow]").fillna("").str.strip()
    if text.str.contains("[^ -~]").any():  # an accent may be stored in its letter or after it
        text = text.str.normalize("NFC")
    if text.str.startswith("'").any():
        text = text.mask(text.str.match("'" + FORMULA), text.str[1:])
    return text


def as_list(labels: Any) -> list[Any]:
    """One label, or several."""
    return [labels] if np.isscalar(labels) else list(labels)


def positions(states: pd.Series) -> pd.Series | None:
    """The labels as numbers, if they all are, and three or more distinct ones."""
    if not states.iloc[:100].str.fullmatch(r"[\d.eE+-]+").all():
        return None
    found = pd.to_numeric(states, errors="coerce").astype(float)
    return found if np.isfinite(found).all() and found.nunique() == states.nunique() > 2 else None


def _natural(label: str) -> tuple[list[str | tuple[int, str]], str]:
    parts = re.split(r"0*([0-9]+)", label)
    return [(len(part), part) if i % 2 else part for i, part in enumerate(parts)], label


def _written_out(number: re.Match[str]) -> str:
    exact = Decimal(number[0])
    return str(int(exact)) if exact == int(exact) else repr(float(exact))


def _loose(text: pd.Series) -> pd.Series:
    text = text.str.normalize("NFKC").str.casefold().str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)
    return text.str.replace(r"^-?[0-9](\.[0-9]{1,30})?e[+-]?[0-9]{1,3}$", _written_out, regex=True)


class Labels:
    """The names of the states, or of the actions, in the order of their numbers."""

    def __init__(self, names: Iterable[object]) -> None:
        self.names = pd.Index([str(name) for name in names], dtype=object)

    @classmethod
    def sorted(cls, *columns: pd.Series) -> "Labels":
        """The columns' labels with s2 before s10, so that the order of rows changes no result."""
        labels = {label for column in columns for label in column.unique().tolist()}
        whole = all(
            label.isascii() and label.isdecimal() and label == (label.lstrip("0") or "0") for label in labels
        )
        return cls(sorted(sorted(labels), key=len) if whole else sorted(labels, key=_natural))

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, number: int | np.integer) -> str:
        return self.names[number]

    def take(self, numbers: Ints) -> np.ndarray:
        """The labels of `numbers`, and empty text for -1."""
        return np.append(self.names.to_numpy(), "")[numbers]

    def find(self, text: pd.Series) -> Ints:
        """Each label's number, or -1. `Keep` finds `keep`, and `1.0` or `1e+00` finds `1`, if nothing else fits."""
        codes, distinct = pd.factorize(text)
        found = self.names.get_indexer(distinct.astype(object)).astype(np.int32)
        missing = (found < 0) & np.asarray(distinct != "", dtype=bool)
        if missing.any() and len(self):
            found[missing] = self._by_loose.reindex(_loose(pd.Series(distinct[missing])), fill_value=-1)
        return found[codes]

    def among(self, others: "Labels") -> Ints:
        """(ours + 1,) each one's number in `others`, or -2, which matches nothing. The last is -1, for no label."""
        found = others.find(pd.Series(self.names))
        return np.append(np.where(found < 0, -2, found), -1)

    def number(self, typed: str) -> int:
        """Of one label from an option, or -1."""
        return int(self.find(as_text(pd.Series([typed])))[0])

    @cached_property
    def twins(self) -> Ints:
        """For each label, the number of the first that differs from it at most as `Keep` does from `keep`."""
        codes = pd.factorize(self._loose)[0]
        return np.unique(codes, return_index=True)[1][codes]

    def respelled(self) -> list[tuple[int, int]]:
        """The numbers of an earlier twin and of each label that has one."""
        return [(twin, i) for i, twin in enumerate(self.twins if len(self) else ()) if twin != i]

    @cached_property
    def _loose(self) -> pd.Series:
        return _loose(pd.Series(self.names))

    @cached_property
    def _by_loose(self) -> pd.Series:
        numbers = pd.Series(np.arange(len(self)), index=self._loose)
        return numbers[~numbers.index.duplicated(keep=False)]

    def nearest(self, label: str) -> str:
        """The known label most like `label`, among those that sort near it."""
        ordered = self.names.sort_values()
        place = int(ordered.searchsorted(label))
        near = ordered[max(0, place - 2500) : place + 2500]
        return get_close_matches(label[:200], list(near), n=1, cutoff=0)[0]


def key(name: object) -> str:
    """`Next State`, `next-state` and `nextState` are one column name."""
    return re.sub(r"[\s_.\-\ufeff]", "", str(name)).casefold()


def numbers_among(subjects: tuple[str, ...], known: tuple[str, ...]) -> Ints:
    """Each subject's number, or -1."""
    return Labels(known).find(pd.Series(subjects, dtype="string[pyarrow]"))
