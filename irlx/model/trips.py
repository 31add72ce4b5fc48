"""The likelihood of `model.likelihood` for a RoutePlanner, whose flows are the adjoint."""

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import Closure, PythonClosure
from irlx.mdp.kernels.planning import softmax
from irlx.mdp.kernels.setup import as_process
from irlx.mdp.routes.planner import RoutePlanner
from irlx.model.agents import SoftBellman
from irlx.model.behaviour import Behaviour
from irlx.model.terms import Terms

NAMES = "weights", "eta", "present_bias"


def trips_closure(problem: Behaviour, planner: RoutePlanner, terms: Terms) -> Closure:
    routes, menus, layout = planner.routes, problem.dynamics, problem.parameters
    soft, size, process = isinstance(problem.model.agent, SoftBellman), layout.size, as_process(menus, 0.0)
    (counts, policy), (top, total) = terms, np.empty((2, menus.n_states))
    columns, backward = problem.basis.matrix.T, routes.onward.T
    places = layout.places(NAMES)

    def evaluate(values: Floats) -> tuple[float, Floats]:
        weights, eta, beta = map(layout.named(values).__getitem__, NAMES)
        theta = eta * (problem.basis.matrix @ weights)
        if (solved := planner.solved(theta, soft)) is None:
            return -np.inf, np.zeros(size)
        ahead = planner.gamma * (routes.onward @ solved.values)
        softmax(process, scores := planner.paid(theta) + beta * ahead, policy, top, total)
        visits = menus.sum_by_state(counts)
        surplus = counts - visits[menus.state] * policy
        flows = solved.flows(beta * planner.gamma * (backward @ surplus))
        by_weights = columns @ (flows + np.bincount(routes.pair, surplus, len(flows)))
        log_density = np.sum(counts * scores) - np.sum(visits * (top + np.log(total)))
        gradient = np.zeros(size)
        gradient[places] = np.r_[eta * by_weights, by_weights @ weights, np.sum(surplus * ahead)]
        return float(log_density), gradient

    return PythonClosure(evaluate, size, size)
