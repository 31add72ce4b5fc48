"""What every kind of evidence provides."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import Closure, PythonClosure
from irlx.mcmc.posterior import Values
from irlx.model.behaviour import Behaviour
from irlx.model.parameters import Block
from irlx.model.terms import Terms


class Evidence(ABC):
    """Observations of m kinds, which are independent given the parameters."""

    name: ClassVar[str]
    counts: Floats  # (m,) how often each was seen
    blocks: tuple[Block, ...] = ()  # parameters of its own
    scale_free: ClassVar[bool] = False  # whether it depends on eta and the weights only through their product

    @abstractmethod
    def pointwise(self, problem: Behaviour, values: Values) -> Floats:
        """(..., m) the log-probability of one observation of each kind."""

    def log_likelihood(self, problem: Behaviour, values: Values) -> Floats:
        """(...)"""
        seen = self.counts > 0
        return self.pointwise(problem, values)[..., seen] @ self.counts[seen]

    def times(self, factors: Floats) -> Self:
        """For weights that are divided by `factors` (k,), as under the default prior of features."""
        raise NotImplementedError(f"{self.name} cannot change its units.")

    def at(self, gamma: float) -> Self:
        """With a gamma that was unknown taken as known."""
        return self

    def gradient(self, problem: Behaviour, values: Values) -> Values:
        """Of the log-likelihood at one value, by the parameters that it depends on. Or override `closure`."""
        raise NotImplementedError(f"{self.name} has no gradient.")

    def closure(self, problem: Behaviour) -> Closure:
        """For one thread: from the flat parameters to the log-likelihood, writing its gradient."""
        problem, layout = problem.fresh(), problem.parameters

        def evaluate(flat: Floats) -> tuple[float, Floats]:
            values, gradient = layout.named(flat), np.zeros(layout.size)
            for name, part in self.gradient(problem, values).items():
                gradient[layout.columns[name]] = np.ravel(part)
            return float(self.log_likelihood(problem, values)), gradient

        return PythonClosure(evaluate, layout.size, layout.size)


class Picks(Evidence):
    """Picks among options. The model's responses apply to them, and types can be mixed over them."""

    @abstractmethod
    def uniform(self, problem: Behaviour) -> Floats:
        """(m,) the chance of each, if it were picked at random."""

    @abstractmethod
    def meant(self, problem: Behaviour, terms: Terms) -> Closure:
        """The compiled log-likelihood, before any response."""

    def bound(self, problem: Behaviour, terms: Terms | None = None) -> Closure:
        """`closure`, by the problem's own planner, and with any `terms` in place of our counts."""
        stages = [*(Terms.of(self.counts) for _ in problem.model.responses), terms or Terms.of(self.counts)]
        closure = self.meant(problem, stages[0])
        for response, meant, seen in zip(problem.model.responses, stages, stages[1:], strict=False):
            place = problem.parameters.place(response.name)
            closure = response.closure(closure, meant, seen, self.uniform(problem), place)
        return closure

    def closure(self, problem: Behaviour) -> Closure:
        return self.bound(problem.fresh())
