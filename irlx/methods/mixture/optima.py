"""Find the optima of a model with types, from many starts.

Each start climbs by L-BFGS, with eta held and a normal penalty that has the prior's moments. It then merges two types
and splits a third, and climbs again, for as long as that helps. Rewards by pair can give any policy, so for them the
climbs are over log-odds, which needs no planning and is far better conditioned.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np
import scipy

from irlx.arrays import Floats, Ints
from irlx.mcmc.context import Context
from irlx.mcmc.objective import Objective
from irlx.mcmc.posterior import LOG_LIKELIHOOD, Values
from irlx.model.agents import SoftBellman
from irlx.model.geometry.compared import as_choices
from irlx.model.geometry.pooled import pooled_peak
from irlx.model.priors import Beta, Fixed, Normal
from irlx.model.problem import Problem
from irlx.model.types.density import TypesDensity
from irlx.model.types.hidden import Tally, hidden_of
from irlx.model.types.labels import relabelled
from irlx.model.variation import Variation

CLOSE = 10.0  # nats, within which another optimum is a rival
ALIKE = 0.1  # the share of decisions that two climbs may label otherwise, and be at one optimum
FEWEST_STARTS, MOST_STARTS, ENOUGH = 8, 32, 3  # it stops once ENOUGH have reached the best
LEAST_WORK, WORK = 2e8, 1.5e11  # of all the climbs, in the units of `Landscape.cost`
PATIENCE, MOST_HOPS, MOST_STEPS = 2, 12, 400
SETTLED, ROUGH_EACH, STILL_TO_GAIN = 0.02, 1e-5, 60  # nats a step; those for each decision; such steps
TYPICAL = 2.0  # eta times the prior's sd, if eta is unknown


class Optimum(NamedTuple):
    log_density: float
    values: Values
    tally: Tally  # expected, with the chances

    @property
    def chances(self) -> Floats:
        assert self.tally.chances is not None
        return self.tally.chances

    def relabelled(self, variation: Variation, order: Ints) -> "Optimum":
        total, counts, seen, _ = self.tally
        seen = seen[np.r_[0, 1 + order][: len(seen)]][:, order]
        tally = Tally(total, counts[order], seen, self.chances[:, order])
        return Optimum(self.log_density, relabelled(variation, self.values, order), tally)


class Optima(NamedTuple):
    """The optima have their types in the order of the best."""

    rivals: list[Optimum]  # the best, and then those within CLOSE that label otherwise
    near: list[Optimum]  # the ends of all climbs within CLOSE. They may label alike, with other weights
    starts: int
    reached: int  # the best
    next_behind: float | None  # nats
    confirmed: bool  # whether another start came to the best, or close


class Landscape:
    """For one thread. A point x holds each type's standardised weights, and then the other free parameters."""

    def __init__(self, problem: Problem) -> None:
        assert problem.types and problem.decisions
        self.problem, self.types, model = problem, problem.types, problem.model
        self.hidden = hidden_of(problem.types, problem.observations(apart=True))
        self.mean, self.sd = model.prior.moments()
        self.eta = model.eta_prior.value if isinstance(model.eta_prior, Fixed) else TYPICAL / self.sd
        plain = not (problem.other_evidence or model.gamma or problem.planner.loops.any())
        self.by_odds = plain and problem.basis.is_tabular_by_pair and not isinstance(model.prior, Beta)
        prior = model.prior if model.written else Normal.model_construct(loc=self.mean, scale=self.sd)
        self.flat = replace(
            problem,
            planner=problem.planner.varied(0.0) if self.by_odds else problem.planner.fresh(),
            model=replace(model, prior=prior, eta_prior=Fixed.model_construct(value=self.eta)),
        )
        self.density = density = TypesDensity(self.flat)
        self.objective = Objective(density, cliff=10)  # a high one would end the line search
        self.shape, k = (self.types.count, density.width), self.types.count
        self.prior = self.types.chances_prior
        # Each coordinate's unit is roughly its posterior sd, or else L-BFGS would crawl.
        both = as_choices(*self.flat.tangent(problem.parameters.values()))
        self.size = both.counts.sum()
        visits = both.dynamics.sum_by_state(both.counts)[both.dynamics.state] / k
        spread = (self.eta * self.sd) ** 2 * (visits @ both.paid_basis.matrix.power(2))[: density.width] / 8
        self.unit = np.full(density.dimension, (1 + visits.sum() / 200) ** -0.5)
        self.unit[: k * density.width] = np.tile((1 + spread) ** -0.5, k)
        self.cost = 100_000 + 100 * density.dimension + density.cost  # of a step, about in ns

    @property
    def spent(self) -> float:
        return self.cost * self.objective.steps

    def _tally(self, x: Floats) -> tuple[Values, Tally]:
        values = self.objective.values(x)
        del values[LOG_LIKELIHOOD]
        policies = np.exp(self.flat.log_chances(self.flat.variation.each_type(values)))
        return values, self.hidden.expect(policies, values)

    def climb(self, x: Floats, empty: int | None = None, settled: float = SETTLED) -> tuple[float, Floats]:
        """The type `empty` is given next to no chance."""
        low, high = np.full((2, len(x)), [[-40.0], [40.0]])
        size, (least, most) = np.prod(self.shape), self.problem.model.prior.support
        low[:size], high[:size] = (least + 0.001 - self.mean) / self.sd, (most - 0.001 - self.mean) / self.sd
        if empty is not None:
            at = self.density.first_chance + np.arange(empty, self.prior.size, self.types.count)
            low[at] = high[at] = -30.0
        bounded = np.isfinite(least) or empty is not None
        bounds = scipy.optimize.Bounds((low - x) / self.unit, (high - x) / self.unit) if bounded else None
        keys = {"bounds": bounds, "options": {"maxiter": MOST_STEPS, "maxfun": 2 * MOST_STEPS}}
        return self.objective.climb(x, self.unit, lambda gains: gains[-5:].max() < settled, **keys)

    def _noise(self, rng: np.random.Generator) -> Floats:
        """(K, k) of a size that changes a policy somewhat."""
        size: Floats | float = 0.3 / (self.eta * self.sd)
        if self.problem.basis.family == "features":
            size = np.minimum(self.unit[: self.shape[1]] * self.size**0.5 / 6, 0.5)
        return rng.normal(size=self.shape) * size * 3 ** rng.uniform(-1, 1)

    def _start(self, weights: Floats, inside: Floats, rng: np.random.Generator) -> Floats:
        """With those `weights`, or as near them from the point `inside` as has finite values, and fresh chances."""
        k, x = self.types.count, inside.copy()
        logits = np.vstack([np.zeros(k), np.log((k - 1) * 10 ** rng.uniform(0.7, 1.7)) * (np.eye(k) - 1 / k)])
        effects = np.zeros(k * len(self.types.steps))
        x[self.density.first_chance :] = np.r_[logits[: len(self.prior)].ravel(), effects]
        for share in 0.5 ** np.arange(30):
            x[: weights.size] = share * weights.ravel() + (1 - share) * inside[: weights.size]
            if np.isfinite(self.objective(x)):
                break
        return x

    def explore(self, rng: np.random.Generator, allowed: float, known: float = -np.inf) -> list[Optimum]:
        """One start's best, and its other ends within CLOSE. It makes no new hop once it has spent so much.

        With many decisions the climbs are rough, and only those that might come near the best `known` are finished.
        """
        (k, width), failures, rough = self.shape, 0, max(SETTLED, ROUGH_EACH * self.size)
        x: Floats = np.zeros(self.density.dimension)
        if self.problem.planner.loops.any() or self.problem.model.written:
            peak = pooled_peak(self.density.one.problem, 1, rng)[0]
            x[: k * width] = np.tile(peak[:width], k)
            x[k * width : self.density.first_chance] = peak[width:] * bool(self.problem.model.written)
        ends = [self.climb(self._start(x[: k * width] + self._noise(rng).ravel(), x, rng), settled=rough)]
        hops = [(a, b, c) for a, b, c in permutations(range(k), 3) if a < b] or [(0, 1, 0)]
        for _ in range(MOST_HOPS):
            if failures == PATIENCE or self.spent > allowed:
                break
            log_density, x = ends[0]
            z, (a, b, c) = x[: np.prod(self.shape)].reshape(self.shape).copy(), hops[rng.integers(len(hops))]
            share = self._tally(x)[1].counts.sum(axis=1) + 1e-9
            z[a] = np.average(z[[a, b]], axis=0, weights=share[[a, b]])
            z[[b, c]] = z[c] + self._noise(rng)[:2]
            found = self.climb(self._start(z, x, rng), settled=rough)
            failures = 0 if found[0] > log_density + max(1, 5 * rough) else failures + 1
            ends = sorted([*ends, found], key=lambda end: -end[0])
        floor = max(known, ends[0][0]) - CLOSE - STILL_TO_GAIN * rough if rough > SETTLED else np.inf
        ends = sorted(
            (self.climb(end[1]) if end[0] > floor else end for end in ends), key=lambda end: -end[0]
        )
        return [self._optimum(*end) for end in ends if end[0] >= ends[0][0] - max(CLOSE, 0)]

    def emptied(self, best: Optimum) -> list[Tally]:
        """What the other types make of the decisions without each one that the posterior may do without.

        An empty type's weights range over all of their prior. That is no optimum, but its width can outweigh a peak.
        """
        x = self.density.locate(best.values)
        gain = CLOSE + np.maximum(2 - np.log(self.unit[: self.shape[1]]), 5).sum()
        least = self._tally(x)[1].log_likelihood - gain
        k = self.types.count
        tallies = (self._tally(self.climb(x, empty)[1])[1] for empty in range(k == 2, k))
        return [tally for tally in tallies if tally.log_likelihood > least]

    def _optimum(self, log_density: float, x: Floats) -> Optimum:
        values, tally = self._tally(x)
        tally = tally._replace(chances=np.asarray(tally.chances, np.float32))
        return Optimum(log_density, values | self._agents(values), tally)

    def _agents(self, values: Values) -> Values:
        """Log-odds become rewards under which every state is worth 0."""
        weights, eta, dynamics = values["weights"], np.full(self.types.count, self.eta), self.problem.dynamics
        if self.by_odds and self.problem.planner.gamma:
            odds = dynamics.log_softmax(self.eta * self.problem.basis.reward(weights))
            soft = isinstance(self.problem.model.agent, SoftBellman)
            odds -= 0 if soft else dynamics.max_by_state(odds)[:, dynamics.state]
            weights = odds[:, dynamics.real] / self.eta
        return {"weights": weights, "eta": eta}


def _judge(found: list[list[Optimum]], sizes: Floats, variation: Variation) -> Optima:
    def matched(one: Optimum, other: Optimum) -> tuple[Optimum, bool]:
        """`one` in the order of `other`, and whether they are alike."""
        apart = np.array([sizes @ np.abs(one.chances - column[:, None]) for column in other.chances.T])
        places = scipy.optimize.linear_sum_assignment(apart)
        return one.relabelled(variation, places[1]), apart[places].sum() / 2 < ALIKE * sizes.sum()

    first, *rest = sorted(found, key=lambda ends: -ends[0].log_density)
    best = first[0].relabelled(variation, np.argsort(-first[0].tally.counts.sum(axis=1)))
    floor, others = best.log_density - CLOSE, [matched(ends[0], best) for ends in rest]
    reached = 1 + sum(alike for _, alike in others)
    confirmed = reached > 1 or any(one.log_density > floor for one, _ in others)
    others += [matched(one, best) for ends in found for one in ends[1:] if one.log_density > floor]
    others.sort(key=lambda pair: -pair[0].log_density)
    rivals, unlike = [best], [one for one, alike in others if not alike]
    for one in unlike:
        if one.log_density > floor and not any(matched(one, other)[1] for other in rivals[1:]):
            rivals.append(one)
    near = [best, *(one for one, _ in others if one.log_density > floor)]
    behind = best.log_density - unlike[0].log_density if unlike else None
    return Optima(rivals, near, len(found), int(reached), behind, confirmed)


def search(problem: Problem, rng: np.random.Generator, context: Context) -> Optima:
    """In rounds of starts, until the best has been reached often enough or the work is spent."""
    found: list[list[Optimum]] = []
    spent, known, streams = 0.0, -np.inf, iter(rng.spawn(MOST_STARTS))

    def start(own: np.random.Generator) -> tuple[list[Optimum], Landscape]:
        landscape = Landscape(problem)
        return landscape.explore(own, WORK / FEWEST_STARTS, known), landscape

    pool = ThreadPoolExecutor(context.threads)
    try:
        while True:
            batch = [next(streams) for _ in range(4 if found else FEWEST_STARTS)]
            for ends, landscape in pool.map(start, batch):
                found.append(ends)
                spent += landscape.spent
                context.progress(0, 1, f"searching for optima, start {len(found) + 1}")
            verdict = _judge(found, landscape.hidden.sizes, problem.variation)
            known = verdict.rivals[0].log_density
            enough = verdict.reached >= ENOUGH and spent > LEAST_WORK
            if enough or len(found) == MOST_STARTS or spent > WORK:
                return verdict
    finally:
        pool.shutdown(cancel_futures=True)
