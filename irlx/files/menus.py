"""One-step choices as an MDP: each occasion is a state, and every option leads to one terminal state."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from irlx.arrays import Floats, Ints
from irlx.data.decisions import Decisions
from irlx.data.features import Features
from irlx.data.labels import Labels, key
from irlx.data.mdp import END, MDP
from irlx.data.study import Study
from irlx.errors import InputError
from irlx.files.naming import Naming
from irlx.files.occasions import ChoiceTable, check_limits, read_occasions
from irlx.files.table import Source, Sources, Table
from irlx.mdp.dynamics import Dynamics

People = tuple[Table, pd.DataFrame]  # as `open_subjects` gives them


def read_choices(
    source: Sources, holdout: Source | None = None, naming: Naming | None = None
) -> tuple[Study, People | None]:
    """The states are the occasions of `source`, by subject, then those of `holdout`, then the terminal one."""
    naming = naming or Naming()
    tables = [seen := read_occasions(source, "choices", naming, decided=True, to_fit=True)]
    if holdout is not None:
        naming.options = seen.action.unique()
        tables.append(_aligned(read_occasions(holdout, "holdout", naming, decided=True, to_fit=False), seen))
    mdp, features = _world(tables)
    held = None if holdout is None else _decisions(tables[1], len(seen.occasion), mdp)
    study = Study(
        mdp, features, _decisions(seen, 0, mdp), held, (mdp.states[-1],), features.notes, coding=naming.coding
    )
    if naming.coding.slopes or not naming.coding.covariates:
        return study, None
    seen.table.remarks = []
    return study, (seen.table, pd.concat(one.people.set_axis(seen.people.columns, axis=1) for one in tables))


def read_menus(source: Source, naming: Naming | None = None) -> tuple[MDP, Features, Decisions]:
    """Menus on which nothing need have been chosen, each with its owner and its count, as a pick of its
    first option.
    """
    menus = read_occasions(source, "choices", naming or Naming(), decided=False, to_fit=False)
    mdp, features = _world([menus])
    return mdp, features, _decisions(menus, 0, mdp)


def _aligned(held: ChoiceTable, seen: ChoiceTable) -> ChoiceTable:
    """`held` with the features of `seen`, in their order."""
    texts = {key(name.partition("=")[0]) for name in held.features if "=" in name}
    if absent := [
        x
        for x in seen.features
        if "=" in x and key(x.partition("=")[0]) in texts and key(x) not in map(key, held.features)
    ]:
        held = held._replace(
            features=held.features + absent,
            values=np.c_[held.values, np.zeros((len(held.values), len(absent)))],
        )
    exact = {name: j for j, name in enumerate(held.features)}
    loose = {key(name): j for name, j in exact.items() if name not in seen.features}
    places = [exact[name] if name in exact else loose.pop(key(name), -1) for name in seen.features]
    if -1 in places:
        raise InputError(
            f"{held.name} has no column {seen.features[places.index(-1)]!r}. It needs the features of "
            f"{seen.name}, and has: {', '.join(held.features)[:200]}."
        )
    if extra := [name for name, j in exact.items() if j not in places]:
        raise InputError(
            f"{held.name} has a column {extra[0]!r} that is no feature of {seen.name}. Leave it out with "
            "--ignore."
        )
    return held._replace(features=seen.features, values=held.values[:, places])


def _labels(table: ChoiceTable) -> list[str]:
    """One for each occasion, no two alike."""
    if table.subject is None or len(set(table.state)) == len(table.state):
        return list(table.state)
    both = list(zip(table.subject, table.state, strict=True))
    labels = [f"{subject}: {state}" for subject, state in both]
    return labels if len(set(labels)) == len(labels) else [f"{who!r}: {state}" for who, state in both]


def _world(tables: Sequence[ChoiceTable]) -> tuple[MDP, Features]:
    pa.default_memory_pool().release_unused()  # the tables' cells
    names, labels = tables[0].features, _labels(tables[0])
    notes = [note for table in tables for note in table.notes]
    state = tables[0].occasion
    for held in tables[1:]:
        more, used = _labels(held), set(labels)
        if not used.isdisjoint(more):
            while not used.isdisjoint(more):
                more = [f"holdout: {label}" for label in more]
            notes.append(
                f"{held.name} repeats states of {tables[0].name}. Its own were taken for other occasions, "
                f"and labelled as in {more[0]!r}."
            )
        state, labels = np.r_[state, held.occasion + len(labels)], labels + more
    check_limits(" with ".join(table.name for table in tables), len(labels), len(state), len(names))
    end, used = END, set(labels)
    while end in used:
        end = f"({end})"
    action = pd.concat([table.action for table in tables])
    values = np.vstack([table.values for table in tables]) if tables[1:] else tables[0].values
    return one_step([*labels, end], state, action, names, values, tuple(dict.fromkeys(notes)))


def one_step(
    states: list[str],
    state: Ints,
    action: pd.Series,
    names: list[str],
    values: Floats,
    notes: tuple[str, ...],
) -> tuple[MDP, Features]:
    """Each option, with its row of `values`, leads to the last of the `states`. They come in the order of pairs."""
    actions, ones = Labels.sorted(action), np.ones(len(state), int)
    dynamics = Dynamics.from_transitions(
        len(states), state, actions.find(action), ones * len(states) - 1, ones
    )
    padded = np.zeros((len(values) + 1, len(names)), order="F")
    padded[:-1] = values
    return MDP(dynamics, Labels(states), actions), Features(
        names, ("state", "action"), padded[:-1], padded, notes
    )


def _decisions(table: ChoiceTable, first_pair: int, mdp: MDP) -> Decisions:
    option, count, weight, stage = table.picks
    subject, subjects = None, tuple[str, ...]()
    if table.subject is not None:
        codes, names = pd.factorize(table.subject[table.occasion[option]])
        subject, subjects = codes.astype(np.int32), tuple(names)
    found = Decisions.tallied(mdp.dynamics.n_pairs, option + first_pair, count, subject, subjects)
    found = replace(found, episode=np.cumsum(stage == 0) - 1, step=stage) if stage.any() else found
    return found if weight is None else found.weighted(weight)
