"""The log-likelihood sum N log softmax(U) of the softmax and soft-Bellman agents, and its gradient.

Both depend on theta = eta * r alone, so we plan for theta. U = theta + beta * gamma P V, with present bias beta.
With G = dL/dU = N - N(s) softmax(U), and pi the greedy policy (or the soft one, for the soft backup):

    y = (I - gamma P_pi)^-T  beta gamma P^T G,     dL/dtheta = G + pi * y(s),     dL/dbeta = G . (Q - theta)
"""

import math
from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import GRADIENT, ROUGH, VALUE, opened
from irlx.compiled.dense import add_product, add_transposed_product
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import NO_ROWS, Rows, add_row, copy, dot, fill, log, row_dot
from irlx.mdp.kernels.layout import Process, Workspace
from irlx.mdp.kernels.linear import solve
from irlx.mdp.kernels.planning import plan, plan_soft, softmax, solve_greedy
from irlx.mdp.kernels.sketch import can_sketch, sketch_adjoint, sketch_plan, without_sketch
from irlx.model.agents import SoftBellman
from irlx.model.behaviour import Behaviour
from irlx.model.terms import RECOUNT, Terms

# A rough gradient's sweeps stop at changes of this over sqrt(T), since T decisions pin U down to about 1 / sqrt(T).
ROUGHNESS = 0.5
SKETCH_FEATURES_FROM = 128  # states: the data pin a few weights down, so that draws differ in few actions


class Likelihood(NamedTuple):
    process: Process
    work: Workspace
    basis: Rows  # (n, k), or empty if
    columns: Floats  # (k, n) hold it
    n_weights: int  # they come first among the flat parameters
    eta: int  # its place there
    present_bias: int  # likewise
    identity: bool  # whether the basis is the identity, which needs no products
    soft: bool
    counts: Floats  # (n,)
    visits: Floats  # (S,)
    theta: Floats  # (n,)
    values: Floats  # (n,) U
    policy: Floats  # (n,) softmax(U)
    top: Floats  # (S,) max U
    total: Floats  # (S,) sum exp(U - max U)
    by_theta: Floats  # (n,) dL/dtheta
    adjoint: Floats  # (S,) y


def as_likelihood(problem: Behaviour, terms: Terms | None = None) -> Likelihood:
    """For the softmax or the soft-Bellman agent. It shares the workspace of the problem's planner."""
    planner, dynamics, basis = problem.planner, problem.dynamics, problem.basis
    terms = terms or Terms.of(problem.counts)
    scratch = {name: np.zeros(dynamics.n_pairs) for name in ("theta", "values", "by_theta")}
    scratch |= {name: np.zeros(dynamics.n_states) for name in ("top", "total", "adjoint")}
    sketches = basis.family != "features" or dynamics.n_states >= SKETCH_FEATURES_FROM
    return Likelihood(
        planner.process if sketches else without_sketch(planner.process),
        planner.work,
        NO_ROWS if basis.is_dense else basis.rows,
        basis.columns if basis.is_dense else np.empty((0, 0)),
        basis.n_weights,
        problem.parameters.place(problem.model.noise.name),
        problem.parameters.place("present_bias"),
        basis.is_identity,
        type(problem.model.agent) is SoftBellman,
        terms.counts,
        dynamics.sum_by_state(terms.counts),
        policy=terms.chances,
        **scratch,
    )


@inline
def action_value(theta: Any, q: Any, beta: Any) -> Any:
    """U, for numbers or for lanes."""
    return theta + beta * (q - theta)


@inline
def set_theta(choices: Likelihood, values: Floats) -> None:
    eta, theta = values[choices.eta], choices.theta
    if choices.identity:
        for pair in range(theta.size):
            theta[pair] = eta * values[pair]
    elif choices.columns.size:
        fill(theta, 0.0)
        add_transposed_product(theta, choices.columns, values)
        for pair in range(theta.size):
            theta[pair] *= eta
    else:
        for pair in range(theta.size):
            theta[pair] = eta * row_dot(choices.basis, pair, values)


@inline
def _choose(choices: Likelihood, values: Floats) -> None:
    """U and its softmax, from the planner's Q."""
    beta = values[choices.present_bias]
    for pair in range(choices.theta.size):
        choices.values[pair] = action_value(choices.theta[pair], choices.work.q[pair], beta)
    softmax(choices.process, choices.values, choices.policy, choices.top, choices.total)


@inline
def respond(choices: Likelihood, values: Floats) -> None:
    """Plan for the flat parameters `values`, and leave the agent's values and policy in `choices`."""
    set_theta(choices, values)
    if not choices.process.gamma:
        copy(choices.work.q, choices.theta)
    elif choices.soft:
        plan_soft(choices.process, choices.work, choices.theta)
    else:
        plan(choices.process, choices.work, choices.theta)
    _choose(choices, values)


@inline
def state_log_likelihood(choices: Likelihood, s: int, values: Floats, log_normaliser: float) -> float:
    """sum N (U - log_normaliser) over the pairs of state `s`."""
    total = 0.0
    for pair in range(choices.process.first_pair[s], choices.process.first_pair[s + 1]):
        total += choices.counts[pair] * (values[pair] - log_normaliser)
    return total


@kernel
def log_likelihood(choices: Likelihood) -> float:
    """At the parameters last given to `respond`."""
    total = 0.0
    for s in range(choices.visits.size):
        if choices.visits[s] > 0:
            log_normaliser = choices.top[s] + log(choices.total[s])
            total += state_log_likelihood(choices, s, choices.values, log_normaliser)
    return total


@inline
def residuals(choices: Likelihood) -> float:
    """Leave G in `by_theta`, and return dL/dbeta."""
    g, first, by_beta = choices.by_theta, choices.process.first_pair, 0.0
    for s in range(choices.visits.size):
        for pair in range(first[s], first[s + 1]):
            g[pair] = choices.counts[pair] - choices.visits[s] * choices.policy[pair]
    for pair in range(g.size):
        by_beta += g[pair] * (choices.work.q[pair] - choices.theta[pair])
    return by_beta


@inline
def by_parameters(choices: Likelihood, values: Floats, by_beta: float, out: Floats) -> None:
    """The chain rule from `by_theta`."""
    k, g = choices.n_weights, choices.by_theta
    eta, by_weights = values[choices.eta], out[:k]
    if choices.identity:
        copy(by_weights, g)
    elif choices.columns.size:
        fill(by_weights, 0.0)
        add_product(by_weights, choices.columns, g)
    else:
        fill(by_weights, 0.0)
        for pair in range(g.size):
            add_row(by_weights, g[pair], choices.basis, pair)
    out[choices.eta], out[choices.present_bias] = dot(by_weights, values), by_beta
    for j in range(k):
        by_weights[j] *= eta


@inline
def _gradient(choices: Likelihood, values: Floats, out: Floats) -> None:
    """At the parameters last given to `respond`, by each of them."""
    process, work, g, y = choices.process, choices.work, choices.by_theta, choices.adjoint
    beta, by_beta, first = values[choices.present_bias], residuals(choices), process.first_pair
    if not process.gamma:
        by_parameters(choices, values, by_beta, out)
        return
    fill(work.rhs, 0.0)
    if process.dense.size:
        add_transposed_product(work.rhs, process.dense, g)
    else:
        for pair in range(g.size):
            if g[pair] != 0.0:
                add_row(work.rhs, g[pair], process.onward, pair)
    if choices.soft:
        solve(process, work, work.rhs, y, True)
        for s in range(y.size):
            for pair in range(first[s], first[s + 1]):
                g[pair] += beta * y[s] * work.policy[pair]
    else:
        solve_greedy(process, work, work.rhs, y, True)
        for s in range(y.size):
            g[work.greedy[s]] += beta * y[s]
    by_parameters(choices, values, by_beta, out)


@kernel
def _rough_gradient(choices: Likelihood, values: Floats, out: Floats) -> bool:
    """`_gradient` for the hard backup from sketches alone; False if they do not settle."""
    process, work, g, y = choices.process, choices.work, choices.by_theta, choices.adjoint
    decisions = 100.0  # so that few data still get a fair gradient
    for s in range(y.size):
        decisions += choices.visits[s]
    tolerance = ROUGHNESS / math.sqrt(decisions)
    set_theta(choices, values)
    if not sketch_plan(process, work, choices.theta, tolerance, 0.0):
        return False
    _choose(choices, values)
    by_beta = residuals(choices)
    if not sketch_adjoint(process, work, g, y, tolerance):
        return False
    for s in range(y.size):
        g[work.greedy[s]] += values[choices.present_bias] * y[s]
    by_parameters(choices, values, by_beta, out)
    return True


@inline
def recount(choices: Likelihood) -> None:
    for s in range(choices.visits.size):
        choices.visits[s] = 0.0
        for pair in range(choices.process.first_pair[s], choices.process.first_pair[s + 1]):
            choices.visits[s] += choices.counts[pair]


@kernel
def evaluate(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    """The closure of `Choices`."""
    choices = opened(pointer)
    rough = wanted == GRADIENT | ROUGH and can_sketch(choices.process) and not choices.soft
    if rough and _rough_gradient(choices, values, out):
        return 0.0
    if wanted & RECOUNT:
        recount(choices)
    else:
        respond(choices, values)
    if wanted & GRADIENT:
        _gradient(choices, values, out)
    return log_likelihood(choices) if wanted & VALUE else 0.0
