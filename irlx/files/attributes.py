"""The features of a table of choices: numbers, categories, constants for the options, and their slopes."""

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Floats, Ints
from irlx.data.labels import Labels, key
from irlx.errors import InputError
from irlx.files.categories import dummies, levels_of
from irlx.files.features import MAX_FEATURES, MAX_VALUES, feature_values
from irlx.files.misnamed import COUNT, says
from irlx.files.named import with_text
from irlx.files.naming import quoted
from irlx.files.table import Table
from irlx.text import listed

NOT_NUMBERS = "Leave a column out with --ignore."


def check_width(name: str, options: int, features: int) -> None:
    if features > (limit := min(MAX_FEATURES, MAX_VALUES // (options + 1))):
        raise InputError(
            f"{name} has {features:,} feature columns, and with {options:,} options or more the limit is {limit:,}."
        )


def _levels(table: Table, rows: pd.DataFrame, names: list[str]) -> dict[str, Labels]:
    """Of the categories among `names`. A later table has those of the first."""
    naming = table.naming
    if (known := naming.coding.levels) is not None:
        own = {key(name): Labels(levels) for name, levels in known.items()}
        return {name: own[key(name)] for name in names if key(name) in own}
    free = (name for name in names if not (naming.named.only or key(name) in naming.named.text))
    found = {name: levels for name in free if (levels := levels_of(table, rows, name))}
    return {name: x for name, x in found.items() if not x.names.str.lower().isin(["true", "false"]).all()}


def _coded(table: Table, rows: pd.DataFrame, name: str, levels: Labels) -> tuple[list[str], Floats]:
    return [f"{name}={x}" for x in levels.names[1:]], dummies(table, rows, name, levels)[:, 1:]


def read_attributes(
    table: Table, rows: pd.DataFrame, names: list[str], occasion: Ints, real: Bools, to_fit: bool
) -> tuple[list[str], Floats]:
    """Of the available options. Those that are not `real` are the opt-out. The first table settles the coding."""
    coding, named = table.naming.coding, table.naming.named
    people = [name for name in table.others if coding.is_covariate(name)] * coding.slopes
    own = rows if real.all() else rows[real]
    _, first, inverse = np.unique(occasion[real], return_index=True, return_inverse=True)
    peer = first[inverse]  # the first option of the same occasion
    alone = len(np.unique(occasion)) == len(occasion)
    if to_fit and alone:
        raise InputError(
            f"Every occasion of {table.name} has one option. It needs a row for each option, chosen or not, "
            "and those of an occasion share their state."
        )

    def check_vary(columns: dict[str, np.ndarray]) -> None:
        weighted = (
            x for x in columns if not (named.only or {key(x), key(x.partition("=")[0])} & named.plain)
        )
        # Beside an opt-out, what differs between occasions bears on the choice.
        same = peer * real.all()
        if to_fit and (idle := [x for x in weighted if (columns[x] == columns[x][same]).all()]):
            raise InputError(_never_vary(table, idle))

    # As text first, since a subject's name is no number.
    check_vary({x: own[x].to_numpy() if own[x].dtype.kind == "f" else pd.factorize(own[x])[0] for x in names})
    levels = _levels(table, own, names) | _levels(table, rows, people + ["action"] * coding.constants)
    if coding.opt_out and coding.constants and coding.levels is None and not coding.base("action"):
        levels["action"] = Labels(sorted(levels["action"].names, key=lambda x: x == coding.opt_out))
    check_width(table.name, len(rows), len(names) + sum(len(x) - 1 for x in levels.values()))
    plain = [name for name in names if name not in levels]
    parts = [with_text(table, own, plain, lambda some: feature_values(table, own, some, NOT_NUMBERS))]
    parts += [_coded(table, own, name, levels[name]) for name in names if name in levels]
    found, values = _joined(parts)
    check_vary(dict(zip(found, values.T, strict=True)))
    if not real.all():
        whole = np.zeros((len(rows), len(found)), order="F")
        whole[real], values = values, whole
    parts = [(found, values)]
    if coding.constants:
        parts.append(constants := _coded(table, rows, "action", levels["action"]))
        for name in people:
            terms, x = (
                _coded(table, rows, name, levels[name])
                if name in levels
                else ([name], feature_values(table, rows, [name], short=True))
            )
            check_width(
                table.name, len(rows), sum(len(one) for one, _ in parts) + len(terms) * len(constants[0])
            )
            parts += [
                ([f"{one}:{term}" for one in constants[0]], constants[1] * x[:, [j]])
                for j, term in enumerate(terms)
            ]
    elif coding.opt_out and not named.only:
        parts.append(([f"action={coding.opt_out}"], 1.0 * ~real[:, None]))
    if coding.levels is None:
        table.naming.coding = coding._replace(levels={name: tuple(x.names) for name, x in levels.items()})
        table.remarks += [
            f"The levels of {table.written[name]!r} are compared with {x[0]!r}." for name, x in levels.items()
        ]
    found, values = _joined(parts)
    if not (found or named.only):
        raise InputError(
            f"{table.name} has no feature columns. Add a column for each feature, or pass --constants."
        )
    return found, values


def _joined(parts: list[tuple[list[str], Floats]]) -> tuple[list[str], Floats]:
    names = [name for own, _ in parts for name in own]
    return names, np.hstack([values for _, values in parts]) if parts[1:] else parts[0][1]


def _never_vary(table: Table, names: list[str]) -> str:
    shown = quoted(names[0]) if len(names) == 1 else "NAME"
    advice = [f"If it describes the person, pass --covariate {shown}."]
    if counted := next((quoted(name) for name in names if says(COUNT, name)), None):
        advice[0] = (
            f"If it is a sampling weight, pass --column weight={counted}. If it says how many decisions the occasion "
            f"stands for, pass --column count={counted}."
        )
    advice += [f"If it says who decided, pass --column subject={shown}."] * ("subject" not in table.written)
    which = (
        f"column {names[0]!r} of {table.name} never varies"
        if len(names) == 1
        else f"columns {listed(list(map(repr, names)), most=12)} of {table.name} never vary"
    )
    return (
        f"The {which} within an occasion, and such a column cannot be a feature. {' '.join(advice)} If it is the "
        f"occasion's time, pass --column order={shown}. Otherwise pass "
        f"{' '.join(f'--ignore {quoted(x)}' for x in names[:12])}."
    )
