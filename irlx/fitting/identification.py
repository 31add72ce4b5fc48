"""Which changes to the reward no choice could reveal.

Choices depend on differences of Q within a state. Under a fixed policy those are linear in the weights, and a
direction in the null space of that map changes no choice. A generic policy, with every action possible, keeps
coincidences out of the null space: a symmetric one would cancel real effects, and a greedy one would hide
what follows the actions that it never takes.
"""

from typing import NamedTuple

import numpy as np

from irlx.arrays import Bools, Floats
from irlx.fitting.unknowns import Unknowns
from irlx.methods import Estimate
from irlx.model.agents import SoftBellman
from irlx.model.agents.base import action_values
from irlx.model.priors import Fixed
from irlx.model.problem import Problem

ROUNDING = 1e-11  # of a difference of Q, relative to the largest Q
INVOLVED = 1e-10  # of a parameter's unit vector, the squared length that lies in the null space


class Identification(NamedTuple):
    weights: Bools | None  # (k,) which features' weights are identified
    statements: list[str]


def _differences(problem: Problem, values: Floats) -> Floats:
    """(m, n) `values` less their mean in each state, relative to each row's largest value."""
    dynamics = problem.dynamics
    mean = dynamics.sum_by_state(values) / np.diff(dynamics.first_pair)
    size = np.abs(values).max(axis=-1, keepdims=True)
    return (values - mean[:, dynamics.state]) / np.where(size > 0, size, 1.0)


def _effects(problem: Problem, rewards: Floats, bias: float) -> Floats:
    """(m, n) how each of `rewards` (m, n) moves the differences between actions."""
    policy = problem.dynamics.normalise(np.random.default_rng(0).uniform(0.2, 1, problem.dynamics.n_pairs))
    return _differences(problem, rewards + bias * (problem.planner.policy_q(policy, rewards) - rewards))


def _free(effects: Floats) -> Bools:
    """(m,) whether each row of `effects` takes part in a combination that has no effect."""
    size = np.abs(effects).max(axis=1)
    free = size <= ROUNDING
    if not free.all():
        _, singular, directions = np.linalg.svd(np.linalg.qr(effects[~free].T, mode="r"))
        rank = np.sum(singular > ROUNDING * np.sqrt(effects.shape[1]))
        # Weigh by size, so that a feature with a large mean is not lost among the others.
        null = np.linalg.qr((directions[rank:] * size[~free]).T)[0]
        free[~free] = np.sum(null**2, axis=1) > INVOLVED
    return free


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
        said.append(
            "Shifts: adding one number to every reward changes no choice. Read differences, not signs."
        )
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
            if _free(_effects(problem, shift, 1.0))[0]:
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
    dynamics, k, model = problem.dynamics, len(names), estimate.model
    effects = _effects(problem, problem.basis.matrix.T.toarray(), estimate.present_bias)
    visited = dynamics.sum_by_state(problem.counts)[dynamics.state] > 0
    never, unseen = _free(effects), _free(effects[:, visited])
    said = [
        f"The weight{'s' * (len(which) > 1)} of {', '.join(repr(names[j]) for j in which)}: {reason}"
        for which, reason in (
            (np.flatnonzero(never), "alone or combined, they can change without changing any choice, as with "
             "equal columns, a constant shift or potential shaping. Drop a redundant feature."),
            (np.flatnonzero(unseen & ~never), "the states that were visited cannot tell their values apart."),
        )
        if len(which)
    ]  # fmt: skip
    if model and model.present_bias == "infer":
        assert estimate.weights is not None
        soft = isinstance(model.agent, SoftBellman)
        reward = problem.basis.reward(estimate.weights) * ((estimate.noise or 1.0) if soft else 1.0)
        future = action_values(problem.planner, reward, np.ones(1), soft) - reward
        with_bias = _free(np.vstack([effects, _differences(problem, future[None])])[:, visited])
        if with_bias[k]:
            said.append("Present bias: with these features, a change of weights can stand in for it.")
        unseen |= with_bias[:k]
    return Identification(~(never | unseen), said)
