"""The likelihood of `model.likelihood` when gamma is one of the parameters.

Gamma enters through gamma P. In that module's notation, dL/dgamma = (beta G + pi y(s)) . (Q - theta) / gamma.
The weights may be in units u(gamma), with the reward basis @ (u * weights). That adds (dL/dlog u) . dlog u/dgamma.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, Closure, call, opened, rebind
from irlx.compiled.jit import kernel
from irlx.compiled.lanes import aligned
from irlx.compiled.spline import spline
from irlx.mdp.kernels.layout import FACTOR_READY, Process
from irlx.mdp.kernels.sketch import without_sketch
from irlx.mdp.planner import LARGEST_GAMMA
from irlx.model.likelihood import Likelihood, evaluate

LEAST_GAMMA = 1e-9


class Discounted(NamedTuple):
    inner: Ints  # the closure of `choices`
    choices: Likelihood
    sparse: Floats  # P, as the entries of `process.onward`
    dense: Floats  # and of `process.dense`
    log_units: Floats  # (k, knots), or no rows
    plain: Floats  # (k + 3,) the parameters of the last call, in the basis's own units
    units: Floats  # (2, k) u and dlog u/dgamma at that gamma


@kernel
def _evaluate(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    inner, choices, sparse, dense, log_units, plain, units = opened(pointer)
    k, process = choices.n_weights, choices.process
    gamma = min(max(values[k + 2], LEAST_GAMMA), LARGEST_GAMMA)
    if gamma != plain[k + 2]:  # a subject's own moves keep it, and so keep the factors
        for j in range(sparse.size):
            process.onward.value[j] = gamma * sparse[j]
        for pair in range(len(dense)):
            for s in range(dense.shape[1]):
                process.dense[pair, s] = gamma * dense[pair, s]
        choices.work.flags[FACTOR_READY] = 0
        first_pair, onward, matrix, coarse, transposed, _, leaks = process
        now = Process(first_pair, onward, matrix, coarse, transposed, gamma, leaks)
        rebind(inner, Likelihood(now, *choices[1:]))
        for j in range(len(log_units)):
            log_unit, units[1, j] = spline(log_units[j], gamma)
            units[0, j] = math.exp(log_unit)
    for j in range(k):
        plain[j] = units[0, j] * values[j]
    plain[k], plain[k + 1], plain[k + 2] = values[k], values[k + 1], gamma
    log_likelihood = call(inner, plain, out, wanted)
    if wanted & GRADIENT:
        total = (values[k + 1] - 1.0) * out[k + 1]
        for pair in range(choices.theta.size):
            total += choices.by_theta[pair] * (choices.work.q[pair] - choices.theta[pair])
        out[k + 2] = total / gamma
        for j in range(len(log_units)):
            out[k + 2] += out[j] * plain[j] * units[1, j]
            out[j] *= units[0, j]
    return log_likelihood


def with_any_gamma(choices: Likelihood, log_units: Floats | None = None) -> Closure:
    """It has transitions of its own to scale. `log_units` (knots, k) are the control points of log u."""
    given, k = choices.process, choices.n_weights
    onward, dense = given.onward._replace(value=given.onward.value.copy()), aligned(given.dense.shape)
    process = without_sketch(given._replace(onward=onward, dense=dense))
    choices = choices._replace(process=process, work=choices.work._replace(inverse=np.empty((0, 0))))
    inner = Closure(evaluate, choices)
    sparse, matrix = given.onward.value / given.gamma, given.dense / given.gamma
    control = np.empty((0, 0)) if log_units is None else log_units.T.copy()
    data = Discounted(inner.handle, choices, sparse, matrix, control, np.zeros(k + 3), np.ones((2, k)))
    return Closure(_evaluate, data, keep=inner)
