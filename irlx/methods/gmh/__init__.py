"""Algorithm 2 of Rothkopf and Dimitrakakis: a Gibbs sampler over the hidden rewards, with an MH step.

`plain` is the algorithm as the slides give it. This chain draws only the sums of the hidden rewards.
"""

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.lanes import LANES
from irlx.errors import InputError
from irlx.methods.base import Estimate
from irlx.methods.gmh.beta_proposals import TABLE_UP_TO, new_proposer
from irlx.methods.gmh.conjugate import Conjugate, given_hidden_rewards, hidden_rewards
from irlx.methods.gmh.steps import take_steps
from irlx.methods.mh import MH
from irlx.methods.mh.judges import ScreeningJudge
from irlx.methods.mh.ledger import MOVES, TRIED, Ledger
from irlx.methods.mh.metropolis import MetropolisChain
from irlx.model.outline import Outline
from irlx.model.priors import Beta
from irlx.model.problem import Problem


class GibbsChain(MetropolisChain):
    """While the chain stays put its proposals are independent, so a batch serves until the next move."""

    def __init__(self, problem: Problem, rng: np.random.Generator, printed: bool) -> None:
        super().__init__(problem, rng, printed)
        assert isinstance(self.model.prior, Conjugate)
        self.prior, self.visits = self.model.prior, problem.basis.visits(problem.counts)

    def step_batch(self, ledger: Ledger) -> None:
        k, judge = len(self.visits), self.judge
        usual = not self.printed and self.visits.max() <= TABLE_UP_TO
        if usual and isinstance(self.prior, Beta) and isinstance(judge, ScreeningJudge):
            proposer = new_proposer(self.prior, self.rng, self.visits, LANES)
            take_steps(judge.choices, judge.screen, ledger, proposer, np.empty(k * LANES), np.zeros(LANES))
            return
        # Half a batch is wasted at each move, and each batch has a fixed cost: the square root balances them.
        stay = (self.tried + ledger.counts[TRIED] + 1) / (self.accepted + ledger.counts[MOVES] + 1)
        size = self.batch_size(ledger, np.sqrt(2000 * stay / k))
        current = ledger.records[ledger.counts[MOVES], self.problem.parameters.columns["weights"]]
        weights = given_hidden_rewards(self.prior, self.rng, current, self.visits, size)  # lines 11, 2
        self.consider(ledger, weights, stop_on_move=True)  # lines 3 to 10


class GMH(MH):
    name = "gmh"
    meets = ()
    chain = GibbsChain

    def refusal(self, outline: Outline) -> str | None:
        if outline.family == "features":
            return "needs rewards by pair or by state, not features"
        if not isinstance(outline.model.prior, Conjugate):
            return f"needs a conjugate prior (beta or normal), not prior={outline.model.prior.name}"
        return super().refusal(outline)


def reward_sequence(problem: Problem, estimate: Estimate, pairs: Ints, rng: np.random.Generator) -> Floats:
    """Posterior draws (chain, draw, T) of the hidden rewards r_t of the decisions `pairs` (T,): line 11."""
    prior, owner = problem.model.prior, problem.basis.owner
    if estimate.posterior is None or owner is None or not isinstance(prior, Conjugate):
        raise InputError("The reward sequence needs a sampler, tabular rewards and a beta or normal prior.")
    return hidden_rewards(prior, rng, estimate.posterior.draws["weights"][..., owner[pairs]])
