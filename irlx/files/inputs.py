"""Read all that a user gave to one fit."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from irlx.errors import InputError
from irlx.files.arrays import counts_from_array, features_from_array
from irlx.files.covariates import read_covariates
from irlx.files.demos import read_demos
from irlx.files.features import Features, read_features
from irlx.files.labels import as_list
from irlx.files.mdp import MDP
from irlx.files.menus import read_choices
from irlx.files.naming import Naming
from irlx.files.study import Study
from irlx.files.table import Source
from irlx.files.transitions import declared_terminal, read_transitions
from irlx.model.decisions import Decisions


class Tables(NamedTuple):
    """The arguments of `fit` of the same names."""

    transitions: Source | MDP | None
    demos: Source | None
    counts: ArrayLike | None
    features: Source | NDArray[Any] | None
    holdout: Source | None
    terminal: Iterable[str | int]
    independent: bool
    columns: Mapping[str, str] | None
    ignore: Iterable[str]
    choices: Source | None = None
    subjects: Source | None = None


def read_study(tables: Tables, report: Callable[[str], None]) -> Study:
    later = [role for role in ("choices", "holdout", "subjects") if getattr(tables, role) is not None]
    naming = Naming(tables.columns, tables.ignore, last=later[-1] if later else "demos")
    if tables.choices is None:
        study = _read_demonstrated(tables, naming, report)
    else:
        others = {f"--{name}": getattr(tables, name) for name in ("transitions", "demos", "features")}
        refuse_beside_choices(
            others | {"counts": tables.counts, "--terminal": as_list(tables.terminal) or None}
        )
        report("reading the choices")
        study = read_choices(tables.choices, tables.holdout, naming)
    if tables.subjects is not None:
        fitted, held = study.decisions.subjects, study.holdout
        if fitted and held and not held.subjects:
            raise InputError("--subjects needs a `subject` column in the holdout too.")
        covariates = read_covariates(tables.subjects, fitted, held.subjects if held else (), naming)
        study = replace(study, notes=study.notes + covariates.notes, covariates=covariates)
    naming.check()
    return study


def refuse_beside_choices(options: Mapping[str, object]) -> None:
    """Refuse those of the `options` that are not None."""
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(
            f"--choices cannot go with {' or '.join(given)}: that table holds the menus, the features and the "
            "decisions, and nothing follows a choice, so gamma is 0."
        )


def _read_demonstrated(tables: Tables, naming: Naming, report: Callable[[str], None]) -> Study:
    if tables.transitions is None:
        raise InputError("Give transitions or, for one-step choices, a table of choices.")
    if (tables.demos is None) == (tables.counts is None):
        raise InputError("Give either demos or counts.")
    terminal = as_list(tables.terminal)
    mdp = read_mdp(tables.transitions, terminal, naming)
    features = _features(tables, mdp, naming)
    notes = [*mdp.notes, *(features.notes if features else ())]

    def read(source: Source, role: str) -> Decisions:
        decisions = read_demos(source, mdp, tables.independent, role, report, naming)
        notes.extend(decisions.notes)
        return decisions

    if tables.demos is None:
        seen = Decisions.from_counts(counts_from_array(tables.counts, mdp))  # type: ignore[arg-type]
    else:
        seen = read(tables.demos, "demos")
    held = None if tables.holdout is None else read(tables.holdout, "holdout")
    ends = mdp.dynamics.terminal if mdp is tables.transitions else declared_terminal(mdp.states, terminal)
    return Study(mdp, features, seen, held, tuple(mdp.states.names[ends]), tuple(dict.fromkeys(notes)))


def _features(tables: Tables, mdp: MDP, naming: Naming) -> Features | None:
    source, demos = tables.features, tables.demos
    if isinstance(source, pd.DataFrame):
        return read_features(source, mdp, naming, source is demos)
    if isinstance(source, str | os.PathLike):
        is_demos = isinstance(demos, str | os.PathLike) and os.path.realpath(source) == os.path.realpath(
            demos
        )
        return read_features(source, mdp, naming, is_demos)
    return None if source is None else features_from_array(source, mdp)


def read_mdp(
    transitions: Source | MDP, terminal: Iterable[str | int], naming: Naming, inherited: Iterable[str] = ()
) -> MDP:
    """Unless `terminal` names some, episodes end at those of the states `inherited` that a table has."""
    terminal = as_list(terminal)
    if isinstance(transitions, np.ndarray | list) or sparse.issparse(transitions):
        raise InputError(
            "An array's axis order must be stated: pass irlx.from_arrays(transitions, axes=...)."
        )
    if not isinstance(transitions, MDP):
        return read_transitions(transitions, terminal, naming, () if terminal else inherited)
    if terminal:
        raise InputError(
            "--terminal goes with a transitions table. This MDP already says where episodes end."
        )
    return transitions
