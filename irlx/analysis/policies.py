"""The policies that a recommendation is scored beside: the demonstrated one, and the user's."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from irlx.analysis.belief import Belief
from irlx.analysis.changes import Situation
from irlx.arrays import Bools, Floats
from irlx.data.mdp import MDP
from irlx.errors import InputError
from irlx.files.table import Source
from irlx.mcmc.posterior import Values

Policies = Source | Sequence[Source] | Mapping[str, Source]
RECOMMENDED, GREEDY, DEMONSTRATED = OURS = "recommended", "greedy", "demonstrated"


def _carried(amounts: Floats, old: MDP, new: MDP) -> Floats:
    """From the pairs of one to those of the other that have the same labels."""
    if new is old:
        return amounts
    theirs, ours = old.dynamics, new.dynamics
    before = [
        old.states.among(new.states)[old.place[theirs.state]],
        old.actions.among(new.actions)[theirs.action],
    ]
    after = [new.place[ours.state], ours.action]
    for name in old.context.keys() & new.context.keys():
        (names, codes), (others, own) = old.context[name], new.context[name]
        before.append(
            (codes if names is None or others is None else names.among(others)[codes])[theirs.state]
        )
        after.append(own[ours.state])
    totals = pd.Series(amounts).groupby(before).sum()
    return totals.reindex(pd.MultiIndex.from_arrays(after), fill_value=0.0).to_numpy()


def demonstrated(belief: Belief, world: Situation, central: Values) -> tuple[Floats, Bools]:
    """The shares of the decisions in each state, and the pairs of the states with none, where the model stands in."""
    study, dynamics = belief.study, world.mdp.dynamics
    counts = _carried(study.decisions.counts(), study.mdp, world.mdp)
    unseen = (dynamics.sum_by_state(counts) == 0)[dynamics.state]
    if belief.model and not study.learns and unseen[dynamics.real].any():
        counts = np.where(unseen, np.nan_to_num(np.exp(world.problem.log_policy(**central))), counts)
    return dynamics.normalise(counts), unseen


def named(given: Policies | None) -> dict[str, Source]:
    """A file goes by its stem, unless another policy has that name."""
    if isinstance(given, Mapping):
        found = [(str(name), source) for name, source in given.items()]
    else:
        each = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
        paths = [
            os.fspath(one) if isinstance(one, str | os.PathLike) else f"policy {i}"
            for i, one in enumerate(each, 1)
        ]
        stems = [Path(path).stem for path in paths]
        names = (
            path if [*OURS, *stems].count(stem) > 1 else stem for path, stem in zip(paths, stems, strict=True)
        )
        found = list(zip(names, each, strict=True))
    taken = pd.Index([*OURS, *(name for name, _ in found)])
    if taken.has_duplicates:
        raise InputError(
            f"Two policies are called {taken[taken.duplicated()][0]!r}. Give each once, under its own name."
        )
    return dict(found)
