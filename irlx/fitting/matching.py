"""Match the decisions of several fits, which may number their pairs otherwise or tell more states apart."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from irlx.arrays import Ints
from irlx.data.decisions import Decisions
from irlx.data.labels import numbers_among
from irlx.data.mdp import MDP
from irlx.errors import InputError
from irlx.fitting.left_out import BY_HOLDOUT, Units
from irlx.fitting.result import Fit
from irlx.text import short


def _labels(mdp: MDP, pairs: Ints, other: MDP, context: bool) -> pd.MultiIndex:
    """Those of `pairs`, in the numbers of `other`."""
    state = mdp.dynamics.state[pairs]
    columns = [(mdp.states, other.states, mdp.place[state])]
    columns.append((mdp.actions, other.actions, mdp.dynamics.action[pairs]))
    found = []
    for name, (labels, codes) in mdp.context.items() if context else ():
        if labels and (theirs := other.context[name].labels):
            columns.append((labels, theirs, codes[state]))
        else:
            found.append(codes[state])
    found += [ours.among(theirs)[codes] for ours, theirs, codes in columns]
    return pd.MultiIndex.from_arrays(found)


def same_rows(mdp: MDP, ours: Decisions, other: MDP, theirs: Decisions | None) -> bool:
    if theirs is None or not np.array_equal(ours.count, theirs.count):
        return False
    return _labels(mdp, ours.pair, other, False).equals(_labels(other, theirs.pair, other, False))


def _comparisons(fit: Fit) -> pd.DataFrame | None:
    compared = fit.study.comparisons
    return compared and compared.table(fit.study.by_decision.decisions.subjects)


def common(
    named: Mapping[str, Fit], lead: str, ordered: bool, apart: bool
) -> tuple[Decisions, dict[str, Ints]]:
    """The observations of `lead`, and each fit's own outcome for each of theirs. `apart` is as for `Decisions.then`."""
    ours = _comparisons(named[lead])
    for name, theirs in ((name, _comparisons(fit)) for name, fit in named.items()):
        if (ours is None) != (theirs is None) or not (ours is None or ours.equals(theirs)):
            raise InputError(f"{lead} and {name} are fits of different comparisons. {BY_HOLDOUT}")
    seen, places = _decisions(named, lead, ordered and named[lead].summary["decisions"] > 0)
    for kind in named[lead].belief.problem.owned:
        answers = np.arange(len(kind.counts))
        places = {
            name: np.r_[x, named[name].study.by_decision.decisions.n_pairs + answers]
            for name, x in places.items()
        }
        seen = seen.then(kind.subject, kind.counts, apart)
    return seen, places


def _decisions(named: Mapping[str, Fit], lead: str, ordered: bool) -> tuple[Decisions, dict[str, Ints]]:
    """The decisions of `lead` in pairs that every fit tells apart, and each fit's own pair for each of those.

    If they are `ordered`, as for types, every fit must have the same rows in the same episodes.
    """
    mdp, ours = named[lead].study.by_decision.mdp, named[lead].study.by_decision.decisions
    if not ordered and all(
        fit.study.by_decision.mdp.context.keys() == mdp.context.keys() for fit in named.values()
    ):
        return ours, {name: _places(lead, named[lead], name, fit) for name, fit in named.items()}
    for name, fit in named.items():
        theirs = fit.study.by_decision.decisions
        alike = np.array_equal(ours.episode, theirs.episode) and np.array_equal(ours.subject, theirs.subject)
        grouped = alike or "decision" in fit.belief.variation.units(theirs)
        if not (same_rows(mdp, ours, fit.study.by_decision.mdp, theirs) and grouped):
            raise InputError(
                f"{lead} and {name} are fits of different data, so their scores cannot be compared. With types, or "
                "where only some have memory, tasks, destinations or a horizon, all must have the same rows in the "
                "same order."
            )
    pairs = [fit.study.by_decision.decisions.pair for fit in named.values()]
    places, pair = np.unique(pairs, axis=1, return_inverse=True)
    return replace(ours, n_pairs=places.shape[1], pair=pair.ravel()), dict(zip(named, places, strict=True))


def _places(lead_name: str, lead: Fit, name: str, fit: Fit) -> Ints:
    """(n,) each pair of `lead` as one of `fit`, by their labels, or -1."""
    mdp, other = lead.study.by_decision.mdp, fit.study.by_decision.mdp
    every, theirs = (_labels(one, np.arange(one.dynamics.n_pairs), other, True) for one in (mdp, other))
    place = theirs.get_indexer(every)
    counts = lead.study.by_decision.decisions.counts()
    matched = np.append(fit.study.by_decision.decisions.counts(), 0)[place]
    where, times = "decisions", [each.summary["decisions"] for each in (lead, fit)]
    wrong = np.flatnonzero((counts != matched) & mdp.dynamics.real)
    if times[0] == times[1] and not len(wrong):
        return place
    if times[0] == times[1]:
        state, action = mdp.name(mdp.dynamics.state[wrong[0]]), mdp.actions[mdp.dynamics.action[wrong[0]]]
        where = f"choices of {short(action)!r} in state {short(state, 60)}"
        times = [counts[wrong[0]], matched[wrong[0]]]
    raise InputError(
        f"{lead_name} and {name} are fits of different data, so their scores cannot be compared: "
        f"one has {times[0]:,.0f} {where}, and the other {times[1]:,.0f}."
    )


def own_units(units: Units, ours: Decisions, place: Ints, lead: str, name: str, fit: Fit) -> Units:
    """The `units` of the `common` decisions, in the numbers of `fit`."""
    theirs, subjects = fit.belief.problem.observations(), None
    if fit.belief.variation.tells_subjects_apart:
        subjects = numbers_among(ours.subjects, theirs.subjects)
        same = len(subjects) == len(theirs.subjects) and subjects.min() >= 0
        moved = replace(ours, n_pairs=theirs.n_pairs, pair=place[ours.pair], subject=subjects[ours.subject])
        if not same or (moved.counts("subject") != theirs.counts("subject")).nnz:
            raise InputError(f"{lead} and {name} are fits of different data: their subjects differ.")
    return units.renumbered(place[units.counts.indices], theirs.n_pairs, subjects)
