"""The evidence of an agent's choices, of which only the counts matter."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import Closure
from irlx.mcmc.posterior import Values
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.routes.planner import RoutePlanner
from irlx.model.discount import with_any_gamma
from irlx.model.evidence import Evidence
from irlx.model.finite_values import constrained
from irlx.model.likelihood import Likelihood, as_likelihood, evaluate
from irlx.model.trips import trips_closure

if TYPE_CHECKING:
    from irlx.model.problem import Problem


def draw_rows(
    dynamics: Dynamics, states: Ints, times: Floats, policy: Floats, rng: np.random.Generator
) -> tuple[Ints, Ints, Floats]:
    """`times` (m,) independent decisions in `states` (m,), as rows: a position in those, a pair and its count."""
    first, parts = dynamics.first_pair[states], []
    n_actions = dynamics.first_pair[states + 1] - first
    for width in np.flatnonzero(np.bincount(n_actions)):
        which = np.flatnonzero(n_actions == width)
        counts = rng.multinomial(times[which].astype(np.int64), policy[first[which, None] + np.arange(width)])
        row, action = np.nonzero(counts)
        parts.append((which[row], first[which[row]] + action, counts[row, action].astype(float)))
    row, pair, count = map(np.concatenate, zip(*parts, strict=True))
    return row, pair, count


def draw_choices(dynamics: Dynamics, visits: Floats, policy: Floats, rng: np.random.Generator) -> Floats:
    """Counts (n,) of `visits` (S,) independent decisions in each state."""
    states = np.flatnonzero(~dynamics.terminal)
    _, pair, count = draw_rows(dynamics, states, visits[states], policy, rng)
    return np.bincount(pair, count, dynamics.n_pairs).astype(float)


def compiled(problem: "Problem", choices: Likelihood) -> Closure:
    if problem.model.gamma:
        return with_any_gamma(choices, problem.model.log_units)
    return constrained(choices) if problem.planner.loops.any() else Closure(evaluate, choices)


@dataclass(frozen=True, eq=False)
class Choices(Evidence):
    name = "choices"
    counts: Floats  # (n,) of each pair

    def pointwise(self, problem: "Problem", values: Values) -> Floats:
        log_policy = problem.log_policy(**values)
        return (
            np.where(np.isnan(log_policy), -np.inf, log_policy) if problem.planner.loops.any() else log_policy
        )

    def simulate(self, problem: "Problem", values: Values, rng: np.random.Generator) -> Self:
        dynamics, policy = problem.dynamics, np.exp(self.pointwise(problem, values))
        return replace(self, counts=draw_choices(dynamics, dynamics.sum_by_state(self.counts), policy, rng))

    def closure(self, problem: "Problem") -> Closure:
        problem = replace(problem.fresh(), counts=self.counts)
        if isinstance(problem.planner, RoutePlanner):
            return trips_closure(problem, problem.planner)
        return compiled(problem, as_likelihood(problem))
