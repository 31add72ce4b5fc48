"""The likelihood of `model.likelihood` when gamma is one of the parameters.

Gamma enters only through gamma P. In that module's notation, dL/dgamma = (beta G + pi y(s)) . (Q - theta) / gamma.
"""

from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, Closure, call, opened
from irlx.compiled.jit import kernel
from irlx.compiled.lanes import aligned
from irlx.mdp.kernels.layout import FACTOR_READY
from irlx.mdp.planner import LARGEST_GAMMA
from irlx.model.likelihood import Likelihood, evaluate

LEAST_GAMMA = 1e-9


class Discounted(NamedTuple):
    inner: Ints  # the closure of `choices`
    choices: Likelihood
    sparse: Floats  # P, as the entries of `process.onward`
    dense: Floats  # and of `process.dense`


@kernel
def _evaluate(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    inner, choices, sparse, dense = opened(pointer)
    k, process = choices.n_weights, choices.process
    gamma = min(max(values[k + 2], LEAST_GAMMA), LARGEST_GAMMA)
    for j in range(sparse.size):
        process.onward.value[j] = gamma * sparse[j]
    for pair in range(len(dense)):
        for s in range(dense.shape[1]):
            process.dense[pair, s] = gamma * dense[pair, s]
    choices.work.flags[FACTOR_READY] = 0
    height = call(inner, values, out, wanted)
    if wanted & GRADIENT:
        total = (values[k + 1] - 1.0) * out[k + 1]
        for pair in range(choices.theta.size):
            total += choices.by_theta[pair] * (choices.work.q[pair] - choices.theta[pair])
        out[k + 2] = total / gamma
    return height


def with_any_gamma(choices: Likelihood) -> Closure:
    """It has transitions of its own to scale. The kernels are told of the largest gamma, and take no shortcut."""
    given = choices.process
    onward, dense = given.onward._replace(value=given.onward.value.copy()), aligned(given.dense.shape)
    process = given._replace(onward=onward, dense=dense, gamma=LARGEST_GAMMA, leaks=True)
    choices = choices._replace(process=process, work=choices.work._replace(inverse=np.empty((0, 0))))
    inner, plain = Closure(evaluate, choices), (x / given.gamma for x in (given.onward.value, given.dense))
    return Closure(_evaluate, Discounted(inner.handle, choices, *plain), keep=inner)
