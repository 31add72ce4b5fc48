"""Algorithm 1 of Rothkopf and Dimitrakakis: Metropolis-Hastings with proposals from the prior.

`plain` is the algorithm as the slides give it. The other modules make the same decisions faster.
"""

from typing import ClassVar, Literal

import numpy as np

from irlx.mcmc.context import Context
from irlx.methods.base import Estimate, Sampler, too_large
from irlx.methods.mh.ledger import Ledger
from irlx.methods.mh.metropolis import MetropolisChain
from irlx.model.demands import COPIES, UNDISCOUNTED
from irlx.model.outline import Outline
from irlx.model.problem import Problem


class DirectChain(MetropolisChain):
    def step_batch(self, ledger: Ledger) -> None:
        shape = self.problem.basis.n_weights, self.batch_size(ledger)
        weights = self.model.prior.sample(self.rng, shape)  # line 2
        self.consider(ledger, weights, stop_on_move=False)  # lines 3 to 10


class MH(Sampler):
    name = "mh"
    any_evidence = any_gamma = True
    meets: ClassVar[tuple[str, ...]] = (*COPIES, UNDISCOUNTED)
    chain: ClassVar[type[MetropolisChain]] = DirectChain
    acceptance: Literal["correct", "printed"] = "correct"

    def refusal(self, outline: Outline) -> str | None:
        return too_large("pairs", outline.size.pairs, 50_000)

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        chains = [self.chain(problem, own, self.acceptance == "printed") for own in rng.spawn(self.chains)]
        return self.run_chains(problem, chains, rng, context)
