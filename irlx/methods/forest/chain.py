"""Chains in value space, which never plan after their start.

Write Q = V + gap, with each state's largest gap 0. Then r = V + gap - gamma P V, and the likelihood depends on
eta * gap alone. The Jacobian of r is det(I - gamma P_best). By the matrix-tree theorem that is the chance of no
cycle, when each state points at a successor under its best action with probability gamma, and else at a root.
So the chain carries such pointers, and samples

    prior(r) * prior(eta) * likelihood(eta * gap) * chance(pointers) * [the pointers form a forest].
"""

import math

import numpy as np

from irlx.arrays import Bools, Floats
from irlx.mcmc.driver import Chain, Driver
from irlx.mdp.dynamics import EXIT
from irlx.methods.forest.crossing import CROSS_ABOVE, Crossing, can_loop
from irlx.methods.forest.layout import (
    ACCEPTED,
    ETA,
    LOG_ETA,
    PROPOSED,
    ROOT,
    Forest,
    Point,
    Solver,
    Target,
    Walker,
)
from irlx.methods.forest.pointers import regrow
from irlx.methods.forest.sweep import take_steps
from irlx.model.problem import Problem

WORK_A_CALL = 3_000_000  # transitions and pairs, times sweeps
TRAPS_ABOVE = 0.96  # gamma


def _solver(problem: Problem) -> Solver:
    """Solves are spaced out so that they cost no more than the sweeps between them."""
    planner, dynamics = problem.planner.fresh(), problem.dynamics
    work = planner.work
    period = 2 + work.factor.cost // 10 if planner.gamma > TRAPS_ABOVE and work.factor.order.size else 0
    states, pairs = np.flatnonzero(~dynamics.terminal), np.flatnonzero(dynamics.action != EXIT)
    return Solver(period, planner.process, work.factor, states, pairs, work.policy, work.v, work.scratch)


def _settle(problem: Problem, target: Target, walker: Walker, reward: Floats) -> None:
    """Put the walker at these rewards (n,). Its pointers must then be drawn afresh."""
    priors = target.priors
    if priors.bounded:
        reward = np.clip(reward, 1e-99, 1 - 2e-16)
    q = problem.planner.fresh().optimal_q(problem.basis.reward(reward))[problem.dynamics.action != EXIT]
    best = np.lexsort((q, target.state))[target.first_pair[1:] - 1]
    gap = np.minimum(q - q[best][target.state], -1e-12 * math.sqrt(priors.variance))
    gap[best] = 0
    walker.now.reward[:], walker.now.gap[:], walker.v[:], walker.best[:] = reward, gap, q[best], best


def _start(problem: Problem, target: Target, shunned: Bools, rng: np.random.Generator) -> Walker:
    """Rewards from the prior, and eta anywhere within a factor of 4 of their scale's reciprocal.

    The rewards of the `shunned` pairs start below the prior's mean.
    """
    priors, n_pairs, n_states = target.priors, len(target.state), len(target.visits)
    sd = math.sqrt(priors.variance)
    reward = problem.model.prior.sample(rng, (n_pairs,))
    reward = np.where(shunned, priors.mean - np.abs(reward - priors.mean), reward)
    if priors.bounded:
        reward = np.clip(reward, 1e-6 * priors.mean, 1 - 1e-6 * (1 - priors.mean))
    eta = 4 ** rng.uniform(-1, 1) / sd if priors.eta_shape else problem.model.eta_prior.moments()[0]
    walker = Walker(
        now=Point(*np.empty((3, n_pairs))),
        trial=Point(*np.empty((3, n_pairs))),
        v=np.empty(n_states),
        best=np.empty(n_states, np.uint32),
        forest=Forest(
            lot=rng.uniform(target.gamma, 1, n_states),
            parent=np.full(n_states, ROOT, np.int32),
            roots=np.empty(n_states, np.int32),
            links=np.empty((3, n_states), np.int32),
            credit=np.zeros(1, np.int64),
        ),
        solver=_solver(problem),
        scalars=np.array([eta, math.log(eta), 0, 0, 0]),
        heading=rng.choice([-1.0, 1.0], n_pairs),
        strides=np.full(2, n_pairs**-0.5),
        stream=rng.integers(2**64, size=1, dtype=np.uint64),
        by_pair=np.empty((2, n_pairs)),
        by_state=np.empty(n_states),
    )
    _settle(problem, target, walker, reward)
    return walker


class ForestChain(Chain):
    """One step is `sweeps` sweeps."""

    def __init__(
        self, problem: Problem, target: Target, sweeps: int, index: int, rng: np.random.Generator
    ) -> None:
        """Near gamma = 1, every second chain starts out shunning loops, and the others mostly take one."""
        dynamics, near_one = problem.dynamics, problem.planner.gamma > CROSS_ABOVE
        loops = can_loop(dynamics) if near_one else np.zeros(dynamics.n_pairs)
        shunned = (loops > 0.1)[dynamics.action != EXIT] & bool(index % 2 and dynamics.can_end)
        self.problem, self.target, self.walker = problem, target, _start(problem, target, shunned, rng)
        self.crossing = Crossing(problem, loops, rng) if (loops > 0.1).any() else None
        # Crossings cost about as much as the sweeps between them.
        self.crossings_a_step, self.crossings_due = (
            min(2, sweeps / (4 * self.walker.solver.period or 200)),
            0.0,
        )
        self.wins = np.zeros(len(target.state))  # in proportion to how often each pair was best
        self.tuning, self.move_eta = 0.0, False
        self.first_eta = self.walker.scalars[ETA]
        affordable = WORK_A_CALL // (len(target.tail) + 4 * len(target.state) + 100)
        self.calls, self.sweeps = (1, sweeps) if sweeps <= affordable else (sweeps, 1)
        self.chunk = max(1, affordable // sweeps)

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
        return self.problem.parameters.records(draws[:, 1], draws[:, 2:], draws[:, 0])

    def _cross(self, crossing: Crossing) -> None:
        walker = self.walker
        tries, self.crossings_due = divmod(self.crossings_due + self.crossings_a_step, 1)
        if (
            tries
            and (reward := crossing.move(walker.now.reward, walker.scalars[ETA], int(tries))) is not None
        ):
            _settle(self.problem, self.target, walker, reward)
            regrow(self.target, walker)


def warm_up(chains: list[ForestChain], driver: Driver, steps: int) -> None:
    """Tune ever more gently. Eta is held at first: rewards that ignore the data would drive it to 0."""
    for chain in chains:  # and it may have, if this warm-up is a second try
        eta = max(chain.walker.scalars[ETA], chain.first_eta)
        chain.walker.scalars[[ETA, LOG_ETA]] = eta, math.log(eta)
    stages = np.diff(np.round(steps * np.array([0, 0.2, 0.6, 1]))).astype(int)
    for stage, (length, tuning) in enumerate(zip([*stages, 0], [0.3, 0.3, 0.05, 0.0], strict=True)):
        for chain in chains:
            chain.tuning, chain.move_eta = tuning, stage > 0 and chain.target.priors.eta_shape > 0
            chain.wins[:] = chain.walker.scalars[[PROPOSED, ACCEPTED]] = 0
        driver.run(int(length))
