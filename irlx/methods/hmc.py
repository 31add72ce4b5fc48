"""Hamiltonian Monte Carlo over every parameter, with gradients through the planner."""

import numpy as np
from pydantic import Field

from irlx.mcmc.context import Context
from irlx.mcmc.hamiltonian.tuning import Tuner
from irlx.methods.base import MAX_STEPS, ConvergingSampler, Estimate, too_large, unserved
from irlx.model.agents import SoftBellman, Softmax
from irlx.model.density import PosteriorDensity
from irlx.model.priors import Beta, Normal, StudentT
from irlx.model.problem import Outline, Problem

SMOOTH_UP_TO = 0.96  # gamma: beyond it, tabular rewards too have modes that chains seldom cross between


class HMC(ConvergingSampler):
    name = "hmc"
    any_evidence = True
    samples: int = Field(400, ge=1, le=MAX_STEPS)
    burn_in: int = Field(150, ge=0)

    def refusal(self, outline: Outline) -> str | None:
        unfit = unserved(outline, (Softmax, SoftBellman), (Beta, Normal, StudentT), specialist=False)
        return unfit or super().refusal(outline) or too_large("pairs", outline.size.pairs, 200_000)

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        # Rewards by pair can explain any policy, so their posterior is all of a piece unless gamma is near 1.
        family, patient = problem.basis.family, problem.planner.gamma > SMOOTH_UP_TO
        explore = patient or family == "features" or (family == "state" and context.explore)
        tuner = Tuner(PosteriorDensity(problem), self.chains, explore, rng)
        return Estimate.from_posterior(
            problem, self.converge(problem.parameters, tuner.chains, tuner.warm_up, rng, context)
        )
