"""A population where loops can make values infinite: a normal, truncated to the weights with finite values.

The mass that is left has no closed form. So we keep the draws that a rejection sampler would have thrown away before
each subject's own (Rao, Lin and Dunson 2016). With them, everyone is a draw from the whole normal.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from irlx.arrays import Bools, Floats, Ints
from irlx.model.agents import SoftBellman
from irlx.model.population import Gaussian
from irlx.model.problem import Problem

MOST_EACH, MOST_MORE = 10, 200  # rejected draws at a time: for each subject, and besides
REMEMBERED = 256  # weights on either side of the wall


class Drawn(NamedTuple):
    v: Floats  # (m, k) from the population
    owner: Ints  # (m,) the subject round whose centre each was drawn


class Sliding:
    """Rejected draws that keep their place across the wall, and their z along it, while the population moves.

    Held still, they would pin every spread down. With all of z held, they would cross the wall. Any direction `across`
    (k,) is exact, and the wall's normal is best.
    """

    def __init__(self, drawn: Drawn, normal: Gaussian, across: Floats, rng: np.random.Generator) -> None:
        self.across, self.place = across, drawn.v @ across
        self.owner, axis = drawn.owner, across @ normal.square
        z = np.linalg.solve(normal.square, (drawn.v - normal.centres[drawn.owner]).T).T
        noise = rng.normal(size=len(z)) * np.linalg.norm(axis)  # stands in for the part of z across the wall
        self.z = z + np.outer(noise - z @ axis, axis / (axis @ axis))

    def v(self, normal: Gaussian) -> Floats:
        v, axis = normal.centres[self.owner] + self.z @ normal.square.T, self.across @ normal.square
        return v + np.outer(self.place - v @ self.across, normal.square @ axis / (axis @ axis))

    def under(self, normal: Gaussian, n: int) -> tuple[Floats, Callable[[Floats], Gaussian]]:
        """The log density of the places round each of the centres, and the gradient of a weighted sum of those."""
        centres, axis = normal.centres, self.across @ normal.square
        rows, sd = np.arange(0, len(centres), n)[:, None] + self.owner, np.linalg.norm(axis)
        z = ((self.place - centres[rows] @ self.across) / sd).ravel()
        count, pull, squares = (np.bincount(rows.ravel(), z**power, len(centres)) for power in range(3))

        def back(weight: Floats) -> Gaussian:
            by_factor = weight @ (squares - count) / sd**2 * np.outer(self.across, axis)
            by_factor = by_factor if len(normal.factor) > 1 else by_factor.trace()[None, None]
            return Gaussian(np.outer(weight * pull / sd, self.across), by_factor)

        return -squares / 2 - count * np.log(sd), back


class Truncation:
    """For one thread. It judges by the whole MDP, where a subject's likelihood knows only what they can reach."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.across = (
            problem.fresh(),
            np.zeros(problem.basis.n_weights),
        )  # the wall's normal, roughly

    def holds(self, v: Floats, offsets: Floats | None = None) -> Bools:
        """Which of the weights times eta (m, k) are inside, with each of any `offsets` (K, k) added."""
        if offsets is not None:
            return np.logical_and.reduce([self.holds(v + offset) for offset in offsets])
        return self._holds(v) if len(v) else np.zeros(0, bool)

    def _holds(self, v: Floats) -> Bools:
        return self.problem.finite({"weights": v})

    def rejected(self, normal: Gaussian, offsets: Floats, rng: np.random.Generator) -> tuple[Drawn, bool]:
        """The draws before each subject's first inside, and whether they are few enough to have all been made."""
        n, k = normal.centres.shape
        v, owner, left = np.empty((0, k)), np.empty(0, int), np.arange(n)
        while len(left) and len(v) <= MOST_EACH * n + MOST_MORE:
            drawn = Gaussian(normal.centres[left], normal.factor).sample(rng)
            left = left[outside := ~self.holds(drawn, offsets)]
            v, owner = np.concatenate([v, drawn[outside]]), np.concatenate([owner, left])
        return Drawn(v, owner), not len(left)

    def sliding(self, drawn: Drawn, normal: Gaussian, tuning: bool, rng: np.random.Generator) -> Sliding:
        """Beyond a flat wall, the mean of z points along its normal."""
        if tuning or not self.across.any():
            apart = np.sum(drawn.v - normal.centres[drawn.owner], axis=0)
            way = np.linalg.solve(normal.square.T, z := np.linalg.solve(normal.square, apart))
            self.across = 0.98 * self.across + way / np.linalg.norm(z)
        return Sliding(drawn, normal, self.across, rng)


class LinearTruncation(Truncation):
    """Values rise with each reward, so earlier answers settle most weights."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        rows = problem.basis.matrix[problem.planner.loops]
        self.low, self.high = (x.toarray().ravel() for x in (rows.min(axis=0), rows.max(axis=0)))
        self.known = np.full((2, len(self.low), REMEMBERED), np.nan)  # infinite, and finite
        self.plans, self.soft = [0, 0], isinstance(problem.model.agent, SoftBellman)

    def _is_below(self, gaps: Floats) -> Bools:
        """Whether one of `gaps` (m, k, known) raises the reward of no pair of a loop, and so no value."""
        return np.any(self.low @ gaps + (self.high - self.low) @ np.maximum(gaps, 0) <= 0, axis=1)

    def _holds(self, v: Floats) -> Bools:
        inside = self._is_below(v[..., None] - self.known[1])
        rest = np.flatnonzero(~inside)
        for i in rest[~self._is_below(self.known[0] - v[rest, :, None])]:
            inside[i] = side = int(self.problem.planner.is_finite(self.problem.basis.reward(v[i]), self.soft))
            self.known[side, :, self.plans[side] % REMEMBERED] = v[i]
            self.plans[side] += 1
        return inside


def truncation_of(problem: Problem) -> Truncation:
    return Truncation(problem) if problem.model.written else LinearTruncation(problem)
