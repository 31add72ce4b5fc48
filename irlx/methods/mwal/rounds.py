"""MWAL's rounds."""

import math

from irlx.arrays import Floats
from irlx.compiled.jit import kernel
from irlx.compiled.vector import Rows, add_row, add_scaled, exp, row_dot
from irlx.mdp.kernels.layout import Process, Workspace
from irlx.mdp.kernels.planning import plan, solve_greedy


@kernel
def play_rounds(
    process: Process,
    work: Workspace,
    features: Rows,
    expert: Floats,
    rate: float,
    rounds: int,
    log_weights: Floats,
    occupancy: Floats,
    scratch: tuple[Floats, Floats, Floats, Floats],
) -> None:
    """Add each round's occupancy (n,) to `occupancy`, and rate * (mu - expert) to `log_weights` (k,).

    `scratch` is the weights (k,), the reward (n,), the start distribution (S,) and the state visits (S,).
    """
    weights, reward, start, visits = scratch
    for _ in range(rounds):
        top = -math.inf
        for j in range(weights.size):
            top = max(top, log_weights[j])
        for j in range(weights.size):
            weights[j] = exp(log_weights[j] - top)  # their sum does not change the plan
        for pair in range(reward.size):
            reward[pair] = row_dot(features, pair, weights)
        plan(process, work, reward)
        solve_greedy(process, work, start, visits, True)
        for s in range(visits.size):
            occupancy[work.greedy[s]] += visits[s]
            add_row(log_weights, rate * visits[s], features, work.greedy[s])
        add_scaled(log_weights, -rate, expert)
