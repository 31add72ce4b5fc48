"""The world that `predict` or `recommend` is asked about, beside the fitted one."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from irlx.analysis.belief import Belief
from irlx.analysis.draws import spread_out
from irlx.analysis.set_weights import as_typed, set_weights
from irlx.analysis.starts import Start, moved, observed_start, set_out
from irlx.arrays import Floats
from irlx.data.decisions import Decisions
from irlx.data.features import Features, carried_rows, carry_over, in_order
from irlx.data.labels import as_list
from irlx.data.mdp import MDP, folded
from irlx.data.memory import no_use, remember
from irlx.data.tasks import for_tasks
from irlx.data.unroll import Spots, check_endings
from irlx.errors import InputError
from irlx.files.arrays import features_from_array
from irlx.files.chunks import Opened
from irlx.files.features import listed_openings, open_features, read_features
from irlx.files.inputs import is_table, read_mdp
from irlx.files.lookup import tasks_of
from irlx.files.menus import read_menus
from irlx.files.naming import Naming
from irlx.files.start import read_start
from irlx.files.table import Source
from irlx.mcmc.posterior import Values
from irlx.model.agents import Softmax
from irlx.model.geometry.offsets import for_planning
from irlx.model.geometry.shift import Shift, shift_of
from irlx.model.learning.basis import LearnerBasis, task_planner
from irlx.model.learning.simulator import Simulator, check_outcomes
from irlx.model.parameters import TRANSITIONS
from irlx.model.problem import Model, Problem
from irlx.model.rewards import RewardBasis
from irlx.model.specification import problem_class
from irlx.model.utility import basis_from, basis_of, tabular_keys, weight_rows
from irlx.model.written.basis import WrittenBasis, written_basis
from irlx.model.written.problem import WrittenProblem
from irlx.text import listed

MEAN = "mean_weights"  # (draw, k) among the draws, from `Belief.mean`


class Changes(NamedTuple):
    """The arguments that `Fit.predict` and `Fit.recommend` share."""

    transitions: Source | MDP | None
    features: Source | NDArray[Any] | None
    weights: Mapping[Any, float]
    start: Source | None
    terminal: Iterable[str | int]
    naming: Naming
    choices: Source | None = None


class Situation(NamedTuple):
    """An agent in an MDP, for any values of the parameters."""

    mdp: MDP
    basis: RewardBasis  # with the offsets that the problem's lacks
    problem: Problem
    start: Floats  # (S,)
    fixed: dict[int, float]  # the weights that were set
    shift: Shift | None = None  # if they are differences from a mean
    learner: Simulator | None = None  # in place of the problem's agent

    def values(self, values: Values) -> Values:
        """`values` (draw, ...) with the weights that were set. Agents keep their differences from any MEAN."""
        unused = (MEAN,) if self.mdp.dynamics.uncertainty else (MEAN, TRANSITIONS)
        own = {name: x for name, x in values.items() if name not in unused}
        weights, which = values["weights"].copy(), list(self.fixed)
        mean = values.get(MEAN, weights)
        mean = mean[:, None] if mean.ndim < weights.ndim else mean  # for each type
        level = self.shift.level(mean)[..., which] if self.shift else 0
        weights[..., which] = level + np.array(list(self.fixed.values())) + (weights - mean)[..., which]
        return own | {"weights": weights}


class Situations(NamedTuple):
    fitted: Situation
    new: Situation  # the same object, if nothing was changed
    changed: list[str]
    notes: list[str]
    menus: Decisions | None = None  # as `read_menus` gives any new ones


def worlds(belief: Belief, changes: Changes, may_share: bool = True) -> Situations:
    """Destinations that share a network cannot score a given policy. The caller checks `changes.naming`."""
    study, old, naming = belief.study, belief.study.mdp.given, changes.naming
    mdp, notes, changed, trips = old, [], [], "destination" in study.mdp.context
    features = menus = None
    if isinstance(basis := study.learns and belief.problem.basis, LearnerBasis):
        check_outcomes(basis)
    if changes.choices is not None:
        if changes.transitions is not None or changes.features is not None:
            raise InputError(
                "--choices holds its own menus and features, so give no --transitions or --features."
            )
        if study.features is None:
            raise InputError("New menus need a fit with features.")
        if study.mdp.context:
            raise InputError(
                "New menus cannot go with a fit that has memory, tasks, destinations or a horizon."
            )
        mdp, features, menus = read_menus(changes.choices, naming)
        features, changed = _in_order(features, belief), ["new menus"]
    if changes.transitions is not None:
        mdp = read_mdp(changes.transitions, changes.terminal, naming, study.terminal, trips)
        notes, changed = list(mdp.notes), ["new transitions"]
    elif as_list(changes.terminal):
        raise InputError("--terminal goes with --transitions.")
    opened = open_features(changes.features, naming) if is_table(changes.features) else None
    mdp = for_tasks(mdp, tasks_of(opened) or old.tasks)
    before = observed_start(study)
    if changes.start is None and menus:
        start = Start(Spots(mdp.dynamics.state[menus.pair], None), menus.count / menus.count.sum())
    elif changes.start is None:
        start, lost = moved(before, old, mdp)
        if lost:
            other = mdp.tasks and not (old.tasks and set(old.tasks.names) <= set(mdp.tasks.names))
            cause = (
                "but the new tables have other tasks"
                if other
                else "where the new transitions offer no action"
            )
            raise InputError(
                f"Demonstrations began in {listed(lost)}, {cause}. Say where episodes begin with --start."
            )
    else:
        spots, chances, said = read_start(changes.start, mdp, naming, trips)
        same, lost = moved(start := Start(spots, chances), mdp, old)
        before, notes = before if lost else same, notes + said
        if lost:
            notes.append(
                f"The fitted world has no start in {listed(lost)}, so it starts where the demonstrations did. "
                "The changes include that difference."
            )
    memory = study.mdp.memory
    root = remember(mdp, memory, np.r_[start.spots.state, listed_openings(mdp, memory, opened)])
    if changes.features is not None:
        features, changed = _features(opened or changes.features, belief, root), [*changed, "new features"]
    notes += features.notes if features else ()
    other_world, fixed = bool(changed), set_weights(belief, changes.weights)
    of = "" if belief.mean is None else "the mean of "
    changed += [f"{of}{as_typed(name)} set to {float(value):g}" for name, value in changes.weights.items()]
    if fixed and belief.mean is not None:
        notes.append(f"The {belief.members} keep their differences from the mean that you set.")
    if not np.isin(before.spots.state, study.mdp.openings).all() and memory != "none" and other_world:
        before = observed_start(study)
        notes.append(
            "The fit has no rewards for those starts, so the changes include the difference of starts."
        )
    fitted = study.mdp.root
    if memory != "none" and not np.isin(before.spots.state, study.mdp.openings).all():
        fitted = remember(old, memory, before.spots.state)  # which will lack rewards, and be refused for that
    baseline = _world(belief, fitted, None, before, may_share)
    new = _world(belief, root, features, start, may_share) if other_world else baseline
    shift = None
    if fixed and not (study.features or belief.written):
        states = folded(weight_rows(study, belief.family))["state"]
        shift = shift_of(baseline.problem, pd.factorize(states)[0])
    if shift:
        notes.append(
            f"A shift is not identified, so each reward that you set is a difference from {shift.what}."
        )
    new = new._replace(fixed=fixed, shift=shift) if changed else baseline
    return Situations(baseline, new, changed, notes, menus)


def draws_for(belief: Belief, world: Situation, most: int) -> Values:
    """With any MEAN. A learner's own draws do not show how uncertain any estimated transitions are."""
    draws = belief.draws(most)
    if world.learner and belief.study.mdp.dynamics.uncertainty:
        draws[TRANSITIONS] = 1.0 + np.arange(len(draws["weights"]))
    if belief.mean is not None:
        draws[MEAN] = spread_out({"weights": belief.mean}, len(draws["weights"]))["weights"]
    return draws


def start_of(belief: Belief, changes: Changes) -> str:
    """Where episodes begin, in a word."""
    if changes.start is not None or changes.choices is not None:
        return "menus" if changes.start is None else "given"
    return "demonstrations" if len(belief.study.decisions.pair) else "anywhere"


def _world(belief: Belief, root: MDP, features: Features | None, start: Start, may_share: bool) -> Situation:
    basis: RewardBasis
    if written := belief.written:
        features = _written_features(belief, root, features)
        mdp, mass = set_out(belief, root, start, written.rule(root, features), may_share)
        basis = written_basis(
            written, mdp, belief.gamma, features, belief.study.mdp.root, belief.estimate["weights"]
        )
        basis.check_discount(
            written.fixed("present_bias"), "infer" if written.fixed("gamma") is None else None
        )
    else:
        mdp, mass = set_out(belief, root, start, None, may_share)
        basis = _basis(belief, mdp, features)
    if basis.pays_ahead and belief.model and belief.model.gamma:
        raise InputError(
            "The fit inferred gamma, which cannot go with features by state where a `terminated` transition ends in a "
            f"state that has actions. {belief.state_gamma()}."
        )
    unseen = np.zeros(mdp.dynamics.n_pairs)
    if belief.model and belief.model.learns and isinstance(basis, WrittenBasis):
        task = WrittenProblem(
            task_planner(mdp, belief.gamma), basis, unseen, replace(belief.model, agent=Softmax())
        )
        return Situation(mdp, basis, task, mass, {}, None, Simulator(belief.model, mdp, features, basis))
    check_endings(mdp, belief.gamma)
    problem = problem_class(basis)(mdp.planner(belief.gamma), basis, unseen, belief.model or Model())
    return Situation(mdp, basis, for_planning(problem), mass, {})


def _in_order(features: Features, belief: Belief) -> Features:
    """A written model finds its columns by name."""
    assert belief.study.features
    return features if belief.written else in_order(features, belief.study.features.names)


def _features(source: Any, belief: Belief, mdp: MDP) -> Features:
    if (fitted := belief.study.features) is None:
        raise InputError("This fit has a table of rewards, and no features. To change a reward, use --set.")
    if isinstance(source, Opened):
        return _in_order(read_features(source, mdp), belief)
    if mdp.remembered:
        raise InputError(no_use(mdp.memory))
    features = features_from_array(source, mdp)
    if len(features.names) != len(fitted.names):
        raise InputError(f"features has {len(features.names)} columns, but the fit has {len(fitted.names)}.")
    return features


def _basis(belief: Belief, mdp: MDP, features: Features | None) -> RewardBasis:
    """Over the fit's weights."""
    old, root, fitted, family = belief.study.mdp.root, mdp.root, belief.study.features, belief.family
    if root is old and features is None:
        return basis_of(mdp, belief.gamma, family, fitted)
    if fitted is None:
        lacking = "The fit has no reward for {}. Only features reach what is new."
        rewards = carry_over(tabular_keys(old, family), old, root, lacking)
        return basis_from(mdp, belief.gamma, family, family == "state_action", rewards)
    if features is None:
        lacking = "The fit has no features for {}. Give them with --features."
        features = fitted._replace(values=carry_over(fitted.keys, old, root, lacking) @ fitted.given)
    return basis_of(mdp, belief.gamma, family, features)


def _written_features(belief: Belief, root: MDP, features: Features | None) -> Features | None:
    old, fitted, written = belief.study.mdp.root, belief.study.features, belief.written
    assert written
    if fitted and not features and root is not old:
        rows = carried_rows(
            fitted.keys, old, root, "The fit has no features for {}. Give them with --features."
        )
        features = fitted._replace(given=fitted.given[rows])
    if features and not set(features.keys) <= {"task", *written.keys}:
        raise InputError(f"The new features must be by {', '.join(written.keys)}, as the fit's were.")
    return features or fitted
