"""The likelihood of `model.likelihood` for a RoutePlanner, whose flows are the adjoint."""

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import Closure, PythonClosure
from irlx.mdp.kernels.planning import softmax
from irlx.mdp.kernels.setup import as_process
from irlx.mdp.routes.planner import RoutePlanner
from irlx.model.agents import SoftBellman
from irlx.model.behaviour import Behaviour

NAMES = "weights", "eta", "present_bias"


def trips_closure(problem: Behaviour, planner: RoutePlanner, counts: Floats) -> Closure:
    routes, menus, layout = planner.routes, problem.dynamics, problem.parameters
    soft, visits, size = isinstance(problem.model.agent, SoftBellman), menus.sum_by_state(counts), layout.size
    process, expected, listed = as_process(menus, 0.0), visits[menus.state], problem.basis.matrix[routes.pair]
    policy, (top, total) = np.empty(len(counts)), np.empty((2, len(visits)))
    places = layout.places(NAMES)

    def evaluate(values: Floats) -> tuple[float, Floats]:
        weights, eta, beta = map(layout.named(values).__getitem__, NAMES)
        theta = eta * (problem.basis.matrix @ weights)
        if (solved := planner.solved(theta, soft)) is None:
            return -np.inf, np.zeros(size)
        ahead = planner.gamma * (routes.onward @ solved.values)
        softmax(process, scores := planner.paid(theta) + beta * ahead, policy, top, total)
        surplus = counts - expected * policy
        flows = solved.flows(beta * planner.gamma * (surplus @ routes.onward))
        by_weights = surplus @ listed + flows @ problem.basis.matrix
        log_density = np.sum(counts * scores) - np.sum(visits * (top + np.log(total)))
        gradient = np.zeros(size)
        gradient[places] = np.r_[eta * by_weights, by_weights @ weights, np.sum(surplus * ahead)]
        return float(log_density), gradient

    return PythonClosure(evaluate, size, size)
