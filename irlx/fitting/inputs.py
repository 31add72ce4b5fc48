"""Read all that a user gave to one fit."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from irlx.arrays import Floats
from irlx.errors import InputError
from irlx.files.arrays import counts_from_array, features_from_array
from irlx.files.demos import read_demos
from irlx.files.features import Features, read_features
from irlx.files.mdp import MDP
from irlx.files.naming import Naming
from irlx.files.table import Source
from irlx.files.transitions import read_transitions
from irlx.model.decisions import Decisions


class Tables(NamedTuple):
    """The arguments of `fit` of the same names."""

    transitions: Source | MDP
    demos: Source | None
    counts: ArrayLike | None
    features: Source | NDArray[Any] | None
    holdout: Source | None
    terminal: Iterable[str | int]
    independent: bool
    columns: Mapping[str, str] | None
    ignore: Iterable[str]


class Inputs(NamedTuple):
    mdp: MDP
    features: Features | None
    counts: Floats  # (n,)
    holdout: Floats | None  # (n,)
    notes: list[str]  # what reading changed or left out


def read_inputs(tables: Tables, report: Callable[[str], None]) -> Inputs:
    if (tables.demos is None) == (tables.counts is None):
        raise InputError("Give either demos or counts.")
    naming = Naming(tables.columns, tables.ignore, last="demos" if tables.holdout is None else "holdout")
    mdp = _mdp(tables.transitions, tables.terminal, naming)
    features = _features(tables, mdp, naming)
    notes = [*mdp.notes, *(features.notes if features else ())]

    def read(source: Source, role: str) -> Decisions:
        decisions = read_demos(source, mdp, tables.independent, role, report, naming)
        notes.extend(decisions.notes)
        return decisions

    if tables.demos is None:
        seen = counts_from_array(tables.counts, mdp)  # type: ignore[arg-type]
    else:
        demos = read(tables.demos, "demos")
        seen = demos.counts()
        if len(demos.subjects) > 1:
            notes.append(
                f"The {len(demos.subjects):,} subjects were pooled as one agent. If they differ, the "
                "intervals may be too narrow."
            )
    held = None if tables.holdout is None else read(tables.holdout, "holdout").counts()
    naming.check()
    return Inputs(mdp, features, seen, held, list(dict.fromkeys(notes)))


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


def _mdp(transitions: Source | MDP, terminal: Iterable[str | int], naming: Naming) -> MDP:
    if isinstance(transitions, np.ndarray | list) or sparse.issparse(transitions):
        raise InputError(
            "An array's axis order must be stated: pass irlx.from_arrays(transitions, axes=...)."
        )
    if not isinstance(transitions, MDP):
        return read_transitions(transitions, terminal, naming)
    if np.isscalar(terminal) or list(terminal):
        raise InputError(
            "--terminal goes with a transitions table. This MDP already says where episodes end."
        )
    return transitions
