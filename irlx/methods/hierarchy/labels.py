"""Undo swaps of the types' labels within a population.

The optimum that a chain starts from cannot name them: with no population, types may split in quite another way.
"""

from typing import Self

import numpy as np
import scipy

from irlx.arrays import Floats, Ints
from irlx.methods.hierarchy.shared import Constrained, Shared


class TypeLabels:
    """By one chain's `centre` and `precision` in x. The largest type is first, unless there are `earlier` labels."""

    def __init__(self, shared: Shared, centre: Floats, precision: Floats, earlier: Self | None) -> None:
        at = shared(centre)
        size, *switching = shared.types.chances(at.values).mean(axis=0)
        size = size @ np.linalg.matrix_power(np.array(switching), 10) if switching else size
        order = earlier.order(at) if earlier else np.argsort(-size)
        columns = np.arange(at.means.size).reshape(at.means.shape)[order]
        self.means, self.precision = at.means[order], precision[columns[..., None], columns[:, None]]

    def order(self, at: Constrained) -> Ints:
        """(K,) which of its types is nearest to each of ours, in the units of that one's posterior."""
        gaps = at.means - self.means[:, None]
        return scipy.optimize.linear_sum_assignment(np.sum(gaps @ self.precision * gaps, axis=2))[1]
