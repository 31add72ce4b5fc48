"""Which of a user's columns is which of ours."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from irlx.errors import InputError, suggestion

OURS = (
    *("state", "action", "next_state", "probability", "terminated", "available"),
    *("episode", "subject", "count", "chosen", "task", "destination", "previous_state", "previous_action"),
    *("better", "worse", "option"),
)


def key(name: object) -> str:
    """`Next State`, `next-state` and `nextState` are one column name."""
    return re.sub(r"[\s_.\-\ufeff]", "", str(name)).casefold()


def _places(name: str, header: Sequence[str]) -> list[int]:
    """An exact match comes first, as `x1` and `x_1` may be two features."""
    exact = [i for i, cell in enumerate(header) if cell == name]
    return exact or [i for i, cell in enumerate(header) if key(cell) == key(name) != ""]


class Header(NamedTuple):
    """Positions in a header."""

    ours: list[tuple[str, int]]  # one column may serve under two names
    ignored: list[int]
    displaced: list[int]  # has a name of ours that --column gave to another


class Naming:
    """`--column` and `--ignore`, and which of them the tables read so far have matched."""

    def __init__(
        self, columns: Mapping[str, str] | None = None, ignore: Iterable[str] = (), last: str = ""
    ) -> None:
        """By the header of the table whose role is `last`, every option must have matched."""
        self.last = last
        if not isinstance(columns, Mapping | None) or not isinstance(ignore, Iterable):
            raise InputError('columns must be a dict such as {"state": "chid"}, and ignore a list of names.')
        self.ignore = [str(name).strip() for name in ([ignore] if isinstance(ignore, str) else ignore)]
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

    def match(self, header: Sequence[str], known: Sequence[str]) -> Header:
        """Find the `known` columns in `header`."""
        yours = {ours: self.columns[ours] for ours in known if ours in self.columns}
        renamed = [(ours, i) for ours, name in yours.items() for i in _places(name, header)]
        taken, given = {i for _, i in renamed}, {ours for ours, _ in renamed}
        ignored = sorted({i for name in self.ignore for i in _places(name, header)} - taken)
        by_key = {key(name): name for name in known}
        free = [(key(cell), i) for i, cell in enumerate(header) if i not in taken and i not in ignored]
        plain = [(by_key[cell], i) for cell, i in free if cell in by_key]
        kept = [(ours, i) for ours, i in plain if ours not in given]
        return Header(renamed + kept, ignored, [i for ours, i in plain if ours in given])

    def tick_off(self, role: str, header: Sequence[str], known: Sequence[str]) -> None:
        """Record the options that a table with this header has used."""
        used = {f"--ignore {name}" for name in self.ignore if _places(name, header)}
        used |= {f"--column {a}={b}" for a, b in self.columns.items() if a in known and _places(b, header)}
        self.unmatched = [option for option in self.unmatched if option not in used]
        if role == self.last:  # before its rows, whose errors would hide a mistyped option
            self.check()

    def check(self) -> None:
        if self.unmatched:
            raise InputError(f"No table has a column for {' or '.join(self.unmatched)}.")
