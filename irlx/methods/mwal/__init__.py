"""Multiplicative weights for apprenticeship learning (Syed and Schapire).

Each round plans for the weights W, finds that policy's feature expectations mu, and with the expert's mu_E sets

    G = ((1 - gamma) (mu - mu_E) + 2) / 4,     W *= beta ** G,     beta = 1 / (1 + sqrt(2 ln k / rounds)).

The result mixes the rounds' policies. Averaging their occupancy measures makes it stationary with the same value;
averaging their action probabilities would not. With `policy=greedy` it is the best policy for the last weights.
"""

from typing import Literal

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.special import softmax

from irlx.compiled.vector import as_rows
from irlx.mcmc.context import Context
from irlx.methods.base import MAX_STEPS, Estimate
from irlx.methods.cloning import ModelFree
from irlx.methods.mwal.rounds import play_rounds
from irlx.model.problem import Problem


def _features(problem: Problem) -> sparse.csr_array:
    """(n, k). MWAL's weights are positive, so users' features enter with both signs, scaled into [-1, 1]."""
    features = problem.basis.matrix
    if problem.basis.family != "features":
        return features
    largest = abs(features).max(axis=0).toarray().ravel()
    features = features @ sparse.diags_array(1 / np.where(largest > 0, largest, 1))
    return sparse.hstack([features, -features], format="csr")


class MWAL(ModelFree):
    name = "mwal"
    optional = ("policy",)
    policy: Literal["mixed", "greedy"] = "mixed"
    rounds: int = Field(500, ge=1, le=MAX_STEPS)

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        planner, dynamics, features = problem.planner, problem.dynamics, _features(problem)
        k, start = features.shape[1], ~dynamics.terminal / np.sum(~dynamics.terminal)
        expert = features.T @ planner.occupancy(dynamics.normalise(problem.counts), start)
        rate = -np.log1p(np.sqrt(2 * np.log(k) / self.rounds)) * (1 - planner.gamma) / 4
        rows, log_weights, occupancy = as_rows(features), np.zeros(k), np.zeros(dynamics.n_pairs)
        scratch = np.empty(k), np.empty(dynamics.n_pairs), start, np.empty(dynamics.n_states)
        process, work = planner.process, planner.work
        chunk = 1 + 2_000_000 // dynamics.size.transitions
        for done in range(0, self.rounds, chunk):
            context.progress(done, self.rounds, "rounds")
            rounds = min(chunk, self.rounds - done)
            play_rounds(process, work, rows, expert, rate, rounds, log_weights, occupancy, scratch)
        if self.policy == "greedy":
            return Estimate(planner.greedy_policy(features @ softmax(log_weights)))
        return Estimate(dynamics.normalise(np.maximum(occupancy, 0)))
