"""Hamiltonian Monte Carlo over the reward, eta and the present bias, with gradients through the planner."""

import numpy as np
from pydantic import Field

from irlx.mcmc.context import Context
from irlx.mcmc.hamiltonian import HamiltonianChain, warm_up
from irlx.methods.base import MAX_STEPS, ConvergingSampler, Estimate, too_large, unserved
from irlx.model.agents import SoftBellman, Softmax
from irlx.model.priors import Beta, Normal, StudentT
from irlx.model.problem import Outline, Problem


class HMC(ConvergingSampler):
    name = "hmc"
    samples: int = Field(400, ge=1, le=MAX_STEPS)
    burn_in: int = Field(150, ge=0)

    def refusal(self, outline: Outline) -> str | None:
        unfit = unserved(outline.model, (Softmax, SoftBellman), (Beta, Normal, StudentT), present_bias=True)
        return unfit or super().refusal(outline) or too_large("pairs", outline.size.pairs, 200_000)

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        chains = [HamiltonianChain(problem, own) for own in rng.spawn(self.chains)]
        return Estimate.from_posterior(problem, self.converge(problem, chains, warm_up, rng, context))
