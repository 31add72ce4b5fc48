"""The world that `predict` is asked about, beside the fitted one."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from irlx.analysis.belief import Belief, Setting, basis_of
from irlx.analysis.replicates import start_shares
from irlx.arrays import Floats
from irlx.errors import InputError, suggestion
from irlx.files.arrays import features_from_array
from irlx.files.changes import carry_over, in_order, position, read_start
from irlx.files.features import Features, read_features
from irlx.files.inputs import read_mdp
from irlx.files.labels import as_list, as_text
from irlx.files.mdp import MDP
from irlx.files.menus import read_menus
from irlx.files.naming import Naming
from irlx.files.table import Source
from irlx.mcmc.posterior import Values
from irlx.mdp.dynamics import EXIT
from irlx.model.rewards import RewardBasis, Shift, pair_features, shift_of, state_features
from irlx.text import listed, short


class Changes(NamedTuple):
    """The arguments of `Fit.predict`."""

    transitions: Source | MDP | None
    features: Source | NDArray[Any] | None
    weights: Mapping[Any, float]
    start: Source | None
    terminal: Iterable[str | int]
    naming: Naming
    choices: Source | None = None


class World(NamedTuple):
    setting: Setting
    start: Floats  # (S,)
    fixed: dict[int, float]  # the weights that were set
    shift: Shift | None = None  # if they are differences from a mean

    def values(self, values: Values) -> Values:
        """`values` (draw, ...) with the weights that were set."""
        weights, which = values["weights"].copy(), list(self.fixed)
        level = self.shift.level(weights)[:, which] if self.shift else 0
        weights[:, which] = level + np.array(list(self.fixed.values()))
        return values | {"weights": weights}


class Worlds(NamedTuple):
    fitted: World
    new: World  # the same object, if nothing was changed
    changed: list[str]
    notes: list[str]


def worlds(belief: Belief, changes: Changes) -> Worlds:
    study, old, naming = belief.study, belief.study.mdp, changes.naming
    fitted, mdp, notes, changed = belief.fitted(), old, [], []
    features = None
    if changes.choices is not None:
        if changes.transitions is not None or changes.features is not None:
            raise InputError(
                "--choices holds its own menus and features, so give no --transitions or --features."
            )
        if study.features is None:
            raise InputError("New menus need a fit with features.")
        mdp, features = read_menus(changes.choices, naming)
        features, changed = in_order(features, study.features.names), ["new menus"]
    if changes.transitions is not None:
        mdp = read_mdp(changes.transitions, changes.terminal, naming, inherited=study.terminal)
        notes, changed = list(mdp.notes), ["new transitions"]
    elif as_list(changes.terminal):
        raise InputError("--terminal goes with --transitions.")
    if changes.features is not None:
        features, changed = _features(changes.features, belief, mdp, naming), [*changed, "new features"]
    notes += features.notes if features else ()
    setting = Setting(mdp, belief.gamma, _basis(belief, mdp, features), belief.model) if changed else fitted
    fixed = _fixed(belief, changes.weights)
    changed += [f"{_name(name)} set to {float(value):g}" for name, value in changes.weights.items()]
    start: Floats
    before = start_shares(study.decisions, old.dynamics)
    if changes.start is None and changes.choices is not None:
        start = ~mdp.dynamics.terminal / np.sum(~mdp.dynamics.terminal)
    elif changes.start is None:
        start, lost = _moved(before, old, mdp)
        if lost:
            raise InputError(
                f"Demonstrations began in {listed(lost)}, where the new transitions offer no action. "
                "Say where episodes begin with --start."
            )
    else:
        start, said = read_start(changes.start, mdp, naming)
        same, lost = _moved(start, mdp, old)
        before, notes = before if lost else same, notes + said
        if lost:
            notes.append(
                f"The fitted world has no start in {listed(lost)}, so it starts where the demonstrations did. "
                "The changes include that difference."
            )
    naming.check()
    shift = shift_of(old.dynamics, belief.gamma, belief.family) if fixed else None
    if shift:
        notes.append(
            f"A shift is not identified, so each reward that you set is a difference from {shift.what}."
        )
    baseline = World(fitted, before, {})
    new = World(setting, start, fixed, shift) if changed else baseline
    return Worlds(baseline, new, changed, notes)


def _features(source: Source | NDArray[Any], belief: Belief, mdp: MDP, naming: Naming) -> Features:
    if (fitted := belief.study.features) is None:
        raise InputError("This fit has a table of rewards, and no features. To change a reward, use --set.")
    if isinstance(source, str | os.PathLike | pd.DataFrame):
        return in_order(read_features(source, mdp, naming), fitted.names)
    features = features_from_array(source, mdp)
    if len(features.names) != len(fitted.names):
        raise InputError(f"features has {len(features.names)} columns, but the fit has {len(fitted.names)}.")
    return features


def _basis(belief: Belief, mdp: MDP, features: Features | None) -> RewardBasis:
    """Over the fit's weights."""
    old, fitted = belief.study.mdp, belief.study.features
    if fitted is None:
        keys = ("state",) if belief.family == "state" else ("state", "action")
        rewards = carry_over(keys, old, mdp, "The fit has no reward for {}. Only features reach what is new.")
        if belief.family == "state":
            return replace(state_features(mdp.dynamics, belief.gamma, rewards), family="state")
        return replace(pair_features(mdp.dynamics, rewards), family="state_action")
    if features is None:
        rows = carry_over(fitted.keys, old, mdp, "The fit has no features for {}. Give them with --features.")
        features = fitted._replace(values=rows @ fitted.given)
    return basis_of(mdp, belief.gamma, "features", features)


def _moved(start: Floats, origin: MDP, onto: MDP) -> tuple[Floats, list[str]]:
    """`start` over the states of `onto`, and the labels that have no place there."""
    used = np.flatnonzero(start)
    state = onto.states.find(pd.Series(origin.states.take(used)))
    found = (state >= 0) & ~onto.dynamics.terminal[state]
    lost = [repr(short(origin.states[s])) for s in used[~found]]
    return np.bincount(state[found], start[used[found]], len(onto.states)).astype(float), lost


def _name(name: object) -> str:
    return ",".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _fixed(belief: Belief, weights: Mapping[Any, float]) -> dict[int, float]:
    fixed: dict[int, float] = {}
    for name, value in weights.items():
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not abs(number) < 1e100:
            raise InputError(f"--set {_name(name)}={value}: the value must be a finite number, such as 1.5.")
        if (place := _place(belief, _name(name))) in fixed:
            raise InputError(f"--set names {_name(name)!r} twice.")
        fixed[place] = number
    return fixed


def _place(belief: Belief, name: str) -> int:
    """Of the weight of a feature, a state, or a pair written `state,action`."""
    mdp, features = belief.study.mdp, belief.study.features
    if features:
        if (place := position(name.strip(), features.names)) < 0:
            raise InputError(f"--set {name}: the fit has no such feature. {suggestion(name, features.names)}")
        return place
    if belief.family == "state":
        if (place := mdp.states.number(name)) < 0:
            raise InputError(
                f"--set {name}: there is no such state. The nearest is {mdp.states.nearest(name)!r}."
            )
        return place
    commas = [i for i, letter in enumerate(name) if letter == ","]  # either label may hold one
    state = mdp.states.find(as_text(pd.Series([name[:i] for i in commas], dtype=object)))
    action = mdp.actions.find(as_text(pd.Series([name[i + 1 :] for i in commas], dtype=object)))
    pairs = mdp.pairs(state, action)[(state >= 0) & (action >= 0)]
    if np.sum(pairs >= 0) != 1:
        raise InputError(
            f"--set {name}: this fit has a reward for each available pair. Name one as STATE,ACTION."
        )
    return int(np.sum(mdp.dynamics.action[: pairs.max()] != EXIT))
