"""Moves of the forest sampler between policies that spend eternity in different places.

Near gamma = 1, ending the episode and looping for ever are far apart in value space, as are two loops. In reward
space they are neighbours. So these Metropolis-Hastings moves draw one reward afresh from the prior, and plan.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from irlx.arrays import Floats
from irlx.mdp.dynamics import Dynamics
from irlx.model.problem import Problem

CROSS_ABOVE = 0.99  # gamma
LEAST_CHANGE = 0.2  # in long-run visits, as a share of those that start from one state


def can_loop(dynamics: Dynamics) -> Floats:
    """(n,) near 1 for a pair that seldom leaves the states that can come back to it, and else near 0."""
    part, steps = connected_components(dynamics.graph(), connection="strong")[1], dynamics.continuing.tocoo()
    stays = part[steps.col] == part[dynamics.state[steps.row]]
    return np.bincount(steps.row, steps.data * stays, dynamics.n_pairs).astype(float) ** 20


class _Solution(NamedTuple):
    weights: Floats  # (k,)
    log_likelihood: float
    visits: Floats  # (n,) discounted, from every state once
    chances: Floats  # (k,) of each reward being the one to move


class Crossing:
    def __init__(self, problem: Problem, loops: Floats, rng: np.random.Generator) -> None:
        self.problem, self.planner, self.loops, self.rng = problem, problem.planner.fresh(), loops, rng

    def _plan(self, weights: Floats, eta: float) -> _Solution:
        """Half the chances go to the loops that are taken, and half to those that nearly are."""
        problem, dynamics = self.problem, self.problem.dynamics
        q = self.planner.optimal_q(problem.basis.reward(weights))
        gap = q - dynamics.max_by_state(q)[dynamics.state]
        visits = self.planner.occupancy(dynamics.normalise(gap == 0), np.ones(dynamics.n_states))
        near = 1 / (1 + (gap / problem.model.prior.moments()[1]) ** 2)
        taken, close = (self.loops * share + 1e-300 for share in (np.abs(visits), near))
        chances = (taken / taken.sum() + close / close.sum())[dynamics.real]
        log_likelihood = float(problem.counts @ dynamics.log_softmax(eta * gap))
        return _Solution(weights, log_likelihood, visits, chances / chances.sum())

    def move(self, weights: Floats, eta: float, tries: int) -> Floats | None:
        """The rewards (k,) after `tries` moves, or None if none was taken.

        A move that changes little of the long run is refused both ways: sweeps make those for less.
        """
        first = now = self._plan(weights, eta)
        for _ in range(tries):
            moved, weights = self.rng.choice(len(weights), p=now.chances), now.weights.copy()
            weights[moved] = self.problem.model.prior.sample(self.rng, (1,))[0]
            then = self._plan(weights, eta)
            matters = np.abs(then.visits - now.visits).sum() * (1 - self.planner.gamma) > LEAST_CHANGE
            hastings = np.log(then.chances[moved] / now.chances[moved])
            ratio = then.log_likelihood - now.log_likelihood + hastings
            if matters and ratio > -self.rng.standard_exponential():
                now = then
        return None if now is first else now.weights
