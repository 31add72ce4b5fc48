"""Algorithm 1 with nothing for speed. Comments give the slides' line numbers; `mh` is tested against it."""

from collections.abc import Iterator

import numpy as np

from irlx.mcmc.posterior import Values
from irlx.model.problem import Problem


def algorithm_1(problem: Problem, steps: int, rng: np.random.Generator) -> Iterator[Values]:
    """The state after each step. Line 5 leaves out the printed division by the prior (see `metropolis`)."""
    state, log_p = problem.parameters.values(), -np.inf
    for _ in range(steps):  # 1
        weights = problem.model.prior.sample(rng, (problem.basis.n_weights,))  # 2
        behaviour = {block.name: block.prior.sample(rng, ()) for block in problem.model.behaviour}  # 3: eta
        log_policy = problem.log_policy(weights, **behaviour)  # 4
        proposed = float(problem.counts @ log_policy)  # 5
        if np.log(rng.random()) < proposed - log_p:  # 6
            state, log_p = {"weights": weights, **behaviour}, proposed  # 7
        yield state  # 9, if line 7 was passed over
