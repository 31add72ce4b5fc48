"""Read all that a user gave to one fit."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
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
from irlx.files.table import Source
from irlx.files.transitions import read_transitions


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
    mdp = _mdp(tables.transitions, tables.terminal)
    notes, features = list(mdp.notes), None
    if tables.features is not None:
        is_table = isinstance(tables.features, str | os.PathLike | pd.DataFrame)
        features = (read_features if is_table else features_from_array)(tables.features, mdp)  # type: ignore[arg-type]
        notes += features.notes
    read = partial(read_demos, mdp=mdp, independent=tables.independent, report=report)
    seen = counts_from_array(tables.counts, mdp) if tables.counts is not None else read(tables.demos)
    held = None if tables.holdout is None else read(tables.holdout, role="holdout")
    return Inputs(mdp, features, seen, held, notes)


def _mdp(transitions: Source | MDP, terminal: Iterable[str | int]) -> MDP:
    if isinstance(transitions, np.ndarray | list) or sparse.issparse(transitions):
        raise InputError(
            "An array's axis order must be stated: pass irlx.from_arrays(transitions, axes=...)."
        )
    if not isinstance(transitions, MDP):
        return read_transitions(transitions, terminal)
    if np.isscalar(terminal) or list(terminal):
        raise InputError(
            "--terminal goes with a transitions table. This MDP already says where episodes end."
        )
    return transitions
