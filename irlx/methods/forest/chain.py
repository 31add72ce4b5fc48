"""Chains in value space, which never plan after their start.

Write Q = V + gap, with each state's largest gap 0. Then r = V + gap - gamma P V, and the likelihood depends on
eta * gap alone. The Jacobian of r is det(I - gamma P_best). By the matrix-tree theorem that is the chance of no
cycle, when each state points at a successor under its best action with probability gamma, and else at a root.
So the chain carries such pointers, and samples

    prior(r) * prior(eta) * likelihood(eta * gap) * chance(pointers) * [the pointers form a forest].
"""

import math

import numpy as np

from irlx.arrays import Floats
from irlx.mcmc.driver import Chain, Driver, windows
from irlx.methods.forest.crossing import CROSS_ABOVE, Crossing, can_loop
from irlx.methods.forest.layout import ACCEPTED, ETA, LOG_ETA, PROPOSED, Target
from irlx.methods.forest.pointers import regrow
from irlx.methods.forest.setup import new_walker, settle
from irlx.methods.forest.sweep import take_steps
from irlx.model.problem import Problem

WORK_A_CALL = 3_000_000  # transitions and pairs, times sweeps
LONGEST_CALL = 10  # times that, to keep a step whole: each call has a fixed cost of a fifth of a sweep


class ForestChain(Chain):
    """One step is `sweeps` sweeps."""

    def __init__(
        self, problem: Problem, target: Target, sweeps: int, index: int, rng: np.random.Generator
    ) -> None:
        """Near gamma = 1, every second chain starts out shunning loops, and the others mostly take one."""
        dynamics, near_one = problem.dynamics, problem.planner.gamma > CROSS_ABOVE
        loops = can_loop(dynamics) if near_one else np.zeros(dynamics.n_pairs)
        looping = loops[dynamics.real] > 0.1
        shunned = looping & bool(index % 2 and dynamics.can_end)
        self.problem, self.target, self.walker = problem, target, new_walker(problem, target, shunned, rng)
        self.crossing = Crossing(problem, loops, rng) if looping.any() else None
        # Crossings cost about as much as the sweeps between them.
        self.crossings_a_step = min(2, sweeps / (4 * self.walker.solver.period or 200))
        self.crossings_due = 0.0
        self.wins = np.zeros(len(target.state))  # in proportion to how often each pair was best
        self.tuning, self.move_eta = 0.0, False
        self.first_eta = self.walker.scalars[ETA]
        work = sweeps * (len(target.tail) + 4 * len(target.state) + 100)  # of a step
        self.calls, self.sweeps = (1, sweeps) if work <= LONGEST_CALL * WORK_A_CALL else (sweeps, 1)
        self.chunk = max(1, WORK_A_CALL // work)

    @property
    def accept_rate(self) -> float:
        """Of the moves of single gaps."""
        return self.walker.scalars[ACCEPTED] / max(self.walker.scalars[PROPOSED], 1)

    def advance(self, steps: int) -> Floats:
        draws = np.empty((steps, 2 + len(self.wins)))
        for rows in np.split(draws, steps if self.crossing else 1):
            if self.crossing:
                self._cross(self.crossing)
            for _ in range(self.calls):
                take_steps(self.target, self.walker, self.sweeps, self.tuning, self.move_eta, rows, self.wins)
        return self.problem.parameters.records(draws[:, 1], weights=draws[:, 2:], eta=draws[:, 0])

    def _cross(self, crossing: Crossing) -> None:
        walker = self.walker
        tries, self.crossings_due = divmod(self.crossings_due + self.crossings_a_step, 1)
        reward = crossing.move(walker.now.reward, walker.scalars[ETA], int(tries)) if tries else None
        if reward is not None:
            self.put(reward)

    def put(self, reward: Floats) -> None:
        settle(self.problem, self.target, self.walker, reward)
        regrow(self.target, self.walker)


def warm_up(chains: list[ForestChain], driver: Driver, steps: int) -> None:
    """Tune ever more gently. Eta is held at first: rewards that ignore the data would drive it to 0."""
    for chain in chains:  # and it may have, if this warm-up is a second try
        eta = max(chain.walker.scalars[ETA], chain.first_eta)
        chain.walker.scalars[[ETA, LOG_ETA]] = eta, math.log(eta)
    stages = windows(steps, (0.2, 0.4, 0.4))
    for stage, (length, tuning) in enumerate(zip([*stages, 0], [0.3, 0.3, 0.05, 0.0], strict=True)):
        for chain in chains:
            chain.tuning, chain.move_eta = tuning, stage > 0 and chain.target.priors.eta_shape > 0
            chain.wins[:] = chain.walker.scalars[[PROPOSED, ACCEPTED]] = 0
        driver.run(length)
