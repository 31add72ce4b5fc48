"""Sample pair rewards in value space, at a cost a sweep that is linear in the transitions."""

import math
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import Field

from irlx.mcmc.context import Context
from irlx.mcmc.driver import Driver
from irlx.mcmc.forest import ForestChain, warm_up
from irlx.mcmc.forest_target import as_target
from irlx.mcmc.recorder import Recorder
from irlx.mdp.dynamics import EXIT
from irlx.methods.base import MAX_STEPS, ConvergingSampler, Estimate, unserved
from irlx.model.agents import Softmax
from irlx.model.priors import Beta, Normal
from irlx.model.problem import Outline, Problem


class Forest(ConvergingSampler):
    name = "forest"
    samples: int = Field(600, ge=1, le=MAX_STEPS)
    burn_in: int = Field(200, ge=0)
    sweeps: int | None = Field(None, ge=1, le=10_000)  # a step; by default 4 to 16, growing with the states

    def refusal(self, outline: Outline) -> str | None:
        if outline.family != "state_action":
            return f"needs reward=state_action, and cannot serve reward={outline.family}"
        return unserved(outline.model, (Softmax,), (Beta, Normal), present_bias=False)

    def rehearsal(self) -> Self:
        return super().rehearsal().model_copy(update={"samples": 10, "burn_in": 0, "sweeps": 1, "chains": 1})

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        dynamics, target = problem.dynamics, as_target(problem)
        sweeps = self.sweeps or min(max(math.isqrt(dynamics.n_states), 4), 16)
        chains = [ForestChain(problem, target, sweeps, own) for own in rng.spawn(self.chains)]
        driver = Driver(chains, context)
        driver.planned = self.samples
        warm_up(driver, chains, self.burn_in)
        posterior = driver.sample(
            Recorder(problem, self.chains, rng, context), self.samples, self.max_samples
        )
        wins = np.ones(dynamics.n_pairs)
        wins[dynamics.action != EXIT] = sum(chain.wins for chain in chains)
        return Estimate.from_posterior(problem, replace(posterior, p_optimal=dynamics.normalise(wins)))
