"""Labels for made-up paths. Each follows from its path alone, so it means the same in every batch of questions."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np
import pandas as pd

from irlx.arrays import Bools
from irlx.data.paths import Paths
from irlx.errors import InputError
from irlx.files.labels import Labels
from irlx.files.mdp import MDP

DIGITS = 12  # hexadecimal: two of 10,000 paths share a label less than once in five million
MADE_UP = f"path [0-9a-f]{{{DIGITS}}}"


def _label(path: Paths, mdp: MDP) -> str:
    """From the labels of its steps, as their numbers change when the MDP gains a state."""
    actions = mdp.actions.take(np.where(path.pair < 0, -1, mdp.dynamics.action[path.pair]))
    steps = mdp.state_table(path.state).assign(action=actions).astype(str).to_numpy().tolist()
    return f"path {hashlib.sha256(json.dumps(steps).encode()).hexdigest()[:DIGITS]}"


def labelled(known: Paths, labels: Labels, shown: Paths, mdp: MDP) -> tuple[Paths, Labels, list[int]]:
    """`known` with those of `shown` that it lacks, under new labels; and the number of each of `shown`."""
    places, names, added = {key: i for i, key in enumerate(known.keys())}, list(labels.names), []
    for i, key in enumerate(keys := shown.keys()):
        if places.setdefault(key, len(names)) == len(names):
            name = _label(shown.take(np.array([i])), mdp)
            while name in names:  # the user changed a path, and kept its label
                name += "+"
            names.append(name)
            added.append(i)
    return known.then(shown.take(np.array(added, np.int64))), Labels(names), [places[key] for key in keys]


def repeated_rows(paths: Paths, labels: Labels, mdp: MDP) -> Bools:
    """The rows that list a whole path again under its label, as when the files of two batches are joined."""
    dynamics, text = mdp.dynamics, pd.Series(labels.names)
    final = (dynamics.continuing @ (1.0 - dynamics.terminal))[paths.pair] == 0
    final |= text.str.fullmatch(MADE_UP).to_numpy(bool)[paths.path]  # one that shows no arrival has one step
    ends = np.where(np.bincount(paths.path, paths.pair < 0)[paths.path], paths.pair < 0, final)
    length, step = np.full(paths.size, len(ends) + 1), paths.step
    np.minimum.at(length, paths.path[ends], step[ends] + 1)
    first = np.arange(len(step)) - step + step % length[paths.path]
    differs = (paths.state != paths.state[first]) | (paths.pair != paths.pair[first])
    copies = (np.bincount(paths.path, differs) == 0) & (np.bincount(paths.path) % length == 0)
    return copies[paths.path] & (step >= length[paths.path])


def merged(tables: Sequence[tuple[str, Paths, Labels]]) -> tuple[Paths, Labels]:
    """The paths of several tables, each given with its name. A label that they share must name one path."""
    found: dict[str, tuple[str, bytes, int]] = {}
    every = Paths.none()
    for name, paths, labels in tables:
        for i, (label, key) in enumerate(zip(labels.names, paths.keys(), strict=True), every.size):
            if (first := found.setdefault(label, (name, key, i)))[1] != key:
                raise InputError(
                    f"{label!r} is one path in {first[0]} and another in {name}, so its answers cannot be told "
                    "apart. Rename it in one of them, and in the answers that go with that one."
                )
        every = every.then(paths)
    labels = Labels.sorted(pd.Series(list(found)))
    return every.take(np.array([found[label][2] for label in labels.names], np.int64)), labels
