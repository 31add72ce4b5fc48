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
from irlx.methods.mh.judges import Proposals, judge_for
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
        self.visited, self.arrivals = [self.state], [0]

    @property
    def weights(self) -> Floats:
        return self.state[: self.problem.basis.n_weights]

    def others(self, size: int) -> Floats:
        """Line 3: eta, and any other parameter beside the weights, from their priors. (P - k, size)."""
        blocks = self.problem.parameters.blocks[1:]
        draws = [prior.sample(self.rng, (math.prod(shape), size)) for _, prior, shape, _ in blocks]
        return np.concatenate(draws)

    @abstractmethod
    def step_batch(self, limit: int) -> None:
        """Take between 1 and `limit` steps, by way of `consider`."""

    def advance(self, steps: int) -> Held:
        """The states visited in `steps` steps, and how many steps each was held."""
        self.visited, self.arrivals, end = [self.state], [self.tried], self.tried + steps
        while self.tried < end:
            self.step_batch(end - self.tried)
        holds = np.diff([*self.arrivals, end])
        return Held(np.array(self.visited)[holds > 0], holds[holds > 0])

    def batch_size(self, wanted: float) -> int:
        return LANES * int(np.ceil(min(wanted, self.largest_batch) / LANES))

    def consider(self, proposals: Proposals, limit: int, stop_on_move: bool) -> None:
        """Take one step for each of the first `limit` proposals, or until the chain moves."""
        size: int = proposals.weights.shape[1]
        log_u = -self.rng.exponential(size=size)
        log_u[limit:] = np.inf
        log_prior = self._log_prior(proposals) if self.printed else np.zeros(size)
        began, i = self.tried, 0
        while i < size:
            # Lines 4 to 6: accept when u < p / p_(k-1), where log p = log-likelihood - log_prior.
            with np.errstate(invalid="ignore"):
                bar = self.log_p + log_u + log_prior
            i, log_likelihood = self.judge.first_above(proposals, bar, i)
            if i >= min(size, limit):
                break
            # Line 7.
            self.state = np.concatenate((proposals.weights[:, i], proposals.others[:, i], (log_likelihood,)))
            self.log_p = log_likelihood - log_prior[i]
            self.visited.append(self.state)
            self.arrivals.append(began + i)
            self.accepted += 1
            i += 1
            if stop_on_move:
                limit = i
                break
        self.tried = began + min(size, limit)  # line 9 for all the others

    def _log_prior(self, proposals: Proposals) -> Floats:
        parameters, table = self.problem.parameters, np.vstack(proposals)
        each = (prior.log_density(table[parameters.columns[name]]) for name, prior, *_ in parameters.blocks)
        return np.concatenate(list(each)).sum(axis=0)
