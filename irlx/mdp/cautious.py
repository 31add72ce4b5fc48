"""The policy with the least conditional value at risk of its regret (Brown, Niekum and Petrik 2020).

Under draw d a policy with the occupancy x has the regret gaps[d] . x. The mean of the worst regrets is the largest
q . regrets over distributions q that give no draw more than 1 / ((1 - level) D). So the best occupancy solves a linear
program. Its matrix is dense and as wide as the MDP, so it is solved by column generation: mix the policies found so
far against the worst q, and then plan for that q to find the next.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from irlx.arrays import Floats
from irlx.mdp.planner import Planner

MOST_ROUNDS, EXACT_ROUNDS = 400, 40
EXACT, CLOSE = 1e-7, 1e-3  # relative gaps at which to stop: within EXACT_ROUNDS, and after them
SMOOTHING = 0.8  # Wentges's: the share of the best q so far in the one that is planned for
IDLE_ROUNDS = 20  # after which an unused policy is dropped


class Cautious(NamedTuple):
    policy: Floats  # (n,)
    gap: float  # the share of its tail that another policy might still save


def tail_mean(regrets: Floats, level: float) -> Floats:
    """(...) the mean of the worst 1 - `level` of `regrets` (draw, ...)."""
    size = (1 - level) * len(regrets)
    return np.clip(size - np.arange(len(regrets)), 0, 1) @ -np.sort(-regrets, axis=0) / size


def _best_mixture(regrets: Floats, level: float) -> tuple[Floats, Floats]:
    """Of policies with `regrets` (m, draw): their shares (m,), and the worst q (draw,) for that mixture."""
    m, size = regrets.shape
    found = scipy.optimize.linprog(
        np.r_[np.zeros(size), -1],
        A_ub=np.c_[-regrets, np.ones(m)],
        b_ub=np.zeros(m),
        A_eq=np.r_[np.ones(size), 0][None],
        b_eq=[1],
        bounds=np.r_[np.tile([0, 1 / ((1 - level) * size)], (size, 1)), [[0, np.inf]]],
        options={"presolve": False},
    )
    if not found.success:
        raise RuntimeError(f"The linear program for the cautious policy failed: {found.message}")
    shares = np.maximum(-found.ineqlin.marginals, 0)
    return shares / shares.sum() if shares.any() else np.eye(m)[-1], found.x[:size]


def cautious_policy(
    planner: Planner,
    gaps: Floats,
    start: Floats,
    level: float,
    greedy: Floats,
    progress: Callable[[int, int, str], None],
) -> Cautious:
    """For `gaps` (draw, n), each V* - Q*, from `start` (S,). It is `greedy` (n,) in the states that it never enters."""

    def occupancy(policy: Floats) -> Floats:
        return np.maximum(planner.occupancy(planner.plan_like(policy), start), 0)

    columns = occupancy(greedy)[None]
    if not (unit := tail_mean(gaps @ columns[0], level)):
        return Cautious(greedy, 0.0)
    regrets, idle = columns @ gaps.T / unit, np.zeros(1)
    lower, centre = 0.0, np.full(len(gaps), 1 / len(gaps))
    for done in range(MOST_ROUNDS):
        progress(done, MOST_ROUNDS, "guarding")
        shares, worst = _best_mixture(regrets, level)
        mixed, upper = shares @ columns, float(tail_mean(shares @ regrets, level))
        if upper - lower <= (EXACT if done < EXACT_ROUNDS else CLOSE) * upper:
            break
        for smoothing in (SMOOTHING, 0):
            q = smoothing * centre + (1 - smoothing) * worst
            column = occupancy(planner.greedy_policy(-(q @ gaps)))
            if q @ (own := gaps @ column / unit) > lower:
                lower, centre = float(q @ own), q
            if worst @ own < upper - EXACT:
                break
        kept = (idle := np.where(shares > 0, 0, idle + 1)) < IDLE_ROUNDS
        columns, regrets = np.vstack([columns[kept], column]), np.vstack([regrets[kept], own])
        idle = np.r_[idle[kept], 0]
    dynamics = planner.dynamics
    entered = dynamics.sum_by_state(mixed)[dynamics.state] > 1e-14 * mixed.max()
    policy = dynamics.normalise(np.where(entered, mixed, greedy))
    return Cautious(dynamics.normalise(policy * (policy > 1e-9)), max(0, 1 - lower / upper) if upper else 0.0)
