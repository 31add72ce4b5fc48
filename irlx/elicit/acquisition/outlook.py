"""Weighted draws of a reward, with what they recommend and what that may lose."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.mcmc.posterior import Values
from irlx.mdp.planner import Planner
from irlx.model.geometry.sensitivity import contrasts, responses
from irlx.model.problem import Problem

MOST_SWITCHES = 64


class Standing(NamedTuple):
    """Of the recommended policy, from some start."""

    p_optimal: Floats  # (n,)
    regret: float  # its expected loss: no questions, however many, can be expected to gain more
    bound: float  # the 95th percentile of that loss
    stake: float  # the expected loss of acting at random


class Switches(NamedTuple):
    """The changes of one action that are likeliest to pay, by state."""

    gains: Floats  # (draw, j) to first order, summed over the starting states
    first: Ints  # of each state's columns


@dataclass(frozen=True, eq=False)
class Outlook:
    problem: Problem
    draws: Values  # (draw, ...)
    share: Floats  # (draw,) they sum to 1
    known_choices: Floats | None = None  # `choices`, if they have been worked out

    def apart(self) -> "Outlook":
        """With a planner of its own, so that using it changes no later question."""
        return replace(self, problem=self.problem.fresh())

    def part(self, rows: slice) -> "Outlook":
        draws = {name: x[rows] for name, x in self.draws.items()}
        return Outlook(self.problem, draws, self.share[rows] / self.share[rows].sum())

    @cached_property
    def mean(self) -> Values:
        return {name: np.tensordot(self.share, x, 1) for name, x in self.draws.items()}

    @cached_property
    def planner(self) -> Planner:
        """At the mean gamma, if that is in doubt."""
        return self.problem.at({"gamma": self.mean["gamma"]} if self.problem.model.gamma else {}).planner

    @cached_property
    def policy(self) -> Floats:
        """(n,) the loss is linear in the reward, so the best policy for the mean is the best on average."""
        return self.planner.greedy_policy(self.problem.basis.reward(self.mean["weights"]))

    @cached_property
    def choices(self) -> Floats:
        """(draw, n) the chance that the agent takes each pair."""
        if self.known_choices is not None:
            return self.known_choices
        return np.exp(self.problem.log_policy(**self.draws))

    def best_totals(self, weights: Floats) -> Floats:
        """(...) sum_s V*(s), for `weights` (..., k)."""
        q = self.planner.optimal_q(self.problem.basis.reward(weights))
        return self.planner.dynamics.max_by_state(q).sum(axis=-1)

    @cached_property
    def switches(self) -> Switches:
        planner, basis, weights = self.planner, self.problem.basis, self.draws["weights"]
        dynamics, plan, few = planner.dynamics, planner.plan_like(self.policy), basis.n_weights < len(weights)
        values = responses(planner, plan, basis.columns if few else basis.reward(weights), 1.0)
        visits = planner.solve(plan, np.ones(dynamics.n_states), transposed=True)
        gains = contrasts(dynamics, values, plan) * visits[dynamics.state]
        gains = weights @ gains if few else gains
        pairs = np.sort(np.argsort(-self.share @ np.maximum(gains, 0), kind="stable")[:MOST_SWITCHES])
        return Switches(gains[:, pairs], np.flatnonzero(np.diff(dynamics.state[pairs], prepend=-1)))

    def standing(self, start: Floats) -> Standing:
        """From `start` (S,)."""
        planner, dynamics = self.planner, self.planner.dynamics
        q = planner.optimal_q(reward := self.problem.basis.reward(self.draws["weights"]))
        best = planner.best_pairs(q, reward)
        gaps = np.where(best, 0, dynamics.max_by_state(q)[:, dynamics.state] - q)
        ours, random = (
            gaps @ planner.occupancy(policy, start).clip(0)
            for policy in (self.policy, dynamics.normalise(np.ones(dynamics.n_pairs)))
        )
        bound = np.quantile(ours, 0.95, weights=self.share, method="inverted_cdf")
        return Standing(self.share @ best, float(self.share @ ours), float(bound), float(self.share @ random))
