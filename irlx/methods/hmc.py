"""Hamiltonian Monte Carlo over the reward, eta and the present bias, with gradients through the planner."""

import numpy as np
from pydantic import Field

from irlx.mcmc.context import Context
from irlx.mcmc.driver import Driver
from irlx.mcmc.hamiltonian import HamiltonianChain, warm_up
from irlx.mcmc.recorder import Recorder
from irlx.methods.base import MAX_STEPS, ConvergingSampler, Estimate, too_large, unserved
from irlx.model.agents import SoftBellman, Softmax
from irlx.model.priors import Beta, Normal
from irlx.model.problem import Outline, Problem


class HMC(ConvergingSampler):
    name = "hmc"
    samples: int = Field(400, ge=1, le=MAX_STEPS)
    burn_in: int = Field(150, ge=0)

    def refusal(self, outline: Outline) -> str | None:
        unfit = unserved(outline.model, (Softmax, SoftBellman), (Beta, Normal), present_bias=True)
        return unfit or too_large("pairs", outline.size.pairs, 200_000)

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        chains = [HamiltonianChain(problem, own) for own in rng.spawn(self.chains)]
        driver = Driver(chains, context)
        driver.planned = self.samples
        budget, diagnosing = max(self.samples, self.max_samples), 0.0
        warm, keep = self.burn_in, self.samples - self.burn_in
        while True:
            warm_up(driver, chains, warm)
            done = driver.done[0]
            # Chains that are slow to converge were tuned too early: tune again, if the budget allows a longer try.
            last_try = done + 4 * keep + 3 * warm + 8 * keep > budget
            recorder = Recorder(problem, self.chains, rng, context)
            recorder.diagnostic_seconds = diagnosing
            posterior = driver.sample(recorder, done + keep, budget if last_try else done + 4 * keep)
            if posterior.diagnostics.converged or last_try:
                return Estimate.from_posterior(problem, posterior)
            warm, keep, diagnosing = 3 * warm, 4 * keep, posterior.diagnostic_seconds
