"""Algorithm 1 of Rothkopf and Dimitrakakis: Metropolis-Hastings with proposals from the prior."""

from typing import Literal

import numpy as np

from irlx.mcmc.context import Context
from irlx.methods.base import Estimate, Sampler, too_large
from irlx.methods.mh.judges import Proposals
from irlx.methods.mh.metropolis import MetropolisChain
from irlx.model.problem import Outline, Problem


class DirectChain(MetropolisChain):
    def step_batch(self, limit: int) -> None:
        size = self.batch_size(limit)
        weights = self.model.prior.sample(self.rng, (len(self.weights), size))  # line 2
        noise = self.noise_prior.sample(self.rng, (size,))  # line 3
        bias = self.bias_prior.sample(self.rng, (size,))
        self.consider(Proposals(weights, noise, bias), limit, stop_on_move=False)  # lines 4 to 10


class MH(Sampler):
    name = "mh"
    acceptance: Literal["correct", "printed"] = "correct"

    def refusal(self, outline: Outline) -> str | None:
        return too_large("pairs", outline.size.pairs, 50_000)

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        chains = [DirectChain(problem, own, self.acceptance == "printed") for own in rng.spawn(self.chains)]
        return self.run_chains(problem, chains, rng, context)
