"""What every kind of evidence provides."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import Closure, PythonClosure
from irlx.mcmc.posterior import Values
from irlx.model.parameters import Block

if TYPE_CHECKING:
    from irlx.model.problem import Problem


class Evidence(ABC):
    """Observations of m kinds, which are independent given the parameters."""

    name: ClassVar[str]
    counts: Floats  # (m,) how often each was seen
    blocks: tuple[Block, ...] = ()  # parameters of its own
    scale_free: ClassVar[bool] = False  # whether it depends on eta and the weights only through their product

    @abstractmethod
    def pointwise(self, problem: "Problem", values: Values) -> Floats:
        """(..., m) the log-probability of one observation of each kind."""

    @abstractmethod
    def simulate(self, problem: "Problem", values: Values, rng: np.random.Generator) -> Self:
        """New answers to the same questions, at one value of the parameters."""

    def log_likelihood(self, problem: "Problem", values: Values) -> Floats:
        """(...)"""
        seen = self.counts > 0
        return self.pointwise(problem, values)[..., seen] @ self.counts[seen]

    def times(self, factors: Floats) -> Self:
        """For weights that are divided by `factors` (k,), as under the default prior of features."""
        raise NotImplementedError(f"{self.name} cannot change its units.")

    def gradient(self, problem: "Problem", values: Values) -> Values:
        """Of the log-likelihood at one value, by the parameters that it depends on. Or override `closure`."""
        raise NotImplementedError(f"{self.name} has no gradient.")

    def closure(self, problem: "Problem") -> Closure:
        """For one thread: from the flat parameters to the log-likelihood, writing its gradient."""
        problem, layout = problem.fresh(), problem.parameters

        def evaluate(flat: Floats) -> tuple[float, Floats]:
            values, gradient = layout.named(flat), np.zeros(layout.size)
            for name, part in self.gradient(problem, values).items():
                gradient[layout.columns[name]] = np.ravel(part)
            return float(self.log_likelihood(problem, values)), gradient

        return PythonClosure(evaluate, layout.size, layout.size)
