"""The log-likelihood sum N log softmax(U) of the softmax and soft-Bellman agents, and its gradient.

Both depend on theta = eta * r alone, so we plan for theta. U = theta + beta * gamma P V, with present bias beta.
With G = dL/dU = N - N(s) softmax(U), and pi the greedy policy (or the soft one, for the soft backup):

    y = (I - gamma P_pi)^-T  beta gamma P^T G,     dL/dtheta = G + pi * y(s),     dL/dbeta = G . (Q - theta)
"""

import math
from typing import NamedTuple

from irlx.arrays import Floats
from irlx.compiled.dense import add_transposed_product
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import Rows, add_row, fill, row_dot
from irlx.mdp.kernels.layout import Process, Workspace
from irlx.mdp.kernels.linear import solve
from irlx.mdp.kernels.planning import plan, plan_soft, softmax, solve_greedy


class Likelihood(NamedTuple):
    process: Process
    work: Workspace
    basis: Rows  # (n, k)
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


@inline
def respond(model: Likelihood, weights: Floats, eta: float, bias: float) -> None:
    """Plan for these parameters, and leave the agent's values and policy in `model`."""
    theta, q = model.theta, model.work.q
    if model.identity:
        for pair in range(theta.size):
            theta[pair] = eta * weights[pair]
    else:
        for pair in range(theta.size):
            theta[pair] = eta * row_dot(model.basis, pair, weights)
    if model.soft:
        plan_soft(model.process, model.work, theta)
    else:
        plan(model.process, model.work, theta)
    for pair in range(theta.size):
        model.values[pair] = theta[pair] + bias * (q[pair] - theta[pair])
    softmax(model.process, model.values, model.policy, model.top, model.total)


@inline
def state_log_likelihood(model: Likelihood, s: int, values: Floats, log_normaliser: float) -> float:
    """sum N (U - log_normaliser) over the pairs of state `s`."""
    total = 0.0
    for pair in range(model.process.first_pair[s], model.process.first_pair[s + 1]):
        total += model.counts[pair] * (values[pair] - log_normaliser)
    return total


@kernel
def log_likelihood(model: Likelihood) -> float:
    """At the parameters last given to `respond`."""
    total = 0.0
    for s in range(model.visits.size):
        if model.visits[s] > 0:
            total += state_log_likelihood(model, s, model.values, model.top[s] + math.log(model.total[s]))
    return total


@inline
def gradient(model: Likelihood, eta: float, bias: float, by_weights: Floats) -> float:
    """At the parameters last given to `respond`, write dL/dweights (k,) and return dL/dbeta."""
    process, work, g, y = model.process, model.work, model.by_theta, model.adjoint
    first = process.first_pair
    for s in range(y.size):
        for pair in range(first[s], first[s + 1]):
            g[pair] = model.counts[pair] - model.visits[s] * model.policy[pair]
    by_bias = 0.0
    for pair in range(g.size):
        by_bias += g[pair] * (work.q[pair] - model.theta[pair])
    fill(work.rhs, 0.0)
    if process.dense.size:
        add_transposed_product(work.rhs, process.dense, g)
    else:
        for pair in range(g.size):
            if g[pair] != 0.0:
                add_row(work.rhs, g[pair], process.onward, pair)
    if model.soft:
        solve(process, work, work.rhs, y, True)
        for s in range(y.size):
            for pair in range(first[s], first[s + 1]):
                g[pair] += bias * y[s] * work.policy[pair]
    else:
        solve_greedy(process, work, work.rhs, y, True)
        for s in range(y.size):
            g[work.greedy[s]] += bias * y[s]
    if model.identity:
        for pair in range(g.size):
            by_weights[pair] = eta * g[pair]
    else:
        fill(by_weights, 0.0)
        for pair in range(g.size):
            add_row(by_weights, eta * g[pair], model.basis, pair)
    return by_bias
