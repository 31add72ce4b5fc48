"""How `hmc` samples an epsilon-greedy agent's rewards: with reflection and refraction (Afshar and Domke 2015).

A slice under each weight's prior turns it into a box. Inside, the density is flat but for a step at each wall where a
best action changes. Under one policy Q is linear in the weights, so a straight path's next wall is known exactly. There
the momentum along its normal pays for the step, or is reversed if it cannot. Energy is kept, so nothing is rejected.
"""

import math
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import Rows, add_row, add_scaled, dot, fill, largest_magnitude, row_dot
from irlx.mcmc.driver import Chain, Driver
from irlx.mdp.kernels.layout import Process, Workspace
from irlx.mdp.kernels.linear import add_inflow
from irlx.mdp.kernels.planning import back_up, plan, solve_greedy
from irlx.mdp.kernels.sketch import without_sketch
from irlx.model.agents.epsilon_greedy import EpsilonGreedy
from irlx.model.greedy_choices import share_best
from irlx.model.priors import Beta, Distribution, Normal, StudentT
from irlx.model.problem import Problem

TIME = 0.8  # of a trajectory, on average. Each weight moves at about half of its box in 1
MOST_WALLS = 2000  # for each weight; a trajectory that meets more is dropped
BESIDE = 1e-7  # how far from a wall, in Q over its largest, ties no longer blur which side a point is on
HEATS = np.geomspace(0.02, 1, 10)  # of the first half of the warm-up


class Flight(NamedTuple):
    process: Process
    work: Workspace
    basis: Rows
    state: Floats  # (n,) of each pair
    counts: Floats  # (n,)
    weights: Floats  # (k,)
    box: Floats  # (2, k)
    velocity: Floats  # (k,)
    normal: Floats  # the rest are scratch: (k,),
    reward: Floats  # (n,),
    rate: Floats  # (n,) of Q,
    greedy: Floats  # (n,) the policy,
    solved: Floats  # and (S,)


@inline
def _pay(flight: Flight, weights: Floats) -> None:
    for pair in range(flight.reward.size):
        flight.reward[pair] = row_dot(flight.basis, pair, weights)


@kernel
def settle(flight: Flight, epsilon: float) -> float:
    """Plan for the weights, and give their log-likelihood."""
    first, total = flight.process.first_pair, 0.0
    _pay(flight, flight.weights)
    plan(flight.process, flight.work, flight.reward)
    share_best(first, flight.work.q, flight.reward, flight.greedy)
    for s in range(first.size - 1):
        for pair in range(first[s], first[s + 1]):
            if flight.counts[pair]:
                chance = (1.0 - epsilon) * flight.greedy[pair] + epsilon / (first[s + 1] - first[s])
                total += flight.counts[pair] * math.log(chance)
    return total


@kernel
def _next_wall(flight: Flight) -> tuple[float, int, int]:
    """The time to it, the pair that it makes best, and how many it does. It leaves the rates of Q."""
    process, work, rate, soonest, found, ties = flight.process, flight.work, flight.rate, math.inf, -1, 0
    _pay(flight, flight.velocity)
    for s in range(work.greedy.size):
        work.rhs[s] = flight.reward[work.greedy[s]]
    solve_greedy(process, work, work.rhs, flight.solved, False)
    back_up(process, flight.reward, flight.solved, rate)
    least = 1e-9 * largest_magnitude(rate)
    for s in range(work.greedy.size):
        for pair in range(process.first_pair[s], process.first_pair[s + 1]):
            gap, closing = max(work.q[work.greedy[s]] - work.q[pair], 0.0), rate[pair] - rate[work.greedy[s]]
            if closing > least and gap < closing * soonest * (1.0 + 1e-6):
                ties = ties + 1 if gap > closing * soonest * (1.0 - 1e-6) else 1
                soonest, found = gap / closing, np.int64(pair)  # type: ignore[assignment]
    return soonest, found, ties


@kernel
def _set_normal(flight: Flight, pair: int, best: int) -> float:
    """To the gradient of Q[pair] - Q[best]. It gives its squared length, in units of the box."""
    work, normal, length = flight.work, flight.normal, 0.0
    fill(work.rhs, 0.0)
    fill(normal, 0.0)
    for which, sign in ((pair, 1.0), (best, -1.0)):
        add_inflow(flight.process, which, sign, work.rhs)
        add_row(normal, sign, flight.basis, which)
    solve_greedy(flight.process, work, work.rhs, flight.solved, True)
    for s in range(work.greedy.size):
        add_row(normal, flight.solved[s], flight.basis, work.greedy[s])
    for j in range(normal.size):
        length += (normal[j] * (flight.box[1, j] - flight.box[0, j]) / 2) ** 2
    return length


@kernel
def _meet_wall(
    flight: Flight, pair: int, ties: int, epsilon: float, heat: float, log_likelihood: float
) -> float:
    """From just before it. It gives the log-likelihood where the path goes on."""
    first, s, velocity = flight.process.first_pair, int(flight.state[pair]), flight.velocity
    best, size = np.int64(flight.work.greedy[s]), largest_magnitude(flight.work.q)
    length = _set_normal(flight, pair, best)
    speed = dot(flight.normal, velocity)
    odds = 1.0 + (1.0 - epsilon) / epsilon * (first[s + 1] - first[s])
    change, after = (flight.counts[pair] - flight.counts[best]) * math.log(odds), -speed
    if ties > 1 or flight.greedy[best] < 1.0 or speed * speed + 2.0 * heat * change * length > 0.0:
        across = min(2.0 * BESIDE * size / speed, 1e-4)
        add_scaled(flight.weights, across, velocity)
        change = settle(flight, epsilon) - log_likelihood
        if speed * speed + 2.0 * heat * change * length > 0.0:
            after = math.sqrt(speed * speed + 2.0 * heat * change * length)
            log_likelihood += change
        else:
            add_scaled(flight.weights, -across, velocity)
            settle(flight, epsilon)
    for j in range(velocity.size):
        velocity[j] += (
            (after - speed) / length * flight.normal[j] * ((flight.box[1, j] - flight.box[0, j]) / 2) ** 2
        )
    return log_likelihood


@kernel
def fly(flight: Flight, time: float, epsilon: float, heat: float) -> bool:
    """Under the likelihood to the power `heat`. False if it met too many walls."""
    weights, velocity, q, log_likelihood = (
        flight.weights,
        flight.velocity,
        flight.work.q,
        settle(flight, epsilon),
    )
    for _ in range(MOST_WALLS * weights.size):
        wall, pair, ties = _next_wall(flight)
        if pair >= 0:
            closing = flight.rate[pair] - flight.rate[flight.work.greedy[int(flight.state[pair])]]
            wall = max(wall - min(BESIDE * largest_magnitude(q) / closing, 5e-5), 0.0)
        step, side = min(time, wall), -1
        for j in range(weights.size):
            room = flight.box[int(velocity[j] > 0.0), j] - weights[j]
            if room / velocity[j] < step:
                step, side = room / velocity[j], j
        add_scaled(weights, step, velocity)
        add_scaled(q, step, flight.rate)
        if side >= 0:
            velocity[side] = -velocity[side]
        elif step < time:
            log_likelihood = _meet_wall(flight, pair, ties, epsilon, heat, log_likelihood)
        else:
            return True
        time -= step
    return False


def _slices(prior: Distribution, weights: Floats, rng: np.random.Generator) -> Floats:
    """(2, k) where each weight's prior lies above a height that is drawn beneath it."""
    if isinstance(prior, Beta):  # each of its two factors bounds one side
        low, high = 0 * weights, 1 + 0 * weights
        for x, shape, flip in (weights, prior.a, 0), (1 - weights, prior.b, 1):
            if shape != 1:
                with np.errstate(over="ignore"):
                    edge = np.abs(
                        flip - np.minimum(x * np.exp(-rng.exponential(size=len(x)) / (shape - 1)), 1)
                    )
                low, high = (
                    (np.maximum(low, edge), high) if (shape > 1) != flip else (low, np.minimum(high, edge))
                )
        return np.array([low, high])
    assert isinstance(prior, Normal | StudentT)
    squares, drop = ((weights - prior.loc) / prior.scale) ** 2, 2 * rng.exponential(size=len(weights))
    if isinstance(prior, StudentT):
        drop = (prior.df + squares) * np.expm1(drop / (prior.df + 1))
    return prior.loc + prior.scale * np.sqrt(squares + drop) * [[-1], [1]]


def serves(problem: Problem) -> bool:
    model = problem.model
    plain = not (
        model.written or model.gamma or model.discounting or model.responses or problem.other_evidence
    )
    tabular = problem.basis.family != "features" and not problem.planner.loops.any()
    return type(model.agent) is EpsilonGreedy and model.present_bias == 1 and plain and tabular


class RefractionChain(Chain):
    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng, self.heat, k = problem.fresh(), rng, 1.0, problem.basis.n_weights
        planner, (n_states, n, transitions) = self.problem.planner, problem.dynamics.size
        task = without_sketch(planner.process), planner.work, problem.basis.rows, 1.0 * problem.dynamics.state
        scratch = np.zeros((2, k)), *np.zeros((2, k)), *np.zeros((3, n)), np.zeros(n_states)
        self.flight = Flight(*task, 1.0 * problem.counts, problem.model.prior.sample(rng, (k,)), *scratch)
        self.epsilon, self.chunk = 0.5, max(1, 200_000 // (k * transitions))

    def _step(self) -> float:
        flight, rng, problem, prior = self.flight, self.rng, self.problem, self.problem.model.noise.prior
        assert isinstance(prior, Beta)
        flight.box[:] = _slices(problem.model.prior, before := flight.weights.copy(), rng)
        flight.velocity[:] = rng.normal(size=len(before)) * (flight.box[1] - flight.box[0]) / 2
        ended = fly(flight, TIME * rng.uniform(0.5, 1.5), self.epsilon, self.heat)
        flight.weights[:] = flight.weights.clip(*flight.box) if ended else before
        self.tried, self.accepted = self.tried + 1, self.accepted + ended
        settle(flight, self.epsilon)
        slips = self.epsilon * problem.uniform
        random = rng.binomial(
            flight.counts.astype(np.int64), slips / (slips + (1 - self.epsilon) * flight.greedy)
        ).sum()
        self.epsilon = float(
            np.clip(rng.beta(prior.a + random, prior.b + flight.counts.sum() - random), 1e-12, 1 - 1e-12)
        )
        return settle(flight, self.epsilon)

    def advance(self, steps: int) -> Floats:
        taken = [(self._step(), self.flight.weights.copy(), self.epsilon) for _ in range(steps)]
        log_likelihood, weights, epsilon = map(np.array, zip(*taken, strict=True))
        return self.problem.parameters.records(log_likelihood, weights=weights, epsilon=epsilon)


def anneal(driver: Driver, steps: int) -> None:
    """A warm-up that lets the chains cross high walls at first."""
    for heat, part in zip(HEATS, np.array_split(np.arange(steps // 2), len(HEATS)), strict=True):
        for chain in driver.chains:
            assert isinstance(chain, RefractionChain)
            chain.heat = heat
        driver.run(len(part))
    driver.run(steps - steps // 2)
