"""`memory`: a copy of each state for each previous state, or action, that can lead to it."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Ints
from irlx.data.decisions import Decisions
from irlx.data.features import Features, needed_rows
from irlx.data.mdp import MDP, Column, Remembered
from irlx.data.paths import Paths
from irlx.errors import InputError
from irlx.mdp.copies import Copy
from irlx.mdp.dynamics import Dynamics, Size, check_size
from irlx.mdp.routes.layout import ranges

Memory = Literal["none", "state", "action"]


def _keys_after(given: MDP, kind: str, pair: Ints, onto: Ints) -> Ints:
    """Of the copy of `onto` that each `pair` leads to. That of an episode's start is the state itself."""
    dynamics = given.dynamics
    previous = given.place[dynamics.state[pair]] if kind == "state" else dynamics.action[pair]
    return (previous.astype(np.int64) + 1) * dynamics.n_states + onto


def _following(given: MDP, kind: str) -> Ints:
    steps = given.dynamics.outcomes().tocoo()
    return np.unique(_keys_after(given, kind, steps.row, steps.col % given.dynamics.n_states))


def remember(given: MDP, kind: str, openings: Ints) -> MDP:
    """Episodes may begin, with nothing remembered, in the states `openings`."""
    if kind == "none":
        return given
    dynamics, outcomes = given.dynamics, given.dynamics.outcomes()
    keys = np.r_[np.unique(openings), _following(given, kind)]
    previous, state = np.divmod(keys, dynamics.n_states)
    sizes = np.diff(dynamics.first_pair), np.diff(outcomes.indptr[dynamics.first_pair])
    try:
        check_size(Size(len(keys), *(int(size[state].sum()) for size in sizes)))
    except InputError as error:
        raise InputError(
            f"memory={kind} needs a copy of each state for each previous {kind}. {error}"
        ) from None
    pair, own = ranges(dynamics.first_pair[state], dynamics.first_pair[state + 1])
    steps = outcomes[pair].tocoo()
    ends, onto = np.divmod(steps.col, dynamics.n_states)
    arrival = np.searchsorted(keys, _keys_after(given, kind, pair[steps.row], onto))
    new = Dynamics.from_transitions(
        len(keys), own[steps.row], dynamics.action[pair[steps.row]], arrival, steps.data, ends
    )
    new = replace(new, uncertainty=dynamics.uncertainty_for(new.continuing, pair, state))
    context = {name: column.take(state) for name, column in given.context.items()}
    context[f"previous_{kind}"] = Column(given.states if kind == "state" else given.actions, previous - 1)
    memory = Remembered(given, Copy(new, state, pair), keys, kind)
    return replace(given, dynamics=new, context=context, labelled=given.place[state], remembered=memory)


def _keys_of(given: MDP, kind: str, decisions: Decisions) -> Ints:
    """Of each decision's copy. Nothing is remembered after a missed decision."""
    keys = given.dynamics.state[decisions.pair].astype(np.int64)
    order = np.argsort(decisions.episode, kind="stable")
    follows: Bools = (np.diff(decisions.episode[order]) == 0) & (np.diff(decisions.step[order]) == 1)
    before, after = order[:-1][follows], order[1:][follows]
    later = _keys_after(given, kind, decisions.pair[before], keys[after])
    possible = np.isin(later, _following(given, kind))  # a holdout need not keep to estimated transitions
    keys[after[possible]] = later[possible]
    return keys


def recalled(root: MDP, decisions: Decisions) -> Decisions:
    """Decisions in the pairs of the given MDP, in those of `root`."""
    if not (memory := root.remembered):
        return decisions
    state = pd.Index(memory.keys).get_indexer(_keys_of(memory.given, memory.kind, decisions))
    pair = root.pairs(state, memory.given.dynamics.action[decisions.pair])
    return replace(decisions, n_pairs=root.dynamics.n_pairs, pair=np.where(state < 0, -1, pair))


def recalled_paths(root: MDP, paths: Paths) -> Paths:
    """Likewise. A path begins with nothing remembered."""
    if not (memory := root.remembered):
        return paths
    later = _keys_after(memory.given, memory.kind, np.roll(paths.pair, 1), paths.state)
    state = np.searchsorted(memory.keys, np.where(paths.step > 0, later, paths.state))
    pair = root.pairs(state, memory.given.dynamics.action[paths.pair])
    return Paths(paths.path, state, np.where(paths.pair < 0, -1, pair))


def openings_of(given: MDP, kind: str, decisions: Decisions) -> Ints:
    """The state of each decision that has nothing to remember."""
    if decisions.independent and len(decisions.pair):
        raise InputError(
            f"memory={kind} cannot go with --independent, a `count` column or counts: it needs paths, to know what "
            "came before each decision."
        )
    keys = _keys_of(given, kind, decisions)
    return keys[keys < given.dynamics.n_states]


def no_use(kind: str) -> str:
    return (
        f"memory={kind} would change nothing, as no feature depends on the previous {kind}. Add a column "
        f"`previous_{kind}` to the features, empty for an episode's start, and a feature that varies with it, such "
        f"as 1 for {'going back' if kind == 'state' else 'repeating it'}."
    )


def check_use(root: MDP, features: Features) -> None:
    assert root.remembered
    rest = needed_rows(root, features.keys)[0].droplevel(f"previous_{root.remembered.kind}")
    if (pd.DataFrame(features.given).groupby(pd.factorize(rest)[0]).nunique() < 2).all(axis=None):
        raise InputError(no_use(root.remembered.kind))
