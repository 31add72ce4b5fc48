"""Steps a second, as a multiple of QuantEcon's policy-iteration solves a second."""

import numpy as np
from quantecon.markov import DiscreteDP

from irlx.model.problem import Problem
from scripts.bench.measure import by_case, problem_of, run_warm, timed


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
    solves = _solves_a_second(problem)
    rates = {f"`{name}` steps": 10_000 / run_warm(name, problem).seconds for name in ("mh", "gmh", "birl")}
    rates["`mwal` rounds"] = 500 / run_warm("mwal", problem).seconds
    return {"QuantEcon solves a second": solves} | {
        f"{name} over that": rate / solves for name, rate in rates.items()
    }


def report() -> str:
    _measure(problem_of("random_mdp", 4))  # first imports are not steps
    return by_case(_measure, seeds=9)
