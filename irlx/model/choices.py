"""The evidence of an agent's choices, of which only the counts matter."""

from dataclasses import dataclass

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import Closure
from irlx.mcmc.posterior import Values
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.routes.planner import RoutePlanner
from irlx.model.agents.epsilon_greedy import EpsilonGreedy
from irlx.model.any_gamma import with_any_gamma
from irlx.model.behaviour import Behaviour
from irlx.model.evidence import Picks
from irlx.model.finite_values import constrained
from irlx.model.greedy_choices import epsilon_greedy
from irlx.model.lagged_choices import with_lags
from irlx.model.likelihood import Likelihood, as_likelihood, evaluate
from irlx.model.terms import Terms
from irlx.model.trips import trips_closure


def draw_rows(
    dynamics: Dynamics,
    states: Ints,
    times: Floats,
    policy: Floats,
    rng: np.random.Generator,
    kind: Ints | None = None,
) -> tuple[Ints, Ints, Floats]:
    """`times` (m,) independent decisions in `states` (m,), as rows: a position in those, a pair and its count.

    With several policies (K, n), `kind` (m,) says which serves each.
    """
    first, parts = dynamics.first_pair[states], []
    n_actions = dynamics.first_pair[states + 1] - first
    for width in np.flatnonzero(np.bincount(n_actions)):
        which = np.flatnonzero(n_actions == width)
        pairs = first[which, None] + np.arange(width)
        chances = policy[pairs] if kind is None else policy[kind[which, None], pairs]
        counts = rng.multinomial(times[which].astype(np.int64), chances)
        row, action = np.nonzero(counts)
        parts.append((which[row], first[which[row]] + action, counts[row, action].astype(float)))
    row, pair, count = map(np.concatenate, zip(*parts, strict=True))
    return row, pair, count


def draw_choices(dynamics: Dynamics, visits: Floats, policy: Floats, rng: np.random.Generator) -> Floats:
    """Counts (n,) of `visits` (S,) independent decisions in each state."""
    states = np.flatnonzero(~dynamics.terminal)
    _, pair, count = draw_rows(dynamics, states, visits[states], policy, rng)
    return np.bincount(pair, count, dynamics.n_pairs).astype(float)


@dataclass(frozen=True, eq=False)
class Choices(Picks):
    name = "choices"
    counts: Floats  # (n,) of each pair

    def pointwise(self, problem: Behaviour, values: Values) -> Floats:
        log_policy = problem.log_policy(**values)
        return np.fmax(log_policy, -np.inf) if problem.planner.loops.any() else log_policy

    def uniform(self, problem: Behaviour) -> Floats:
        return problem.uniform

    def meant(self, problem: Behaviour, terms: Terms) -> Closure:
        if isinstance(problem.planner, RoutePlanner):
            return trips_closure(problem, problem.planner, terms)
        if type(problem.model.agent) is not EpsilonGreedy:
            return _logit(problem, as_likelihood(problem, terms))
        choices = as_likelihood(problem, Terms.of(self.counts))
        return epsilon_greedy(problem, _logit(problem, choices), choices, terms)


def _logit(problem: Behaviour, choices: Likelihood) -> Closure:
    if problem.model.discounting:
        return with_lags(problem, choices)
    if problem.model.gamma:
        return with_any_gamma(choices, problem.parameters.place("gamma"))
    if problem.planner.loops.any():
        return constrained(choices._replace(basis=problem.basis.rows))
    return Closure(evaluate, choices)
