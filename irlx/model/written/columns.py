"""The columns that a model can name, over the rows of an MDP: their labels, and any features.

A feature of text is held as a column of 0 and 1 for each level, named as in `condition=reappraisal`.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from irlx.arrays import Floats, Ints
from irlx.data.features import Features, describe_row, labels_of, needed_rows, position
from irlx.data.labels import Labels, as_text, key
from irlx.data.mdp import MDP, PREVIOUS
from irlx.data.running import Totals
from irlx.errors import InputError, suggestion
from irlx.model.written.formula import Step
from irlx.text import listed, short

KEYS = ("task", *PREVIOUS, "state", "action", "next_state")  # in the order of a table's
TOTAL, BEFORE = "total", "total before"


class Columns:
    """Of the rows of `needed_rows` for the `keys`. These must include the features' own, or else those are left out."""

    def __init__(
        self, mdp: MDP, features: Features | None, keys: Sequence[str], aliases: Mapping[str, str]
    ) -> None:
        self.mdp, self.keys, self.aliases = mdp, tuple(keys), aliases
        self.features = features if features and set(features.keys) <= set(keys) else None
        self.held = self.features.names if self.features else []

    @cached_property
    def needed(self) -> pd.MultiIndex:
        return needed_rows(self.mdp, self.keys)[0]

    @cached_property
    def _source(self) -> Ints | slice:
        assert self.features
        return slice(None) if self.features.keys == self.keys else self.among(self.features.keys)

    def among(self, keys: Sequence[str]) -> Ints:
        """Each row's place among those of fewer `keys`."""
        own = pd.MultiIndex.from_arrays([self.needed.get_level_values(name) for name in keys])
        return needed_rows(self.mdp, keys)[0].get_indexer(own)

    def __len__(self) -> int:
        return len(self.features.given if self.features and self.features.keys == self.keys else self.needed)

    @property
    def names(self) -> list[str]:
        return list(
            dict.fromkeys([*self.keys, *(name.partition("=")[0] for name in self.held), *self.aliases])
        )

    def _key(self, name: str) -> str | None:
        return next((own for own in self.keys if key(own) == key(self.aliases.get(name, name))), None)

    def _place(self, name: str) -> int:
        return position(self.aliases.get(name, name), self.held)

    def _dummies(self, name: str) -> dict[str, int]:
        parts = enumerate(own.partition("=") for own in self.held)
        return {
            level: j
            for j, (own, _, level) in parts
            if level and key(own) == key(self.aliases.get(name, name))
        }

    def __contains__(self, name: str) -> bool:
        return bool(self._key(name) or self._place(name) >= 0 or self._dummies(name))

    def _held(self, place: int) -> Floats:
        assert self.features
        return self.features.given[self._source, place]

    def _coded(self, name: str) -> tuple[Labels, Ints] | None:
        """Its levels, and each row's or -1. None for a feature of numbers."""
        if own := self._key(name):
            return labels_of(self.mdp, own), self.needed.get_level_values(own).to_numpy()
        if self._place(name) >= 0:
            return None
        if not (dummies := self._dummies(name)):
            shown = short(self.aliases.get(name, name))
            raise InputError(f"There is no column {shown!r}. {suggestion(name, self.names)}")
        return Labels(dummies), np.argmax([self._held(j) for j in dummies.values()], axis=0)

    def levels(self, name: str) -> list[str] | None:
        """Those that occur, in order. None if all are numbers."""
        if not (coded := self._coded(name)):
            return None
        found = pd.Series(coded[0].take(np.unique(coded[1][coded[1] >= 0])), dtype="string[pyarrow]")
        return (
            None if pd.to_numeric(found, errors="coerce").notna().all() else list(Labels.sorted(found).names)
        )

    def number(self, name: str) -> Floats:
        """(m,) of a column of numbers, or of one level of text as in `condition=reappraisal`."""
        if name not in self and "=" in name:
            return self.equals(*name.split("=", 1))
        if not (coded := self._coded(name)):
            return self._held(self._place(name))
        values = pd.to_numeric(pd.Series(coded[0].names), errors="coerce").to_numpy(float, na_value=np.nan)
        if levels := self.levels(name):
            raise InputError(
                f'The column {name!r} holds text. Compare it, as in {name} == "{short(levels[0])}".'
            )
        return np.where(coded[1] < 0, np.nan, values[coded[1]])

    def equals(self, name: str, label: str) -> Floats:
        """(m,) 1 where the column has that label."""
        if coded := self._coded(name):
            return 1.0 * ((coded[1] == coded[0].number(label)) & (coded[1] >= 0))
        return 1.0 * (self.number(name) == pd.to_numeric(label, errors="coerce"))

    def same(self, one: str, other: str) -> Floats | None:
        """(m,) 1 where two columns of labels agree. None if either is a feature of numbers."""
        if not ((ours := self._coded(one)) and (theirs := self._coded(other))):
            return None
        place = theirs[0].find(as_text(pd.Series(ours[0].names)))
        return 1.0 * ((place[ours[1]] == theirs[1]) & (np.minimum(ours[1], theirs[1]) >= 0))

    def leaf(self, step: Step) -> Floats:
        """(m,) of a formula's name, or of its comparison of labels."""
        if step.operation == "same":
            same = self.same(*step.value)
            return 1.0 * np.equal(*map(self.number, step.value)) if same is None else same
        return self.equals(*step.value) if step.operation == "is" else self.number(step.value)

    def check_levels(self, name: str, known: Sequence[str]) -> None:
        if new := [level for level in self.levels(name) or () if Labels(known).number(level) < 0]:
            raise InputError(
                f"The fit has not seen the {name} {short(new[0])!r}. It knows {listed(list(known))}."
            )

    def describe(self, row: int, names: Sequence[str]) -> str:
        """With its values of those of `names` that are features of numbers."""
        values = [
            f"{name} is {self._held(self._place(name))[row]:g}" for name in names if self._place(name) >= 0
        ]
        return describe_row(self.needed, row, self.mdp) + f", where {listed(values)}" * bool(values)


class RowColumns(Columns):
    """Some of the `rows` of other columns, with further ones, `values` (m, c), that hide any of the same `names`."""

    def __init__(self, rows: Columns, row: Ints, names: Sequence[str], values: Floats) -> None:
        super().__init__(rows.mdp, rows.features, rows.keys, rows.aliases)
        self.rows, self.row, self.own, self.values = rows, row, list(names), values
        self.held = [*names, *(name for name in rows.held if name not in names)]

    def __len__(self) -> int:
        return len(self.row)

    def _held(self, place: int) -> Floats:
        if place < len(self.own):
            return self.values[:, place]
        return self.rows._held(self.rows.held.index(self.held[place]))[self.row]

    def _coded(self, name: str) -> tuple[Labels, Ints] | None:
        if not self._key(name):
            return super()._coded(name)
        coded = self.rows._coded(name)
        return coded and (coded[0], coded[1][self.row])

    def owns(self, name: str) -> bool:
        """Whether it is one of the further ones."""
        return not self._key(name) and 0 <= max([self._place(name), *self._dummies(name).values()]) < len(
            self.own
        )

    def describe(self, row: int, names: Sequence[str]) -> str:
        own = [f"{x} is {self.number(x)[row]:g}" for x in names if self.owns(x) and self._place(x) >= 0]
        return self.rows.describe(self.row[row], names) + f", as {listed(own)}" * bool(own)


class StepColumns(RowColumns):
    """Of the steps of a running total. They also have that before and after each."""

    def __init__(self, rows: Columns, totals: Totals) -> None:
        before = totals.values[totals.before]
        super().__init__(
            rows, totals.row, [BEFORE, TOTAL], np.c_[before, totals.rule.after(totals.row, before)]
        )

    def describe(self, row: int, names: Sequence[str]) -> str:
        before, after = self.values[row]
        return f"{self.rows.describe(self.row[row], names)}, as the total goes from {before:g} to {after:g}"
