"""Which changes to the reward no choice could reveal, in words. `model.geometry` finds them."""

from typing import NamedTuple

import numpy as np

from irlx.arrays import Bools
from irlx.fitting.unknowns import Unknowns
from irlx.methods import Estimate
from irlx.model.agents import SoftBellman, action_values
from irlx.model.geometry.sensitivity import Effects, blind, generic_effects
from irlx.model.geometry.surface import visited_pairs
from irlx.model.priors import Fixed
from irlx.model.problem import Problem


class Identification(NamedTuple):
    weights: Bools | None  # (k,) which features' weights are identified
    statements: list[str]


def identify(problem: Problem, unknowns: Unknowns, estimate: Estimate) -> Identification:
    if estimate.weights is None:
        return Identification(None, [])
    model = estimate.model
    if unknowns.names is None:
        found = Identification(None, _tabular(problem, estimate))
    else:
        found = _linear(problem, unknowns.names, estimate)
    if model is None or model.agent.noise_name != "eta":
        scale = "Scale: multiplying every reward by a positive number changes nothing here."
    elif isinstance(model.eta_prior, Fixed):
        scale = "Scale: only reward times eta shows in choices, so fixing eta sets the unit of reward."
    else:
        scale = "Scale against eta: only their product shows in choices, and the priors decide the split."
    return found._replace(statements=[*found.statements, scale])


def _tabular(problem: Problem, estimate: Estimate) -> list[str]:
    dynamics, gamma, said = problem.dynamics, problem.planner.gamma, []
    if not dynamics.can_end or gamma == 0:
        advice = "Read differences, not signs."
        said.append(f"Shifts: adding one number to every reward changes no choice. {advice}")
    if problem.basis.family == "state_action":
        said.append(
            "Potential shaping: adding f(state) - gamma * E[f(next state)] to the rewards changes no choice, "
            "for any f. So the data cannot say whether one state pays more than another."
        )
    elif gamma == 0:
        said.append("All rewards: at gamma 0 a state's actions all pay alike, so choices say nothing.")
    else:
        if dynamics.can_end:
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
    return said


def _linear(problem: Problem, names: list[str], estimate: Estimate) -> Identification:
    planner, basis, k, model = problem.planner, problem.basis, len(names), estimate.model
    present_bias = float((estimate.values or {}).get("present_bias", 1))
    effects = generic_effects(planner, basis.matrix.T.toarray(), present_bias, basis.rounding)
    visited = visited_pairs(problem)
    never = blind(effects).involved
    unseen = never if visited.all() else blind(effects.at(visited)).involved
    redundant = (
        "alone or combined, they can change without changing any choice, as with equal columns, a constant "
        "shift or potential shaping. Drop a redundant feature."
    )
    unvisited, said = "the states that were visited cannot tell their values apart.", []
    for lost, reason in (never, redundant), (unseen & ~never, unvisited):
        if which := [repr(names[j]) for j in np.flatnonzero(lost)]:
            said.append(f"The weight{'s' if len(which) > 1 else ''} of {', '.join(which)}: {reason}")
    if model and model.present_bias == "infer":
        assert estimate.weights is not None and estimate.values
        soft = isinstance(model.agent, SoftBellman)
        reward = problem.basis.reward(estimate.weights) * (estimate.values["eta"] if soft else 1.0)
        future = action_values(problem.planner, reward, np.ones(1), soft) - reward
        parts = zip(effects, generic_effects(planner, future[None], 0.0), strict=True)
        with_bias = blind(Effects(*map(np.concatenate, parts)).at(visited)).involved
        if with_bias[k]:
            said.append("Present bias: with these features, a change of weights can stand in for it.")
        unseen = unseen | with_bias[:k]
    return Identification(~(never | unseen), said)
