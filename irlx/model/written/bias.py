"""A bias in an agent that plans: it multiplies the odds of each choice by exp(bias), and is not planned for.

The gradient by the log-odds is G = N - N(s) P. It sums to 0 in each state, so the plan's closure, given G for its
counts, passes just that back.
"""

import math
from dataclasses import dataclass
from typing import Any

from irlx.arrays import Floats
from irlx.compiled.closure import GRADIENT, Closure, call, opened
from irlx.compiled.jit import kernel
from irlx.model.behaviour import Behaviour
from irlx.model.choices import Choices
from irlx.model.evidence import Evidence
from irlx.model.problem import Problem
from irlx.model.terms import RECOUNT, Terms


@kernel
def _evaluate(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    inner, planned, (counts, chances), first, bias, by_bias = opened(pointer)
    total = 0.0 if wanted & RECOUNT else call(inner, values, out, 0)
    for s in range(first.size - 1 if total > -math.inf else 0):
        top, mass, visits = -math.inf, 0.0, 0.0
        for pair in range(first[s], first[s + 1]):
            by_bias[pair] = math.log(planned.chances[pair] + 1e-300) + bias[pair]
            top = max(top, by_bias[pair])
        for pair in range(first[s], first[s + 1]):
            chances[pair] = math.exp(by_bias[pair] - top)
            mass, visits = mass + chances[pair], visits + counts[pair]
            total += counts[pair] * (by_bias[pair] - top)
        total -= visits * math.log(mass)
        for pair in range(first[s], first[s + 1]):
            chances[pair] /= mass
            planned.counts[pair] = by_bias[pair] = counts[pair] - visits * chances[pair]
    if wanted & GRADIENT and total > -math.inf:
        call(inner, values, out, GRADIENT | RECOUNT)
    return total


@dataclass(frozen=True, eq=False)
class _BiasedChoices(Choices):
    bias: tuple[Floats, Floats]

    def meant(self, problem: Behaviour, terms: Terms) -> Closure:
        inner = super().meant(problem, planned := Terms.of(self.counts))
        data = inner.handle, planned, terms, problem.dynamics.first_pair.astype("int64"), *self.bias
        return Closure(_evaluate, data, keep=inner)


@dataclass(frozen=True, eq=False)
class Biased(Problem):
    """Only its closure has the bias. That reads it from one array (n,), and leaves its gradient in the other."""

    bias: tuple[Floats, Floats] | None = None

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        assert self.bias
        return _BiasedChoices(self.counts, self.bias), *self.other_evidence

    @property
    def needs_plans(self) -> bool:
        return True
