"""Which of a user's columns is which of ours."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from irlx.data.coding import Coding
from irlx.data.labels import Labels, as_list, key
from irlx.errors import InputError, suggestion
from irlx.model.written.columns import TOTAL
from irlx.model.written.declared import ModelFile
from irlx.model.written.formula import Formula
from irlx.model.written.model import Written
from irlx.model.written.total import Total

OURS = (
    *("state", "action", "next_state", "probability", "terminated", "available"),
    *("episode", "subject", "count", "chosen", "task", "destination", "previous_state", "previous_action"),
    *("better", "worse", "option", "order", "block", "rank", "weight", "first", "second", "winner"),
)
ONCE_NAMED = ("order", "weight")  # a feature may well have such a name


def quoted(text: str) -> str:
    """As it is typed after an option."""
    return shlex.quote(text)


def _texts(given: object, keyword: str) -> list[str]:
    if isinstance(given, Mapping) or not isinstance(given, Iterable | int | float):
        raise InputError(f"{keyword} must be a list of names or values, not {type(given).__name__}.")
    return [str(text).strip() for text in as_list(given)]


def _places(name: str, header: Sequence[str]) -> list[int]:
    """An exact match comes first, as `x1` and `x_1` may be two features."""
    exact = [i for i, cell in enumerate(header) if cell == name]
    return exact or [i for i, cell in enumerate(header) if key(cell) == key(name) != ""]


class Header(NamedTuple):
    """Positions in a header."""

    ours: list[tuple[str, int]]  # one column may serve under two names
    ignored: list[int]
    displaced: list[int]  # has a name of ours that --column gave to another


class Named(NamedTuple):
    """The keys of the columns that a written model names."""

    all: frozenset[str] = frozenset()
    text: frozenset[str] = frozenset()  # that may hold text,
    compared: frozenset[str] = frozenset()  # and that a formula compares with some
    only: bool = False  # whether no other column is a feature
    plain: frozenset[str] = frozenset()  # that need not vary between options

    @classmethod
    def of(cls, model: ModelFile | Written, varied_by: Iterable[str], others: Iterable[str] = ()) -> "Named":
        """Those of its formulas, those that its parameters vary by, and any `others`."""

        def keys(*each: Iterable[str]) -> frozenset[str]:
            return frozenset(key(model.aliases.get(name, name)) for names in each for name in names)

        utility, bias = (Formula.parse(text or "0", "model") for text in (model.utility, model.bias))
        total = Formula.parse(
            (model.total.formula if isinstance(model.total, Total) else model.total) or "0", "model"
        )
        plain, compared = keys(varied_by, bias.names), keys(utility.labelled, bias.labelled, total.labelled)
        text = keys(varied_by, utility.weighted, bias.weighted) | compared
        named = plain | keys(utility.names, total.names, others)
        return cls(
            named - ({TOTAL} if model.total else set()), text, compared, model.utility is not None, plain
        )

    def holds(self, name: str) -> bool:
        """Whether that column is named, or is one level of such a column."""
        return bool({key(name), key(name.partition("=")[0])} & self.all)


class Naming:
    """`--column`, `--ignore`, `--missing` and `--not-missing`, and which the tables read so far have matched."""

    def __init__(
        self,
        columns: Mapping[str, str] | None = None,
        ignore: Iterable[str] = (),
        last: str = "",
        missing: Iterable[object] = (),
        not_missing: Iterable[object] = (),
        named: Named | None = None,
        coding: Coding | None = None,
    ) -> None:
        """By the header of the table whose role is `last`, every option must have matched."""
        self.last, self.named, self.coding = last, named or Named(), coding or Coding()
        self.options: Sequence[str] = ()  # of the fit, by which a later wide table's columns pair
        self._bases = dict(self.coding.bases) if self.coding.levels is None else {}  # yet to be used
        self.condition, self.unread = (
            "",
            set[str](),
        )  # a column that became the tasks, and those that no model named
        if not isinstance(columns, Mapping | None) or not isinstance(ignore, Iterable):
            raise InputError('columns must be a dict such as {"state": "chid"}, and ignore a list of names.')
        self.ignore = _texts(ignore, "ignore")
        self.features: set[str] = set()  # the keys of their names, once that table is open
        self.not_missing = Labels(dict.fromkeys(_texts(not_missing, "not_missing")))
        # Each code after the column that it is for, which is empty if it is for all.
        self.missing = [text.rpartition("=")[::2] for text in _texts(missing, "missing")]
        for column, code in self.missing:
            if not column and self.is_real(code):
                raise InputError(f"{code!r} is given to both --missing and --not-missing. Drop one of them.")
        self.columns: dict[str, str] = {}
        for given, yours in (columns or {}).items():
            ours = next((name for name in OURS if key(name) == key(given)), None)
            if ours is None:
                swapped = f"Our name comes first: --column {yours}={given}."
                advice = swapped if yours in OURS else suggestion(str(given), OURS)
                raise InputError(f"--column {given}={yours}: irlx has no column {given!r}. {advice}")
            if ours in self.columns:
                raise InputError(f"--column names {ours!r} twice.")
            self.columns[ours] = str(yours).strip()
            if self.columns[ours] in self.ignore:
                raise InputError(f"{yours!r} is given to both --column and --ignore. Drop one of them.")
        self.unmatched = [f"--column {ours}={yours}" for ours, yours in self.columns.items()]
        self.unmatched += [f"--ignore {name}" for name in self.ignore]
        self.unmatched += [f"--missing {column}={code}" for column, code in self.missing if column]
        self._categories = list(self.coding.categories) * (self.coding.levels is None)  # likewise

    def use_base(self, *names: str) -> str | None:
        """Record that the column with these names has levels, and give the base that was chosen for it."""
        keys = set(map(key, names))
        self._bases = {column: x for column, x in self._bases.items() if key(column) not in keys}
        self._categories = [column for column in self._categories if key(column) not in keys]
        return next(filter(None, map(self.coding.base, names)), None)

    def check_coding(self) -> None:
        """Once every table is read."""
        for column, level in self._bases.items():
            needs = "--constants" if key(column) == "action" else "a column of categories with that name"
            raise InputError(f"--base {column}={level} would be ignored: it needs {needs}.")
        for column in self._categories:
            raise InputError(
                f"--category {column} would be ignored: no choices or subjects have a feature of that name."
            )

    def is_real(self, text: str) -> bool:
        return self.not_missing.number(text) >= 0

    def codes(self, *names: str) -> list[str]:
        """What means missing in the column with these names."""
        keys = {"", *map(key, names)}
        return list(dict.fromkeys(code for column, code in self.missing if key(column) in keys))

    def _ignored(self, header: Sequence[str], role: str) -> dict[str, list[int]]:
        """The places of each --ignore. `demos:rt` is for that table alone."""
        return {
            name: _places(name, header) or _places(name.removeprefix(f"{role}:"), header)
            for name in self.ignore
        }

    def match(self, header: Sequence[str], known: Sequence[str], role: str = "") -> Header:
        """Find the `known` columns in `header`. Some are ours only ONCE_NAMED."""
        yours = {ours: self.columns[ours] for ours in known if ours in self.columns}
        renamed = [(ours, i) for ours, name in yours.items() for i in _places(name, header)]
        taken, given = {i for _, i in renamed}, {ours for ours, _ in renamed}
        ignored = sorted({i for places in self._ignored(header, role).values() for i in places} - taken)
        by_key = {key(name): name for name in known if name not in ONCE_NAMED or name in given}
        free = [(key(cell), i) for i, cell in enumerate(header) if i not in taken and i not in ignored]
        plain = [(by_key[cell], i) for cell, i in free if cell in by_key]
        kept = [(ours, i) for ours, i in plain if ours not in given]
        return Header(renamed + kept, ignored, [i for ours, i in plain if ours in given])

    def tick_off(self, role: str, header: Sequence[str], known: Sequence[str]) -> None:
        """Record the options that a table with this header has used."""
        used = {f"--ignore {name}" for name, places in self._ignored(header, role).items() if places}
        names = [*header, *(ours for ours, _ in self.match(header, known, role).ours)]
        used |= {f"--missing {column}={code}" for column, code in self.missing if _places(column, names)}
        used |= {f"--column {a}={b}" for a, b in self.columns.items() if a in known and _places(b, header)}
        self.unmatched = [option for option in self.unmatched if option not in used]
        if role == self.last:  # before its rows, whose errors would hide a mistyped option
            self.check()

    def check(self) -> None:
        if self.unmatched:
            raise InputError(f"No table has a column for {' or '.join(self.unmatched)}.")
