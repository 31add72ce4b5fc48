"""Undo swaps of the types' labels, which change nothing in the posterior."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from irlx.arrays import Floats, Ints
from irlx.model.types import OWN, SHARES, SWITCHING
from irlx.model.types.density import TypesDensity

VALUES_AT_ONCE = 1_000_000


class Labels:
    """Puts types in the order that best explains `pattern` (K, n), the counts that name them."""

    def __init__(self, density: TypesDensity, pattern: Floats) -> None:
        self.density, self.pattern = density, pattern
        self.agent, self.layout = (
            density.one.problem.fresh(),
            density.types.layout(density.problem.parameters),
        )

    def order(self, records: Floats) -> Ints:
        """(draw, K) for the density's records."""
        values, step = self.density.values(records), max(1, VALUES_AT_ONCE // self.pattern.size)
        batches = (
            self.agent.log_policy(**{name: values[name][i : i + step] for name in OWN})
            for i in range(0, len(records), step)
        )
        scores = (score for batch in batches for score in self.pattern @ np.maximum(batch, -700).mT)
        return np.array([linear_sum_assignment(score, maximize=True)[1] for score in scores])

    def records(self, records: Floats) -> Floats:
        """Those of the density, in order and in the layout of `Types`."""
        values, order, rows = (
            self.density.values(records),
            self.order(records),
            np.arange(len(records))[:, None],
        )
        values |= {name: values[name][rows, order] for name in (*OWN, SHARES)}
        if SWITCHING in values:
            values[SWITCHING] = values[SWITCHING][rows[..., None], order[..., None], order[:, None]]
        found = np.empty((len(records), self.layout.size + 1))
        for name, view in self.layout.named(found).items():
            view[...] = values[name]
        return found
