"""The accept-or-reject step that the paper's two algorithms share (lines 4 to 10), for a batch of proposals.

Both propose from the prior, or from the prior given the hidden rewards, so the Metropolis-Hastings ratio is the
likelihood ratio. Line 5 as printed also divides by the prior density; that cancels the prior, and the chain then
misses the posterior of Lemma 1 unless the prior is flat.
"""

import math
from abc import abstractmethod

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.lanes import LANES
from irlx.mcmc.driver import Chain
from irlx.mcmc.posterior import Held
from irlx.methods.mh.judges import judge_for
from irlx.methods.mh.ledger import MOVES, TRIED, Ledger, new_ledger
from irlx.model.problem import Problem

BATCH_VALUES = 2**16  # rewards in a batch, which then stays in the processor's cache


class MetropolisChain(Chain):
    """A subclass supplies line 2. The first proposal with a positive likelihood is always accepted."""

    def __init__(self, problem: Problem, rng: np.random.Generator, printed: bool) -> None:
        self.problem, self.model, self.rng, self.printed = problem, problem.model, rng, printed
        self.judge = judge_for(problem)
        self.largest_batch = max(LANES, min(1024, BATCH_VALUES // problem.dynamics.n_pairs))
        self.chunk = max(LANES, min(10_000, 200_000_000 // (10 * problem.dynamics.size.transitions + 10_000)))
        weights = self.model.prior.sample(rng, (problem.basis.n_weights,))
        self.state = np.r_[weights, self.others(1)[:, 0], -np.inf]
        self.log_p = -np.inf

    def others(self, size: int) -> Floats:
        """Line 3: eta, and any other parameter beside the weights, from their priors. (P - k, size)."""
        blocks = self.problem.parameters.blocks[1:]
        draws = [prior.sample(self.rng, (math.prod(shape), size)) for _, prior, shape, *_ in blocks]
        return np.concatenate(draws)

    @abstractmethod
    def step_batch(self, ledger: Ledger) -> None:
        """Take one or more of the ledger's steps, by way of `consider`."""

    def advance(self, steps: int) -> Held:
        """The states visited in `steps` steps, and how many steps each was held."""
        log_u = -self.rng.standard_exponential(steps)
        ledger = new_ledger(self.state, self.log_p, self.others(steps + LANES), log_u)
        while ledger.counts[TRIED] < steps:
            self.step_batch(ledger)
        moves = int(ledger.counts[MOVES])
        self.state, self.log_p = ledger.records[moves].copy(), ledger.log_p[0]
        self.tried, self.accepted = self.tried + steps, self.accepted + moves
        holds = np.diff(ledger.arrivals[: moves + 1], append=steps)
        return Held(ledger.records[: moves + 1][holds > 0], holds[holds > 0])

    def batch_size(self, ledger: Ledger, wanted: float = math.inf) -> int:
        left = len(ledger.log_u) - ledger.counts[TRIED]
        return LANES * math.ceil(min(wanted, left, self.largest_batch) / LANES)

    def consider(self, ledger: Ledger, weights: Floats, stop_on_move: bool) -> None:
        """Take one step for each of `weights` (k, B), until the ledger is full or the chain moves."""
        began, size = ledger.counts[TRIED], weights.shape[1]
        others = ledger.others[:, began : began + size]
        log_prior = self._log_prior(np.vstack([weights, others])) if self.printed else np.zeros(size)
        self.judge.consider(ledger, weights, log_prior, stop_on_move)

    def _log_prior(self, table: Floats) -> Floats:
        """Of each column of `table` (P, B)."""
        parameters = self.problem.parameters
        each = (prior.log_density(table[parameters.columns[name]]) for name, prior, *_ in parameters.blocks)
        return np.concatenate(list(each)).sum(axis=0)
