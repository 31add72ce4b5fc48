"""Undo swaps of the types' labels, which change nothing in the posterior."""

import numpy as np
import scipy

from irlx.arrays import Floats, Ints
from irlx.mcmc.posterior import Values
from irlx.model.problem import Problem
from irlx.model.types import SHARE_EFFECTS, SHARES, SWITCHING
from irlx.model.variation import SUBJECT_TYPE, Variation

VALUES_AT_ONCE = 1_000_000


def relabelled(variation: Variation, values: Values, order: Ints) -> Values:
    """`values` (..., *shape) with their types in `order` (..., K)."""
    values = dict(values)
    axes = [*variation.by_type.items(), (SHARES, -1), (SHARE_EFFECTS, -1), (SWITCHING, -1), (SWITCHING, -2)]
    for name, axis in axes:
        if (x := values.get(name)) is not None:
            shape = [*order.shape[:-1], *[1] * (x.ndim - order.ndim + 1)]
            shape[axis] = -1
            values[name] = np.take_along_axis(x, order.reshape(shape), axis)
    if SUBJECT_TYPE in values:
        old = values[SUBJECT_TYPE].astype(int)
        values[SUBJECT_TYPE] = np.take_along_axis(np.argsort(order) * 1.0, old, -1)
    return values


class Relabeller:
    """Puts types in the order that best explains `pattern` (K, outcomes), the counts that name them."""

    def __init__(self, problem: Problem, pattern: Floats) -> None:
        self.problem, self.pattern = problem.fresh(), pattern

    def order(self, values: Values) -> Ints:
        """(draw, K) for `values` (draw, ...)."""
        each, step = self.problem.variation.each_type(values), max(1, VALUES_AT_ONCE // self.pattern.size)
        batches = (
            self.problem.log_chances({name: x[i : i + step] for name, x in each.items()})
            for i in range(0, len(each["weights"]), step)
        )
        scores = (score for batch in batches for score in self.pattern @ np.fmax(batch, -700).mT)
        return np.array([scipy.optimize.linear_sum_assignment(score, maximize=True)[1] for score in scores])

    def sort(self, values: Values) -> None:
        """In place, so that views of records sort those."""
        for name, x in relabelled(self.problem.variation, values, self.order(values)).items():
            values[name][...] = x
