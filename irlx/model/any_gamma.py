"""The likelihood of `model.likelihood` when gamma is one of the parameters.

Gamma enters through gamma P. In that module's notation, dL/dgamma = (beta G + pi y(s)) . (Q - theta) / gamma.
"""

from typing import Any

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import GRADIENT, Closure, call, opened, rebind
from irlx.compiled.jit import kernel
from irlx.compiled.lanes import aligned
from irlx.mdp.kernels.layout import FACTOR_READY, Process
from irlx.mdp.kernels.sketch import without_sketch
from irlx.mdp.planner import LARGEST_GAMMA
from irlx.model.behaviour import LEAST_GAMMA
from irlx.model.likelihood import Likelihood, evaluate


@kernel
def _evaluate(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    """`sparse` and `dense` hold P as the process holds gamma P. `last` (1,) is the gamma of the last call."""
    inner, choices, sparse, dense, place, last = opened(pointer)
    process, gamma = choices.process, min(max(values[place], LEAST_GAMMA), LARGEST_GAMMA)
    if gamma != last[0]:  # a subject's own moves keep it, and so keep the factors
        for j in range(sparse.size):
            process.onward.value[j] = gamma * sparse[j]
        for pair in range(len(dense)):
            for s in range(dense.shape[1]):
                process.dense[pair, s] = gamma * dense[pair, s]
        choices.work.flags[FACTOR_READY] = 0
        first_pair, onward, matrix, coarse, transposed, _, leaks = process
        now = Process(first_pair, onward, matrix, coarse, transposed, gamma, leaks)
        rebind(inner, Likelihood(now, *choices[1:]))
        last[0] = gamma
    log_likelihood = call(inner, values, out, wanted)
    if wanted & GRADIENT:
        total = (values[choices.present_bias] - 1.0) * out[choices.present_bias]
        for pair in range(choices.theta.size):
            total += choices.by_theta[pair] * (choices.work.q[pair] - choices.theta[pair])
        out[place] = total / gamma
    return log_likelihood


def with_any_gamma(choices: Likelihood, place: int) -> Closure:
    """It has transitions of its own to scale."""
    given = choices.process
    onward, dense = given.onward._replace(value=given.onward.value.copy()), aligned(given.dense.shape)
    process = without_sketch(given._replace(onward=onward, dense=dense))
    choices = choices._replace(process=process, work=choices.work._replace(inverse=np.empty((0, 0))))
    inner = Closure(evaluate, choices)
    unscaled = given.onward.value / given.gamma, given.dense / given.gamma
    return Closure(_evaluate, (inner.handle, choices, *unscaled, place, np.zeros(1)), keep=inner)
