"""The policies that a recommendation is scored beside: the demonstrated one, and the user's."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from irlx.analysis.belief import Belief
from irlx.analysis.changes import Situation
from irlx.arrays import Floats, Ints
from irlx.data.mdp import MDP
from irlx.errors import InputError
from irlx.files.table import Source
from irlx.mcmc.posterior import Values

Policies = Source | Sequence[Source] | Mapping[str, Source]
OURS = "recommended", "greedy", "at the estimate", "demonstrated"
RECOMMENDED, GREEDY, AT_ESTIMATE, DEMONSTRATED = OURS


def _carried(counts: Floats, old: MDP, new: MDP) -> tuple[Floats, Floats]:
    """From the pairs of one to the pairs (n,) and the states (S,) of the other that have the same labels."""
    theirs, ours = old.dynamics, new.dynamics
    if new is old:
        return counts, ours.sum_by_state(counts)
    before, after = [old.states.among(new.states)[old.place]], [new.place]
    for name in sorted(old.context.keys() & new.context.keys()):
        (names, codes), (others, own) = old.context[name], new.context[name]
        before.append(codes if names is None or others is None else names.among(others)[codes])
        after.append(own)

    def moved(amounts: Floats, keys: list[Ints], onto: list[Ints]) -> Floats:
        totals = (
            pd.Series(amounts, pd.MultiIndex.from_arrays(keys)).groupby(level=list(range(len(keys)))).sum()
        )
        return totals.reindex(
            pd.MultiIndex.from_arrays(onto) if len(onto) > 1 else onto[0], fill_value=0.0
        ).to_numpy()

    pairs = [*(x[theirs.state] for x in before), old.actions.among(new.actions)[theirs.action]]
    by_pair = moved(counts, pairs, [*(x[ours.state] for x in after), ours.action])
    return by_pair, moved(theirs.sum_by_state(counts), before, after)


def demonstrated(belief: Belief, world: Situation, estimate: Values) -> tuple[Floats, Floats]:
    """The shares (n,) of the decisions in each state, and the part (S,) of them for which the model stands in.

    That is all of a state with no decision, and the share of any actions that this world lacks.
    """
    study, dynamics = belief.study, world.mdp.dynamics
    counts, visits = _carried(study.decisions.counts(), study.mdp, world.mdp)
    visits = np.where(visits > 0, visits, 1)
    unseen, modelled = np.maximum(1 - dynamics.sum_by_state(counts) / visits, 0), np.ones(dynamics.n_pairs)
    if belief.model and not study.learns:
        modelled = np.nan_to_num(np.exp(world.problem.log_policy(**estimate)))
    return counts / visits[dynamics.state] + unseen[dynamics.state] * dynamics.normalise(modelled), unseen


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
