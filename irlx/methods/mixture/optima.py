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
from scipy import optimize
from scipy.special import softmax

from irlx.arrays import Floats, Ints
from irlx.mcmc.context import Context
from irlx.mcmc.posterior import Values
from irlx.methods.mixture.members import Chooser
from irlx.model.priors import Beta, Fixed
from irlx.model.problem import Problem
from irlx.model.types import SHARES, SWITCHING
from irlx.model.types.hidden import Tally, hidden_of

CLOSE = 10.0  # nats, within which another optimum is a rival
ALIKE = 0.1  # the share of decisions that two climbs may label otherwise, and be at one optimum
FEWEST_STARTS, MOST_STARTS, ENOUGH = 8, 32, 3  # it stops once ENOUGH have reached the best
WORK = 1.5e11  # of all the climbs, in the units of `Landscape.cost`
PATIENCE, MOST_HOPS, MOST_STEPS = 2, 12, 400
TYPICAL = 2.0  # eta times the prior's sd, if eta is unknown


class Optimum(NamedTuple):
    height: float
    values: Values
    counts: Floats  # (K, n) expected
    chances: Floats

    def relabelled(self, order: Ints) -> "Optimum":
        values = {
            name: x[np.ix_(order, order)] if name == SWITCHING else x[order]
            for name, x in self.values.items()
        }
        return Optimum(self.height, values, self.counts[order], self.chances[:, order])


class Search(NamedTuple):
    rivals: list[Optimum]  # the best, and then the distinct ones within CLOSE, with their types in its order
    starts: int
    reached: int  # the best
    next_behind: float | None  # nats
    confirmed: bool  # whether another start came to the best, or close


class Landscape:
    """For one thread. A point x holds each type's standardised weights, and then the logits of the chances."""

    def __init__(self, problem: Problem) -> None:
        assert problem.types and problem.decisions
        self.problem, self.types, model = problem, problem.types, problem.model
        self.hidden, (self.mean, self.sd) = hidden_of(problem.types, problem.decisions), model.prior.moments()
        self.eta = model.eta_prior.value if isinstance(model.eta_prior, Fixed) else TYPICAL / self.sd
        self.by_odds = problem.basis.is_tabular_by_pair and not isinstance(model.prior, Beta)
        flat = replace(problem, planner=problem.planner.varied(0.0)) if self.by_odds else problem
        self.choosers = [Chooser(flat.fresh()) for _ in range(self.types.count)]
        self.shape, k = (self.types.count, problem.basis.n_weights), self.types.count
        self.prior = np.vstack(
            [np.ones(k), *(self.types.switching_prior if self.types.per == "step" else ())]
        )
        # Each coordinate's unit is roughly its posterior sd, or else L-BFGS would crawl.
        visits = problem.dynamics.sum_by_state(problem.counts)[problem.dynamics.state] / k
        spread = (self.eta * self.sd) ** 2 * (visits @ problem.basis.matrix.power(2)) / 8
        self.unit = np.r_[
            np.tile((1 + spread) ** -0.5, k), np.full(self.prior.size, (1 + visits.sum() / 200) ** -0.5)
        ]
        steps = (
            len(problem.decisions.pair) if self.types.per == "step" else problem.decisions.tally().pair.size
        )
        self.cost = (
            150_000 + 25 * steps + k * 10 * (flat.planner.cost + 10 * problem.dynamics.n_pairs)
        )  # about ns
        self.spent = 0.0

    def _values(self, x: Floats) -> tuple[Floats, Floats, Values]:
        z, logits = np.split(x, [np.prod(self.shape)])
        chances = softmax(logits.reshape(self.prior.shape), axis=1)
        values = {"weights": self.mean + self.sd * z.reshape(self.shape), SHARES: chances[0]}
        return z, chances, values | ({SWITCHING: chances[1:]} if len(chances) > 1 else {})

    def _tally(self, values: Values, chances: bool = False) -> Tally:
        policies = [
            one.policy_at(weights, self.eta)
            for one, weights in zip(self.choosers, values["weights"], strict=True)
        ]
        return self.hidden.expect(np.array(policies), values, chances)

    def _depth(self, y: Floats) -> tuple[float, Floats]:
        z, chances, values = self._values(y * self.unit)
        tally, self.spent = self._tally(values), self.spent + self.cost
        slopes = [one.slope(counts) for one, counts in zip(self.choosers, tally.counts, strict=True)]
        seen = np.vstack([tally.firsts, tally.switches])[: len(chances)] + self.prior
        height = tally.log_likelihood - z @ z / 2 + np.sum(self.prior * np.log(chances + 1e-300))
        by_logits = seen - chances * seen.sum(axis=1, keepdims=True)
        return -height, -self.unit * np.r_[self.sd * np.ravel(slopes) - z, by_logits.ravel()]

    def climb(self, x: Floats) -> tuple[float, Floats]:
        low, high = np.full((2, len(x)), [[-40.0], [40.0]])
        size, (least, most) = np.prod(self.shape), self.problem.model.prior.support
        low[:size], high[:size] = (least + 0.001 - self.mean) / self.sd, (most - 0.001 - self.mean) / self.sd
        bounds = optimize.Bounds(low / self.unit, high / self.unit) if np.isfinite(least) else None
        last, quiet = np.inf, 0

        def settle(intermediate_result: optimize.OptimizeResult) -> None:
            nonlocal last, quiet
            quiet, last = quiet + 1 if last - intermediate_result.fun < 0.02 else 0, intermediate_result.fun
            if quiet == 5:
                raise StopIteration

        options = {"maxiter": MOST_STEPS, "maxfun": 2 * MOST_STEPS}
        found = optimize.minimize(
            self._depth,
            x / self.unit,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            callback=settle,
            options=options,
        )
        return -found.fun, found.x * self.unit

    def _noise(self, rng: np.random.Generator) -> Floats:
        """(K, k) of a size that changes a policy somewhat."""
        unit = self.unit[: self.shape[1]]
        size = (
            0.3 / (self.eta * self.sd)
            if self.problem.basis.family != "features"
            else np.minimum(unit * self.problem.counts.sum() ** 0.5 / 6, 0.5)
        )
        return rng.normal(size=self.shape) * size * 3 ** rng.uniform(-1, 1)

    def _logits(self, rng: np.random.Generator) -> Floats:
        k = self.types.count
        return np.vstack([np.zeros(k), np.log((k - 1) * 10 ** rng.uniform(0.7, 1.7)) * np.eye(k)])[
            : len(self.prior)
        ].ravel()

    def explore(self, rng: np.random.Generator, allowed: float) -> Optimum:
        """One start, which makes no new hop once it has spent so much."""
        (height, x), k, failures = (
            self.climb(np.r_[self._noise(rng).ravel(), self._logits(rng)]),
            self.types.count,
            0,
        )
        hops = [(a, b, c) for a, b, c in permutations(range(k), 3) if a < b] or [(0, 1, 0)]
        for _ in range(MOST_HOPS):
            if failures == PATIENCE or self.spent > allowed:
                break
            z, (a, b, c) = x[: np.prod(self.shape)].reshape(self.shape).copy(), hops[rng.integers(len(hops))]
            share = self._tally(self._values(x)[2]).counts.sum(axis=1) + 1e-9
            z[a] = np.average(z[[a, b]], axis=0, weights=share[[a, b]])
            z[[b, c]] = z[c] + self._noise(rng)[:2]
            found = self.climb(np.r_[z.ravel(), self._logits(rng)])
            failures = 0 if found[0] > height + 1 else failures + 1
            height, x = found if found[0] > height else (height, x)
        values = self._values(x)[2]
        tally = self._tally(values, chances=True)
        assert tally.chances is not None
        return Optimum(height, values | self._agents(values), tally.counts, tally.chances.astype(np.float32))

    def _agents(self, values: Values) -> Values:
        """Log-odds become rewards under which every state is worth 0."""
        weights, eta, dynamics = values["weights"], np.full(self.types.count, self.eta), self.problem.dynamics
        if self.by_odds and self.problem.planner.gamma:
            odds = dynamics.log_softmax(self.eta * self.problem.basis.reward(weights))
            odds -= 0 if self.choosers[0].choices.soft else dynamics.max_by_state(odds)[:, dynamics.state]
            weights = odds[:, dynamics.real] / self.eta
        return {"weights": weights, "eta": eta}


def _judge(found: list[Optimum], sizes: Floats) -> Search:
    def matched(one: Optimum, other: Optimum) -> tuple[Optimum, bool]:
        """`one` in the order of `other`, and whether they are alike."""
        apart = np.array([sizes @ np.abs(one.chances - column[:, None]) for column in other.chances.T])
        places = optimize.linear_sum_assignment(apart)
        return one.relabelled(places[1]), apart[places].sum() / 2 < ALIKE * sizes.sum()

    best, *rest = sorted(found, key=lambda one: -one.height)
    rivals, reached, behind = [best := best.relabelled(np.argsort(-best.counts.sum(axis=1)))], 1, []
    for one, alike in (matched(one, best) for one in rest):
        reached += alike
        behind += [] if alike else [best.height - one.height]
        if not alike and behind[-1] < CLOSE and not any(matched(one, other)[1] for other in rivals[1:]):
            rivals.append(one)
    return Search(rivals, len(found), reached, min(behind, default=None), reached > 1 or len(rivals) > 1)


def search(problem: Problem, rng: np.random.Generator, context: Context) -> Search:
    """In rounds of starts, until the best has been reached often enough or the work is spent."""
    found: list[Optimum] = []
    spent, streams = 0.0, iter(rng.spawn(MOST_STARTS))

    def start(own: np.random.Generator) -> tuple[Optimum, Landscape]:
        landscape = Landscape(problem)
        return landscape.explore(own, WORK / FEWEST_STARTS), landscape

    pool = ThreadPoolExecutor(context.threads)
    try:
        while True:
            for optimum, landscape in pool.map(
                start, [next(streams) for _ in range(4 if found else FEWEST_STARTS)]
            ):
                found.append(optimum)
                spent += landscape.spent
                context.progress(len(found), max(FEWEST_STARTS, len(found) + 1), "searching for optima")
            verdict = _judge(found, landscape.hidden.sizes)
            if verdict.reached >= ENOUGH or len(found) == MOST_STARTS or spent > WORK:
                return verdict
    finally:
        pool.shutdown(cancel_futures=True)
