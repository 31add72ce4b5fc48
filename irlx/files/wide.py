"""Choices with a row for each occasion, and columns such as `price.bus`, as a row for each option."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from irlx.arrays import Ints
from irlx.data.labels import Labels, as_text, key
from irlx.errors import InputError
from irlx.files.categories import blanks
from irlx.files.cells import yes_or_no
from irlx.files.naming import quoted
from irlx.files.table import Table, first_of
from irlx.text import listed

BY_OPTION = ("chosen", "rank", "count", "available")
JOINT = r"[\s._:\-]+"
MOST_OPTIONS = 1000
Pairing = dict[str, tuple[str, str]]  # each column's stem and option


def _split(column: str, label: str, last: bool) -> str | None:
    """The rest of a column's name that ends with the label, or else starts with it."""
    name = JOINT.join(map(re.escape, re.split(JOINT, label)))
    joint = rf"(?:{JOINT}|(?<![0-9]))" if label.isdecimal() else JOINT
    found = re.fullmatch(rf"(.+?){joint}{name}" if last else rf"{name}{JOINT}(.+)", column, re.IGNORECASE)
    return found[1] if found else None


def _two_ways(table: Table, column: str, *readings: tuple[str, str]) -> InputError:
    ways = ", or ".join(f"the {stem!r} of option {option!r}" for stem, option in readings)
    return InputError(
        f"The columns of {table.name} can be paired in two ways: {column!r} may be {ways}. Name each as "
        "FEATURE.OPTION, with names for the options that are no feature's."
    )


def _pairing(table: Table, labels: Iterable[str], last: bool) -> Pairing:
    """Options that nobody chose show only in the columns of the stems that the others have."""
    labels, found = sorted(labels, key=len, reverse=True), Pairing()
    each = {x: [(stem, label) for label in labels if (stem := _split(x, label, last))] for x in table.others}
    sure = {key(own[0][0]) for own in each.values() if len(own) == 1}
    for column, own in each.items():
        if len(fits := [one for one in own if key(one[0]) in sure] or own) > 1:
            raise _two_ways(table, column, *fits[:2])
        found |= {column: fits[0]} if fits else {}
    stems = sorted({stem for stem, _ in found.values()}, key=len, reverse=True)
    joint = JOINT if not all(label.isdecimal() for label in labels) else rf"(?:{JOINT})?(?=[0-9]+$)"
    for column in (column for column in table.others if column not in found):
        for stem in stems:
            pattern = rf"{re.escape(stem)}{joint}(.+)" if last else rf"(.+?){JOINT}{re.escape(stem)}"
            if rest := re.fullmatch(pattern, column, re.IGNORECASE):
                found.setdefault(column, (stem, rest[1]))
    return found


def _check_unpaired(table: Table, labels: list[str]) -> None:
    """A row for each occasion, whose columns call the options by other names than its answers do."""
    endings: dict[str, list[str]] = {}
    for found in filter(None, (re.fullmatch(rf"(.+){JOINT}(.+)", x) for x in table.others)):
        endings.setdefault(found[1], []).append(found[2])
    stem, options = max(endings.items(), key=lambda x: len(x[1]), default=("", []))
    if len(options) > 1:
        raise InputError(
            f"{table.name} seems to have a row for each occasion. Its columns give the {stem!r} of the options "
            f"{listed(options)}, but {table.written['chosen']!r} holds {listed(labels)}. Use the same names in both: "
            f"write {options[0]!r} there, or call a column {f'{stem}_{labels[0]}'!r}. If it has a row for each option, "
            "name the occasion's column with --column state=NAME."
        )


def own_columns(table: Table) -> list[str]:
    """The options of columns such as `rank.bus`."""
    found = (re.fullmatch(rf"(?:chosen|rank|count){JOINT}(.+)", x, re.IGNORECASE) for x in table.others)
    return [match[1] for match in found if match]


def pairing_of(table: Table, rows: pd.DataFrame) -> Pairing:
    """Empty unless the table is wide."""
    if "action" in rows:
        return {}
    repeats = "state" in rows and rows.filter(["subject", "state"]).apply(as_text).duplicated().any()
    if repeats and ("chosen" not in rows or yes_or_no(rows["chosen"]) is not None):
        return {}
    labels = {*own_columns(table), *table.naming.options}
    if "chosen" in rows:
        labels |= set(as_text(rows["chosen"])[~blanks(table, rows["chosen"])].unique())
    if not labels and "chosen" not in rows:  # menus, on which nothing was chosen
        ends = pd.Series(
            [re.split(JOINT, name)[-1] for name in table.others if re.search(JOINT, name)], dtype=object
        )
        labels = set(ends) if ends.nunique() > 1 else labels
    if not 0 < len(labels) <= MOST_OPTIONS:
        return {}
    labels = set(pd.Series(sorted(labels), dtype=object).str.replace(r"^([0-9]+)\.0+$", r"\1", regex=True))
    known = Labels(sorted(labels))
    distinct = list(known.take(np.unique(known.twins)))
    last, first = (_pairing(table, distinct, side) for side in (True, False))
    if not (last or first) and "chosen" in rows:
        _check_unpaired(table, distinct)
    if last and first:
        column = next((x for x in last if x in first), None)
        raise _two_ways(
            table,
            column or f"{min(last)}' or '{min(first)}",
            last[column or min(last)],
            first[column or min(first)],
        )
    return last or first


def to_long(table: Table, rows: pd.DataFrame, pairing: Pairing) -> pd.DataFrame:
    """Each line then has a row for each option. `table` gets the stems for its columns."""
    options = Labels.sorted(pd.Series(list({x.casefold(): x for _, x in pairing.values()}.values())))
    stems, sources = dict[str, str](), dict[str, dict[int, str]]()
    for column, (stem, label) in pairing.items():
        stem = stems.setdefault(key(stem), key(stem) if key(stem) in BY_OPTION else stem)
        if (
            earlier := sources.setdefault(stem, {}).setdefault(options.number(label), column)
        ) != column or stem in rows:
            other = earlier if earlier != column else table.written[stem]
            raise InputError(
                f"{table.name} has both {other!r} and {column!r} for the {stem} of {label!r}. Drop one."
            )
    size, shared = len(options), rows.drop(columns=list(pairing))
    if "state" not in rows:
        shared = shared.assign(state=np.arange(1, len(rows) + 1))
    long, option = shared.iloc[np.arange(len(rows)).repeat(size)], np.tile(np.arange(size), len(rows))
    order = option * len(rows) + np.arange(len(rows)).repeat(size)
    columns, empty = {"action": options.take(option)}, np.ones((size, len(rows)), bool)
    for stem, own in sources.items():
        usual = {"available": "1", "rank": ""}.get(stem, "0")
        each = [
            as_text(rows[own[j]]) if j in own else as_text(pd.Series(usual, rows.index)) for j in range(size)
        ]
        columns[stem] = pd.concat(each).array[order]
        for j in own if stem not in BY_OPTION else ():
            empty[j] &= blanks(table, each[j])
        if stem not in BY_OPTION and (lacking := [options[j] for j in range(size) if j not in own]):
            table.remarks.append(f"{table.name} has no {stem!r} for {listed(lacking)}, so it is 0 there.")
    described = {j for stem, own in sources.items() if stem not in BY_OPTION for j in own}
    absent = (empty & np.isin(range(size), list(described))[:, None]).ravel()[order]
    absent &= option != options.number(table.naming.coding.opt_out or "")
    if absent.any() and "available" not in sources:
        columns["available"] = ~absent
        table.remarks.append(
            f"Options whose cells are all empty in {table.name} were taken to be unavailable."
        )
    if "chosen" in rows:
        columns["chosen"] = _chosen(table, rows, options, next(iter(sources))).repeat(size) == option
    features = [stem for stem in sources if stem not in BY_OPTION]
    table.others = [*features, *(name for name in table.others if name not in pairing)]
    table.written = {name: name for name in ("state", *columns)} | table.written
    table.remarks.append(
        f"Read {table.name} as wide, with the options {listed(list(options.names), most=10)}."
    )
    return long.assign(**columns)


def _chosen(table: Table, rows: pd.DataFrame, options: Labels, stem: str) -> Ints:
    """-1 where nothing was, or the opt-out."""
    text, none = as_text(rows["chosen"]), Labels([table.naming.coding.opt_out or ""])
    found = options.find(text)
    if (i := first_of((found < 0) & ~blanks(table, text) & (none.find(text) < 0))) is not None:
        raise table.error(
            rows.index[i],
            f"{text.iloc[i]!r} was chosen, but no column is for that option, as "
            f"{f'{stem}_{text.iloc[i]}'!r} would be. The nearest option is {options.nearest(text.iloc[i])!r}. "
            f"If it means none of these, pass --opt-out {quoted(text.iloc[i])}.",
        )
    return found
