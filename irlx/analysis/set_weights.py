"""Which of a fit's weights each `--set NAME=VALUE` of `predict` or `recommend` means."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from irlx.analysis.belief import Belief
from irlx.arrays import Floats
from irlx.data.features import needed_rows, position
from irlx.data.labels import as_text
from irlx.errors import InputError, suggestion
from irlx.model.gamma_draws import tied_to_gamma
from irlx.model.utility import tabular_keys, weight_rows
from irlx.model.written.model import Written


def as_typed(name: object) -> str:
    return ",".join(map(str, name)) if isinstance(name, tuple) else str(name)


def set_weights(belief: Belief, weights: Mapping[Any, float]) -> dict[int, float]:
    """The value of each, by its place among the fit's weights."""
    fixed: dict[int, float] = {}
    for name, value in weights.items():
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not abs(number) < 1e100:
            raise InputError(
                f"--set {as_typed(name)}={value}: the value must be a finite number, such as 1.5."
            )
        if belief.written:
            place, number = _standardised(belief.written, as_typed(name), number, belief.estimate["weights"])
        else:
            place = _place(belief, as_typed(name))
        if place in fixed:
            raise InputError(f"--set names {as_typed(name)!r} twice.")
        fixed[place] = number
    if fixed and belief.sampled and "gamma" in belief.sampled:
        drawn = belief.sampled["weights"] if belief.mean is None else belief.mean
        if tied_to_gamma(drawn, belief.sampled["gamma"])[..., list(fixed)].any():
            raise InputError(
                "--set: what a value of that weight means depends on gamma, which this fit inferred. "
                f"{belief.state_gamma()}."
            )
    return fixed


def _place(belief: Belief, name: str) -> int:
    """Of the weight of a feature, a state, or a pair written `state,action`."""
    mdp, features = belief.study.mdp.root, belief.study.features
    if features:
        if (place := position(name.strip(), features.names)) < 0:
            raise InputError(f"--set {name}: the fit has no such feature. {suggestion(name, features.names)}")
        return place
    if mdp.remembered:
        keys = tabular_keys(mdp, belief.family)
        names = [",".join(row) for row in weight_rows(belief.study, belief.family)[list(keys)].to_numpy()]
        if names.count(name) != 1:
            raise InputError(
                f"--set {name}: name one of this fit's rewards as {','.join(keys).upper()}, as in {names[-1]}."
            )
        return names.index(name)
    if belief.family == "state":
        if (place := mdp.states.number(name)) < 0:
            raise InputError(
                f"--set {name}: there is no such state. The nearest is {mdp.states.nearest(name)!r}."
            )
        return place
    commas = [i for i, letter in enumerate(name) if letter == ","]  # either label may hold one
    state = mdp.states.find(as_text(pd.Series([name[:i] for i in commas], dtype=object)))
    action = mdp.actions.find(as_text(pd.Series([name[i + 1 :] for i in commas], dtype=object)))
    places = needed_rows(mdp, ("state", "action"))[0].get_indexer(pd.MultiIndex.from_arrays([state, action]))
    if np.sum(places >= 0) != 1:
        raise InputError(
            f"--set {name}: this fit has a reward for each available pair. Name one as STATE,ACTION."
        )
    return int(places.max())


def _standardised(written: Written, name: str, value: float, estimate: Floats) -> tuple[int, float]:
    """The place and the value of the weight that is that parameter's mean."""
    means = {
        written.parameters[term.parameter].name: j for j, term in enumerate(written.terms) if not term.columns
    }
    if (place := position(name.strip(), list(means))) < 0:
        fixed = position(name.strip(), list(written.places)) >= 0
        cause = (
            "the fit held it fixed. Fit again with --set."
            if fixed
            else f"the model has no such parameter. {suggestion(name, means)}"
        )
        raise InputError(f"--set {name}: {cause}")
    one = written.parameters[written.terms[j := list(means.values())[place]].parameter]
    if written.log_units and (
        one.name == "gamma" or np.ptp(written.link_units(np.array([0 * estimate, 1 + 0 * estimate]))[..., j])
    ):
        raise InputError(
            f"--set {name}: the weights' scales follow gamma, which this fit inferred. Fit again with a stated gamma."
        )
    if not np.isfinite(linked := one.linked(value)):
        raise InputError(f"--set {name}={value:g}: it must lie inside the range of its prior.")
    return j, (linked - one.loc) / written.units[j]
