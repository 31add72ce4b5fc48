"""Sample every subject's weights given the population. They are independent, so each accepts or rejects alone."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Bools, Floats, Ints
from irlx.compiled.closure import GRADIENT, VALUE, Closure, call, opened
from irlx.compiled.jit import kernel
from irlx.compiled.vector import add_scaled, copy, dot
from irlx.mcmc.hamiltonian.split import SplitSteps, secant_curvature
from irlx.methods.hierarchy.noncentring import Noncentring, Surrogate, times
from irlx.model.each_subject import SubjectLikelihood
from irlx.model.population import Gaussian

MAX_LEAPS, MAX_LEAPS_TRUNCATED = 128, 12


class State(NamedTuple):
    """A row for each subject. `noncentring` explains u and z."""

    u: Floats
    z: Floats
    v: Floats  # the weights times eta
    log_density: Floats  # the log-likelihood
    gradient: Floats  # its gradient in v, eta and the other behaviour

    @property
    def by_weights(self) -> Floats:
        return self.gradient[:, : self.v.shape[1]]


class Placed(NamedTuple):
    """v = middle + axes @ u, for each subject."""

    likelihood: Ints
    middle: Floats  # (n, k)
    axes: Floats  # (n, k, k)
    gradient: Floats  # (n, k) and
    curvature: Floats  # (n, k, k) of the surrogate
    values: Floats  # scratch for the likelihood, with the behaviour filled in


@kernel
def _noncentred(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    """The log density of u: a standard normal's, plus the log-likelihood, less its surrogate.

    The record is v, the log-likelihood and its gradient. With nothing `wanted`, it is taken as given.
    """
    placed, k, i = opened(pointer), x.size - 1, int(x[x.size - 1])
    u, gradient, v, axes = x[:k], out[:k], out[k : 2 * k], placed.axes[i]
    for a in range(k):
        if wanted:
            placed.values[a] = v[a] = placed.middle[i, a] + dot(axes[a], u)
        else:
            placed.middle[i, a] = v[a] - dot(axes[a], u)
        gradient[a] = -u[a]
    if wanted:
        placed.values[placed.values.size - 1] = i
        out[2 * k] = call(placed.likelihood, placed.values, out[2 * k + 1 :], wanted)
    total = out[2 * k] - 0.5 * dot(u, u)
    for a in range(k):
        bent = dot(placed.curvature[i, a], v)
        total += v[a] * (0.5 * bent - placed.gradient[i, a])
        add_scaled(gradient, out[2 * k + 1 + a] + bent - placed.gradient[i, a], axes[a])
    return total


@kernel
def _jump_each(
    density: Ints, points: Floats, at: Ints, u: Floats, fresh: int, uniforms: Floats, trial: Floats
) -> None:
    """Fill in the log densities. Then offer the subjects `at` a place `u` or, after `fresh` of those, a shift."""
    k = u.shape[1]
    for row in range(len(points)):
        points[row, k + 1] = call(density, points[row, : k + 1], points[row, k + 2 :], 0)
    for j in range(at.size):
        point = points[at[j]]
        for a in range(k):
            trial[a] = u[j, a] if j < fresh else point[a] + u[j, a]
        trial[k] = at[j]
        trial[k + 1] = call(density, trial[: k + 1], trial[k + 2 :], VALUE | GRADIENT)
        judged = 3 * k + 2 if j < fresh else k + 1  # a fresh draw is judged by its likelihood alone
        if trial[judged] - point[judged] > math.log(uniforms[j]):
            copy(point, trial)


class Jumps(NamedTuple):
    fresh: Ints  # (f,) subjects, who are offered
    drawn: Floats  # (f, k) these draws from the population
    shifted: Ints  # (m,) subjects, who may repeat
    shifts: Floats  # (m, k) of their v, from a symmetric distribution


class SubjectSampler:
    def __init__(
        self,
        likelihood: SubjectLikelihood,
        normal: Gaussian,
        others: Floats,
        rng: np.random.Generator,
        blind: Floats | None = None,
        walls: bool = False,
    ) -> None:
        """Everyone starts at their centre. `others` is the behaviour besides eta.

        `blind` (d, k) are changes of the weights that no choice responds to.
        """
        (n, k), self.likelihood, self.rng = normal.centres.shape, likelihood, rng
        self.normal, self.others = normal, others
        self.steps = SplitSteps(n, k, MAX_LEAPS_TRUNCATED if walls else MAX_LEAPS, walls)
        self.seen = None if blind is None or not len(blind) else np.eye(k) - np.linalg.pinv(blind) @ blind
        self.surrogate = Surrogate(np.zeros((n, k)), np.zeros((n, k, k)))
        self.transform = self.surrogate.transform(normal)
        self.state = self.state_at(np.zeros((n, k)), self.transform, others)
        self.sums, self.summed = np.zeros((2, n, k)), 0
        for _ in range(2):
            self.refit(0.0)

    def _evaluate(self, v: Floats, others: Floats) -> tuple[Floats, Floats]:
        """Where the likelihood is 0 the gradient is the surrogate's, so that secants may cross a wall."""
        guess, whose = self.surrogate, np.arange(len(v)) % len(self.normal.centres)
        log_density, gradient = self.likelihood(v, others, whose)
        if not log_density.sum() > -np.inf:
            at = ~(log_density > -np.inf)
            log_density[at], gradient[at] = -np.inf, 0
            gradient[at, : v.shape[1]] = guess.gradient[whose[at]] - times(guess.curvature[whose[at]], v[at])
        return log_density, gradient

    def state_at(self, u: Floats, transform: Noncentring, others: Floats) -> State:
        z, v = transform.place(u)
        return State(u, z, v, *self._evaluate(v, others))

    def move(self, jumps: Jumps | None = None, holds: Callable[[Floats], Bools] | None = None) -> None:
        """Any jumps, and then a trajectory for each subject, to a v that `holds`. z is stale until `recentre`."""
        state, placed, (n, k) = self.state, self.density.data, self.state.u.shape
        placed.axes[...], placed.values[k + 1 : -1] = self.transform.axes(), self.others
        columns = state.u, np.arange(n), np.zeros((n, k + 1)), state.v, state.log_density, state.gradient
        points = np.ascontiguousarray(np.column_stack(columns))
        at, u, fresh = np.empty(0, np.int64), np.empty((0, k)), 0
        if jumps:
            at, fresh = np.concatenate([jumps.fresh, jumps.shifted]), len(jumps.fresh)
            offered = np.concatenate([jumps.drawn, state.v[jumps.shifted] + jumps.shifts])
            u = np.ascontiguousarray(self.transform.find(offered, at)[1])
            u[fresh:] -= state.u[jumps.shifted]
        _jump_each(self.density.handle, points, at, u, fresh, self.rng.random(len(at)), points[0].copy())
        before, record = points.copy(), points[:, 2 * k + 2 :]
        self.steps.move(self.density, points, self.rng)
        if holds:
            np.copyto(points, before, where=~holds(record[:, :k])[:, None])
        self.state = state = State(points[:, :k], state.z, record[:, :k], record[:, k], record[:, k + 1 :])
        if self.steps.tuned is not None:
            self.sums, self.summed = np.add(self.sums, (state.v, state.by_weights)), self.summed + 1

    def redraw(self, places: Ints) -> None:
        """Offer each subject a draw from the population for each of those weights in turn. Then `recentre`.

        Near a bound of its link the likelihood is a plateau, which trajectories tuned to a peak seldom enter or leave.
        """
        (centres, factor), v, log_density = self.normal, self.state.v, self.state.log_density
        z = np.linalg.solve(factor, (v - centres).T)
        for j in places:
            fresh = self.rng.normal(size=len(v))
            offered = v + np.outer(fresh - z[j], factor[:, j])
            found = self.likelihood(offered, self.others, wanted=VALUE)[0]
            taken = found - log_density > -self.rng.exponential(size=len(v))
            v, log_density = np.where(taken[:, None], offered, v), np.where(taken, found, log_density)
            z[j, taken] = fresh[taken]
        self.put(v, self.others)

    def forget(self) -> None:
        self.sums, self.summed = 0 * self.sums, 0

    def refit(self, memory: float) -> None:
        """Fit the surrogate round the draws since `forget`, keeping that share of the old curvature."""
        state, k = self.state, self.state.v.shape[1]
        v, gradient = self.sums / self.summed if self.summed else (state.v, state.by_weights)
        new = secant_curvature(
            lambda v: self._evaluate(v, self.others)[1][:, :k], v, self.transform.axes(), 0
        )
        if self.seen is not None:  # secants across a kink would bend those directions, and pin the subjects
            new = self.seen @ new @ self.seen
        curvature = np.ascontiguousarray(memory * self.surrogate.curvature + (1 - memory) * new)
        self.use(Surrogate(np.ascontiguousarray(gradient + times(curvature, v)), curvature))
        self.steps.tuned = 0
        self.recentre(self.normal)
        self.forget()

    def use(self, surrogate: Surrogate) -> None:
        """It leaves the transform out of date until `recentre`."""
        gradient, curvature = surrogate.gradient, surrogate.curvature
        places = np.empty(gradient.shape), np.empty(curvature.shape)
        values = np.ones(gradient.shape[1] + 2 + len(self.others))
        placed = Placed(self.likelihood.closure.handle, *places, gradient, curvature, values)
        self.surrogate, self.density = surrogate, Closure(_noncentred, placed)

    def put(self, v: Floats, others: Floats) -> None:
        """Likewise."""
        self.others, self.state = others, State(*self.state[:2], v, *self.likelihood(v, others))

    def recentre(self, normal: Gaussian) -> None:
        """Change the population, or take up a new surrogate, while the weights stay put."""
        self.normal, self.transform = normal, self.surrogate.transform(normal)
        z, u = self.transform.find(self.state.v)
        self.state = self.state._replace(u=u, z=z)
