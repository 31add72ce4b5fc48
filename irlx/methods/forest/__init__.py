"""Sample pair rewards in value space, at a cost a sweep that is linear in the transitions."""

import math
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from pydantic import Field

from irlx.mcmc.context import Context
from irlx.methods.base import MAX_STEPS, ConvergingSampler, Estimate, unserved
from irlx.methods.forest.chain import ForestChain, warm_up
from irlx.methods.forest.setup import as_target
from irlx.methods.forest.types import by_gibbs
from irlx.methods.mixture import sample_types
from irlx.model.agents import Softmax
from irlx.model.outline import Outline
from irlx.model.priors import Beta, Normal
from irlx.model.problem import Problem

# Below this, so many rewards lie within a hair of 0 or 1 that they block every move of V.
LEAST_SHAPE = 0.5


def _default_sweeps(n_states: int, gamma: float) -> int:
    """4 to 16, with the most from about 1,000 to 10,000 states. Near gamma = 1, up to 100 where that is cheap.

    The sweeps needed hardly grow with the states, so spare ones are taken only while they cost little.
    A sweep passes between policies that end the episode and policies that loop about once in 1 / (1 - gamma).
    """
    for_crossings = min(round(0.01 / (1 - gamma)), 100, 20_000 // n_states)
    return max(min(math.isqrt(n_states) // 2, 16, 160_000 // n_states), 4, for_crossings)


class Forest(ConvergingSampler):
    name = "forest"
    any_types = True
    samples: int = Field(600, ge=1, le=MAX_STEPS)
    burn_in: int = Field(200, ge=0)
    sweeps: int | None = Field(None, ge=1, le=10_000)  # a step

    def refusal(self, outline: Outline) -> str | None:
        if outline.family != "state_action":
            return f"needs reward=state_action, and cannot serve reward={outline.family}"
        if outline.types and len(outline.types.steps):
            return "cannot serve covariates"
        prior = outline.model.prior
        if isinstance(prior, Beta) and min(prior.a, prior.b) < LEAST_SHAPE:
            return f"cannot serve prior={prior.describe()}: it needs both shapes to be at least {LEAST_SHAPE}"
        return unserved(outline, (Softmax,), (Beta, Normal), specialist=True) or super().refusal(outline)

    def rehearsal(self) -> Self:
        return super().rehearsal().model_copy(update={"samples": 10, "burn_in": 0, "sweeps": 1, "chains": 1})

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        if problem.types:
            return sample_types(self, partial(by_gibbs, self.sweeps or 4), problem, rng, context)
        dynamics, target = problem.dynamics, as_target(problem)
        sweeps = self.sweeps or _default_sweeps(dynamics.n_states, problem.planner.gamma)
        chains = [ForestChain(problem, target, sweeps, *own) for own in enumerate(rng.spawn(self.chains))]
        posterior = self.converge(problem.parameters, chains, partial(warm_up, chains), rng, context)
        wins = np.ones(dynamics.n_pairs)
        wins[dynamics.real] = sum(chain.wins for chain in chains)
        return Estimate.from_posterior(problem, replace(posterior, p_optimal=dynamics.normalise(wins)))
