"""What a model file means for a learner: its own parameters, its columns, and what it cannot go with."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from irlx.data.features import needed_rows
from irlx.data.memory import recalled
from irlx.data.study import Study
from irlx.errors import InputError
from irlx.model.assumptions import Model
from irlx.model.default_prior import LOG_ODDS
from irlx.model.learning.basis import HABITS, habit_columns
from irlx.model.written.columns import TOTAL, Columns, RowColumns
from irlx.model.written.declared import ModelFile
from irlx.model.written.model import Written

# Unless a file names them. With no `rate_down`, the rate serves for both.
DEFAULTS = {
    "rate": "infer",
    "rate_down": "infer",
    "trace": 0.0,
    "planning": 0.0,
    "forgetting": 0.0,
    "initial": 0.0,
}
OF_CHOOSING = ("eta", "lapse", "planning", "initial")  # which act before the outcome


def refuse_beside_learner(arguments: Mapping[str, Any], model: Model) -> None:
    if arguments["choices"] is not None:
        raise InputError(
            "agent=learner cannot go with --choices: each occasion there has options of its own, and a learner must "
            "meet the same ones again. Give --demos, with a row for each trial: its action and its outcome."
        )
    if arguments["comparisons"] is not None:
        raise InputError(
            "agent=learner cannot go with --comparisons: a learner's answers would depend on what it had learnt by "
            "then, and they have no place in time."
        )
    if model.discounting or model.present_bias != 1:
        raise InputError(
            f"agent=learner cannot go with {model.discounting or 'present_bias'}: it learns each value from the next "
            "one, which only a discount that is the same at each step allows."
        )


def with_experience(
    columns: Columns, study: Study, habits: bool = False, unrolled: bool = False
) -> RowColumns:
    """Every row, and then each that a decision may have had, with the columns of the decisions."""
    root, seen = study.mdp.root, study.decisions
    assert seen.experience
    pair = study.mdp.copy.pair[seen.pair] if unrolled else recalled(root, seen).pair
    by = pair if columns.keys[-1] != "state" else root.dynamics.state[pair]
    decision, row = needed_rows(root, columns.keys)[1][by].nonzero()
    row, decision = np.r_[: len(columns), row], np.r_[np.resize(decision, len(columns)), decision]
    names, values = list(seen.experience.names), seen.experience.columns[decision]
    if not habits:
        return RowColumns(columns, row, names, values)
    return habit_columns(columns, row, names, np.c_[values, np.resize([[0], [1]], (len(row), len(HABITS)))])


def check_learner(file: ModelFile, written: Written, study: Study) -> None:
    """Refuse what would have no effect, or would let a choice know its own outcome."""
    columns = with_experience(Columns(study.mdp.root, study.features, written.keys, written.aliases), study)
    named = {
        place: [name for name in one.names if columns.owns(name)] for place, one in file.formulas.items()
    }
    outcomes = {name for name in named.get("utility", ()) if not columns.levels(name)}
    named |= {
        f"parameters.{name}.by": one.by.names
        for name, one in file.parameters.items()
        if one.by and name in OF_CHOOSING
    }
    for place, names in named.items():
        if place == TOTAL and names:
            raise InputError(
                f"{file.name}, total: it must be a formula of features, and {names[0]!r} is not one."
            )
        if place != "utility" and not place.startswith("report") and (known := outcomes.intersection(names)):
            raise InputError(
                f"{file.name}, {place}: {min(known)!r} is the step's outcome, which no choice can know."
            )
    for name in ("gamma", "trace", "planning"):
        if written.fixed(name) != 0 and not study.mdp.dynamics.continuing.nnz:
            raise InputError(
                f"{name} would be ignored: each trial is one step, so nothing follows it. Leave it out."
            )
    if written.fixed("planning") != 0 and study.observed is not None:
        raise InputError(
            "planning looks ahead through transitions that the learner knows. Give --transitions."
        )


def scales_of(written: Written, study: Study, names: list[str]) -> dict[str, float]:
    """Of the default priors of those weights: a typical outcome of each column is worth LOG_ODDS."""
    columns = with_experience(
        Columns(study.mdp.root, study.features, written.keys, written.aliases), study, unrolled=True
    )
    eta, each = float(written.value("eta", 0 * written.base)), map(columns.number, names)
    sizes = (np.sqrt(np.mean(x[x != 0] ** 2)) if x.any() else 1.0 for x in each)
    return {name: float(LOG_ODDS / eta / size) for name, size in zip(names, sizes, strict=True)}
