"""A density as a function to call from Python, and to maximise."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from irlx.arrays import Floats
from irlx.mcmc.density import Density
from irlx.mcmc.posterior import Values


class Objective:
    """For one thread. Where the density is 0, a climb sees it fall by `cliff` nats."""

    def __init__(self, density: Density, cliff: float = 1e300) -> None:
        self.density, self.evaluate, self.cliff = density, density.evaluator(), cliff
        self.out, self.steps = np.zeros(density.dimension + density.layout.size + 1), 0  # of all climbs

    def __call__(self, x: Floats) -> float:
        return float(np.fmax(self.evaluate(x, self.out), -np.inf))

    def values(self, x: Floats) -> Values:
        """The parameters there, and the log-likelihood."""
        self(x)
        return self.density.layout.named(self.out[len(x) :].copy())

    def climb(
        self, start: Floats, units: Floats, settled: Callable[[Floats], Any] | None = None, **keys: Any
    ) -> tuple[float, Floats]:
        """By L-BFGS over (x - start) / units, until the gains of its steps are `settled`. SciPy gets the `keys`."""
        costs, last = list[float](), (-1e300, start)  # the last point where the density was not 0

        def cost(y: Floats) -> tuple[float, Floats]:
            nonlocal last
            self.steps += 1
            if (log_density := self(x := start + units * y)) == -np.inf:
                return self.cliff - last[0], 0 * y
            last = log_density, x
            return -log_density, -units * self.out[: len(y)]

        def watch(intermediate_result: Any) -> None:
            costs.append(intermediate_result.fun)
            if settled and settled(-np.diff(costs, prepend=np.inf)):
                raise StopIteration

        cost(scipy.optimize.minimize(cost, 0 * start, jac=True, method="L-BFGS-B", callback=watch, **keys).x)
        return last
