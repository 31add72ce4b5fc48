"""Algorithm 2 with nothing for speed. Comments give the slides' line numbers; `gmh` is tested against it."""

from collections.abc import Iterator

import numpy as np

from irlx.mcmc.posterior import Values
from irlx.model.priors import Beta
from irlx.model.problem import Problem


def algorithm_2(problem: Problem, steps: int, rng: np.random.Generator) -> Iterator[Values]:
    """The state after each step, for Bernoulli rewards. Line 5 is as in `algorithm_1`."""
    prior, visits = problem.model.prior, problem.basis.visits(problem.counts)
    assert isinstance(prior, Beta)
    paid_by = np.repeat(np.arange(len(visits)), visits.astype(int))  # (T,) each decision's weight
    state, log_p, rewards = problem.parameters.values(), -np.inf, rng.random(len(paid_by)) < 0.5
    for _ in range(steps):  # 1
        successes = np.bincount(paid_by, rewards, len(visits))
        weights = rng.beta(prior.a + successes, prior.b + visits - successes)  # 2
        behaviour = {block.name: block.prior.sample(rng, ()) for block in problem.model.behaviour}  # 3: eta
        log_policy = problem.log_policy(weights, **behaviour)  # 4
        proposed = float(problem.counts @ log_policy)  # 5
        if np.log(rng.random()) < proposed - log_p:  # 6
            state, log_p = {"weights": weights, **behaviour}, proposed  # 7
        rewards = rng.random(len(paid_by)) < state["weights"][paid_by]  # 11
        yield state  # 9, if line 7 was passed over
