"""Steps a second, as a multiple of QuantEcon's policy-iteration solves a second."""

import numpy as np
from quantecon.markov import DiscreteDP

from irlx.model.problem import Problem
from scripts.bench.measure import by_case, run_warm, timed


def _solves_a_second(problem: Problem) -> float:
    n = problem.dynamics.n_states
    rewards = np.random.default_rng(0).random((1000, n, 4))
    peer = DiscreteDP(rewards[0].copy(), problem.dynamics.continuing.toarray().reshape(n, 4, n), 0.95)
    ours = problem.dynamics.max_by_state(problem.planner.optimal_q(rewards[0].ravel()))
    np.testing.assert_allclose(ours, peer.solve("policy_iteration").v, rtol=1e-9)

    def solve_all() -> None:
        for reward in rewards:
            peer.R[:] = reward
            peer.solve("policy_iteration")

    return len(rewards) / timed(solve_all)[1]


def _measure(problem: Problem) -> dict[str, float]:
    """Whole runs at the default length. One takes milliseconds, so we take the median of five rounds."""
    work = {"mh": 10_000, "gmh": 10_000, "birl": 10_000, "mwal": 500}
    rounds = []
    for _ in range(5):
        solves = _solves_a_second(problem)
        rounds.append([solves, *(n / run_warm(name, problem).seconds / solves for name, n in work.items())])
    names = ["QuantEcon solves a second", *(f"`{name}` steps over that" for name in work)]
    return dict(zip(names, np.median(rounds, axis=0), strict=True))


def report() -> str:
    return by_case(_measure, seeds=9)
