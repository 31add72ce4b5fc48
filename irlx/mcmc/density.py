"""All that a general sampler sees of a model."""

from abc import ABC, abstractmethod

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import VALUE, Closure
from irlx.mcmc.posterior import Layout


class Density(ABC):
    """A log density over unconstrained coordinates x, scaled so that a standard normal is a fair first guess."""

    dimension: int
    layout: Layout  # of its record of each point
    cost: int  # of a gradient, roughly in multiplications
    expensive = False  # if so, each chain climbs to a peak, in place of a tempered search
    concave = False  # whether the log-likelihood is known to be, so that only the prior could add a mode
    turn = 1.0  # of the usual trajectory. Where the density is nearly normal, a long one hardly changes the energy
    batch = 1  # points that are best evaluated together

    @abstractmethod
    def evaluator(self) -> Closure:
        """For one thread. It gives the log density or -inf, and writes the gradient and then the record.

        Beyond a wall that the density runs up against it may give NaN, with the wall's normal for the gradient.
        """

    def at_each(self, evaluate: Closure, x: Floats) -> tuple[Floats, Floats]:
        """The log densities (m,) and the records of `x` (m, d), given one thread's evaluator."""
        out = np.zeros((len(x), self.dimension + self.layout.size + 1))
        return evaluate.each(x, out, VALUE), out[:, self.dimension :]

    def own_move(self) -> Closure | None:
        """A Markov step that changes x in place, given uniform draws, and returns 1 if it moved."""
        return None

    def start(self, rng: np.random.Generator) -> Floats:
        """(d,) about as dispersed as the prior, and within any walls."""
        return rng.normal(size=self.dimension)

    def guesses(self, count: int, rng: np.random.Generator) -> Floats:
        """(count, d) places to climb from, which may lie beyond walls."""
        return np.array([self.start(rng) for _ in range(count)])
