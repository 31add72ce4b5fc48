"""Labels for made-up paths. Each follows from its path alone, so it means the same in every batch of questions."""

import hashlib
import json

import numpy as np

from irlx.data.labels import Labels
from irlx.data.mdp import MDP
from irlx.data.paths import Paths

DIGITS = 12  # hexadecimal: two of 10,000 paths share a label less than once in five million
MADE_UP = f"path [0-9a-f]{{{DIGITS}}}"


def _label(path: Paths, mdp: MDP) -> str:
    """From the labels of its steps, as their numbers change when the MDP gains a state."""
    steps = mdp.step_table(path.state, path.pair).astype(str).to_numpy().tolist()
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
