"""The likelihood of `model.likelihood`, with action values from a `LagPlanner`."""

import math
from typing import Any

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import GRADIENT, VALUE, Closure, call, opened
from irlx.compiled.jit import kernel
from irlx.mdp.kernels.planning import softmax
from irlx.model.behaviour import LEAST_GAMMA, Behaviour
from irlx.model.likelihood import Likelihood, by_parameters, log_likelihood, recount, residuals, set_theta
from irlx.model.terms import FARTHEST, RECOUNT


@kernel
def _evaluate(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    """`places` are those of gamma, beta and k among the values, or -1 for one that stays as it is in `numbers`."""
    choices, plan, places, numbers, by_numbers = opened(pointer)
    if wanted & RECOUNT:
        recount(choices)
    else:
        for j in range(3):
            numbers[j] = numbers[j] if places[j] < 0 else max(values[places[j]], LEAST_GAMMA)
        if not numbers[2] < FARTHEST:
            return -math.inf
        set_theta(choices, values)
        call(plan, numbers, by_numbers, 0)
        softmax(choices.process, choices.values, choices.policy, choices.top, choices.total)
    if wanted & GRADIENT:
        residuals(choices)
        call(plan, numbers, by_numbers, GRADIENT)
        by_parameters(choices, values, 0.0, out)
        for j in range(3):
            if places[j] >= 0:
                out[places[j]] = by_numbers[j]
    return log_likelihood(choices) if wanted & VALUE else 0.0


def with_lags(problem: Behaviour, choices: Likelihood) -> Closure:
    assert problem.model.discounting
    planner = problem.model.discounting.planner(problem.planner, bool(problem.model.gamma))
    plan = planner.closure(choices.soft, choices.theta, choices.values, choices.by_theta)
    places = np.array([problem.parameters.place(name) for name in ("gamma", "present_bias", "k")])
    return Closure(
        _evaluate, (choices, plan.handle, places, np.r_[planner.gamma, 1, 0], np.zeros(3)), keep=plan
    )
