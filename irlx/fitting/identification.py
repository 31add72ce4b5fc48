"""Which changes to the reward no choice could reveal, in words. `model.geometry` finds them."""

from typing import NamedTuple

import numpy as np

from irlx.arrays import Bools
from irlx.mdp.endings import NEVER, steps_to_end
from irlx.mdp.estimate import as_seen
from irlx.mdp.planner import Planner
from irlx.methods import Estimate
from irlx.model.agents import SoftBellman, action_values
from irlx.model.comparisons import TIES
from irlx.model.geometry.compared import as_choices
from irlx.model.geometry.sensitivity import Blind, Effects, blind, effects_of, generic_effects
from irlx.model.geometry.shift import level_is_free
from irlx.model.geometry.surface import visited_pairs
from irlx.model.geometry.thinning import on_a_sample
from irlx.model.priors import Fixed
from irlx.model.problem import Problem

MOST_REWARDS, MOST_VALUES = 1500, 20_000_000  # that are tested, and those times the pairs


class Identification(NamedTuple):
    weights: Bools | None  # (k,) which features' weights are identified
    statements: list[str]
    notes: tuple[str, ...] = ()  # on what is identified, where that is not usual
    shaping: bool = False  # whether rewards by pair are left to it


def identify(problem: Problem, names: list[str] | None, estimate: Estimate) -> Identification:
    if estimate.weights is None:
        return Identification(None, [])
    model, problem = estimate.model, problem.at(estimate.values or {})
    if names:
        found = _linear(as_choices(problem), names, estimate, bool(problem.comparisons))
    else:
        found = _with_comparisons(problem) if problem.comparisons else _tabular(problem, estimate)
    if model is None or model.agent.noise_name != "eta":
        scale = "Scale: multiplying every reward by a positive number changes nothing here."
    elif isinstance(model.eta_prior, Fixed):
        scale = "Scale: only reward times eta shows in choices, so fixing eta sets the unit of reward."
    else:
        scale = "Scale against eta: only their product shows in choices, and the priors decide the split."
    for kind in problem.other_evidence:
        for block in (block for block in kind.blocks if block is not TIES):
            scale += f" What only the {kind.name} reveal is in units that rest on {block.name}."
    return found._replace(statements=[*found.statements, scale])


def _with_comparisons(problem: Problem) -> Identification:
    """Of tabular rewards. Unlike choices, paths with different ends can reveal shaping."""
    k, both, said = problem.basis.n_weights, as_choices(problem), []
    shaping = problem.basis.family == "state_action" and problem.planner.gamma > 0
    if level := level_is_free(problem):
        said.append(
            "Shifts: adding one number to every reward changes no answer. Read differences, not signs."
        )
    if k > MOST_REWARDS or k * both.dynamics.n_pairs > MOST_VALUES:
        said.append("Other changes, such as potential shaping: the rewards are too many to test.")
        return Identification(None, said, shaping=shaping)
    effects = generic_effects(both.planner, both.basis.columns, 1.0)
    if unseen := len(blind(effects.at(visited_pairs(both))).directions) - level:
        said.append(
            f"{unseen:,} independent changes to the {k:,} rewards{', besides a shift,' if level else ''} alter no "
            "comparison and no observed choice. Only the prior decides those."
        )
    return Identification(None, said, shaping=shaping and unseen > 0)


def _tabular(problem: Problem, estimate: Estimate) -> Identification:
    dynamics, gamma, said = problem.dynamics, problem.planner.gamma, list[str]()
    found = Identification(None, said, shaping=problem.basis.family == "state_action" and gamma > 0)
    if level := level_is_free(problem):
        advice = "Read differences, not signs."
        said.append(f"Shifts: adding one number to every reward changes no choice. {advice}")
    if found.shaping and problem.basis.owner is None:
        found = _across_copies(problem, found, level)
    elif problem.basis.family == "state_action":
        said.append(
            "Potential shaping: adding f(state) - gamma * E[f(next state)] to the rewards changes no choice, "
            "for any f. So the data cannot say whether one state pays more than another."
        )
    elif gamma == 0:
        said.append("All rewards: at gamma 0 a state's actions all pay alike, so choices say nothing.")
    else:
        if dynamics.can_end and problem.basis.owner is not None:
            shift = problem.basis.reward(np.where(dynamics.terminal, 1, 1 - gamma)[None])
            if blind(generic_effects(problem.planner, shift, 1.0)).involved[0]:
                said.append(
                    "Shifts: adding c to the terminal states' rewards and (1 - gamma) * c to the others "
                    "changes no choice. Compare states of the same kind."
                )
        said.append(
            "Potential shaping: rewards that also depend on the action could explain the same choices. "
            "These rest on the assumption that only the state matters."
        )
    if estimate.model and estimate.model.present_bias == "infer":
        said.append(
            "Present bias: tabular rewards do not identify it, as they can mimic or absorb a bias. "
            "Its estimate leans on the reward prior. Use --features to measure it."
        )
    return found


def _across_copies(problem: Problem, found: Identification, level: bool) -> Identification:
    """A change of the rewards by pair goes unseen only if it is shaping in every copy of the states."""
    k, said = problem.basis.n_weights, found.statements
    if k > MOST_REWARDS or k * problem.dynamics.n_pairs > MOST_VALUES:
        said.append(
            "Potential shaping: these tasks may rule out some of it, but the rewards are too many to test."
        )
        return found
    effects = generic_effects(problem.planner, problem.basis.columns, 1.0)
    free = len(blind(effects).directions) - level
    unseen = len(blind(effects.at(visited_pairs(problem))).directions) - level
    if free:
        besides = ", besides a shift," if level else ""
        said.append(
            f"Potential shaping: {free:,} independent changes to the {k:,} rewards{besides} "
            "change no choice anywhere. So the data cannot always say whether one state pays more than another."
        )
    if unseen > free:
        said.append(
            f"The states that were visited leave {unseen - free:,} changes unseen that others would reveal."
        )
    if unseen:
        return found
    note = (
        "Potential shaping is ruled out: a change that hid under one set of transitions would show under another. "
        "This rests on gamma, and on the rewards being the same throughout."
    )
    return found._replace(notes=(note,), shaping=False)


def _linear(problem: Problem, names: list[str], estimate: Estimate, compared: bool) -> Identification:
    planner, basis, k, model = problem.planner, problem.basis, len(names), estimate.model
    present_bias = float((estimate.values or {}).get("present_bias", 1))

    def find(part: Problem) -> tuple[Effects, Blind, Blind]:
        effects = generic_effects(part.planner, part.basis.columns, present_bias, basis.rounding)
        anywhere, visited = blind(effects), visited_pairs(part)
        return effects, anywhere, anywhere if visited.all() else blind(effects.at(visited))

    effects, *blinds = on_a_sample(problem, find, lambda found: found[2].directions, level=True)
    never, unseen = (one.involved for one in blinds)
    redundant = (
        "alone or combined, they can change without changing any choice, as with equal columns, a constant "
        "shift or potential shaping. Drop a redundant feature."
    )
    unvisited, said = "the states that were visited cannot tell their values apart.", []
    if compared:
        redundant = unvisited = (
            "these data cannot tell their values apart. Compare paths that differ in them."
        )
    guessed = np.zeros(k, bool)
    if (seen := as_seen(problem.dynamics)) and (planner.gamma < 1 or steps_to_end(seen).max() < NEVER):
        sure = generic_effects(Planner(seen, planner.gamma), basis.columns, present_bias, basis.rounding)
        guessed = blind(sure).involved & ~unseen
    leak = "only transitions that were never seen, and that the estimate allows for, could tell their values."
    for lost, reason in (never, redundant), (unseen & ~never, unvisited), (guessed, leak):
        if which := [repr(names[j]) for j in np.flatnonzero(lost)]:
            said.append(f"The weight{'s' if len(which) > 1 else ''} of {', '.join(which)}: {reason}")
    if model and model.present_bias == "infer":
        assert estimate.weights is not None and estimate.values
        soft = isinstance(model.agent, SoftBellman)
        reward = problem.basis.reward(estimate.weights) * (estimate.values["eta"] if soft else 1.0)
        future = action_values(planner, reward, np.ones(1), soft) - planner.paid(reward)
        parts = zip(effects, effects_of(problem.dynamics, future[None]), strict=True)
        with_bias = blind(Effects(*map(np.concatenate, parts)).at(visited_pairs(problem))).involved
        if with_bias[k]:
            said.append("Present bias: with these features, a change of weights can stand in for it.")
        unseen = unseen | with_bias[:k]
    return Identification(~(never | unseen | guessed), said)
