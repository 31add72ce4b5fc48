"""The evidence of an agent's choices, of which only the counts matter."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import Closure
from irlx.mcmc.posterior import Values
from irlx.mdp.dynamics import Dynamics
from irlx.model.evidence import Evidence
from irlx.model.likelihood import as_likelihood, evaluate

if TYPE_CHECKING:
    from irlx.model.problem import Problem


def draw_choices(dynamics: Dynamics, visits: Floats, policy: Floats, rng: np.random.Generator) -> Floats:
    """Counts (n,) of `visits` (S,) independent decisions in each state."""
    counts, n_actions = (
        np.zeros(dynamics.n_pairs),
        np.where(dynamics.terminal, 0, np.diff(dynamics.first_pair)),
    )
    for width in np.unique(n_actions[n_actions > 0]):
        menus = dynamics.first_pair[:-1][n_actions == width, None] + np.arange(width)
        counts[menus] = rng.multinomial(visits[n_actions == width].astype(np.int64), policy[menus])
    return counts


@dataclass(frozen=True, eq=False)
class Choices(Evidence):
    name = "choices"
    counts: Floats  # (n,) of each pair

    def pointwise(self, problem: "Problem", values: Values) -> Floats:
        return problem.log_policy(**values)

    def simulate(self, problem: "Problem", values: Values, rng: np.random.Generator) -> Self:
        dynamics, policy = problem.dynamics, np.exp(self.pointwise(problem, values))
        return replace(self, counts=draw_choices(dynamics, dynamics.sum_by_state(self.counts), policy, rng))

    def closure(self, problem: "Problem") -> Closure:
        return Closure(evaluate, as_likelihood(replace(problem.fresh(), counts=self.counts)))
