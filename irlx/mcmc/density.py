"""All that a general sampler sees of a model."""

from typing import Protocol

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import Closure
from irlx.mcmc.posterior import Draws


class Density(Protocol):
    """A log density over unconstrained coordinates x, scaled so that a standard normal is a fair first guess."""

    dimension: int
    record_size: int  # numbers that it reports of each point
    cost: int  # of a gradient, roughly in multiplications

    def evaluator(self) -> Closure:
        """For one thread. It gives the log density or -inf, and writes the gradient and then the record."""

    def own_move(self) -> Closure | None:
        """A Markov step that changes x in place, given uniform draws, and returns 1 if it moved."""

    def start(self, rng: np.random.Generator) -> Floats:
        """(d,) about as dispersed as the prior."""

    def draws(self, records: Floats) -> Draws:
        """The parameters in `records` (..., record_size)."""
