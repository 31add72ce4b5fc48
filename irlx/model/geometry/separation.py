"""Directions in which the likelihood never falls away, as when a feature predicts some choices perfectly.

Far along a direction d, the agent takes only the actions that are best under the reward d. So the likelihood keeps
a limit if and only if every observed choice is such an action. For a fixed plan that is a cone,

    (U(s, a) - U(s, b)) . d >= 0    for each chosen a and every b,

onto which we project each weight's axis. The plan may change on the way out, so each result is checked on the
likelihood itself.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np
import scipy

from irlx.arrays import Bools, Floats
from irlx.model.geometry.sensitivity import ROUNDING, contrasts, responses
from irlx.model.geometry.surface import Surface, visited_pairs

VANISHED = 1e-4  # expected choices of an option
ZERO = 1e-8  # of a unit vector
FAR = np.array([30.0, 1000.0])  # times the distance from 0
PLANS = 6
AFFORDABLE = 1e9  # operations


class Escape(NamedTuple):
    step: Floats  # (m,) to a point far out
    log_density: float  # there and beyond
    sides: Bools  # (k, 2) which weights it takes down, and up


def escapes(surface: Surface, z: Floats) -> list[Escape]:
    """The ways out from the peak at z (m,). One of them is the way that the climb took, if it diverged."""
    problem, (q, log_policy) = surface.problem, surface.respond(z)
    dynamics, counts, visited = problem.dynamics, problem.counts, visited_pairs(problem)
    tied = counts > 0
    concave = surface.concave
    if concave or not surface.listed or visited.sum() * surface.size**3 > AFFORDABLE:
        # A concave surface has no plateau but its top, where every option that can vanish has done so.
        tied |= dynamics.sum_by_state(counts)[dynamics.state] * np.exp(log_policy) > VANISHED
    first = _project(surface, z, z, q, tied)
    if first is None:
        return []
    found, fell = first
    if concave or not surface.listed or (visited.all() and surface.present_bias == 1):
        return found
    # The choices do not give the whole plan, so try those that hold where a step fell, and in other directions.
    others = [] if found else FAR[0] * (1 + np.abs(z)) * np.random.default_rng(0).normal(size=(PLANS, len(z)))
    steps, tried = [*fell[:4], *others], set()
    for step in islice(steps, 3 * PLANS):
        q = surface.respond(z + step)[0]
        plan = dynamics.greedy(q)[~visited | (surface.present_bias != 1)].tobytes()
        if plan not in tried and not np.isnan(q[0]):
            tried.add(plan)
            more, fell = _project(surface, z, z + step, q, tied) or ([], [])
            found += more
            steps += fell[:2]
    return found


def _project(
    surface: Surface, z: Floats, at: Floats, q: Floats, tied: Bools
) -> tuple[list[Escape], list[Floats]] | None:
    """The escapes under the plan `at` a point that keep `tied` (n,) options level, and the steps that fell.

    `q` is for that point. None if the ties leave no direction free.
    """
    problem, visited = surface.problem, visited_pairs(surface.problem)
    margins, tied = _margins(surface, at, q)[visited], tied[visited]
    scale = np.abs(margins[tied]).max(axis=0, initial=0)
    scale = np.where(scale > 0, scale, 1 / (1 + np.abs(z)))
    _, singular, vectors = np.linalg.svd(np.linalg.qr(_unit_rows(margins[tied] / scale, 0), mode="r"))
    free = vectors[np.sum(singular > ZERO) :]
    if not len(free):
        return None
    walls, axes = _unit_rows(_unit_rows(margins[~tied] / scale, 0) @ free.T, ZERO), surface.basis / scale
    targets = _unit_rows(np.vstack([z * scale, axes, -axes]), 0)
    if len(targets) * len(walls) * len(free) ** 2 > 10 * AFFORDABLE:
        inside = (targets @ free.T @ walls.T).min(axis=1) > -ZERO
        targets = targets[np.r_[True, inside[1:]]]
    nearest = [_nearest(walls, target) for target in _unit_rows(targets @ free.T, ZERO)]
    found, fell = [], []
    for way in _unit_rows(np.reshape(nearest, (-1, len(free))), 100 * ZERO) @ free:
        way[np.abs(way) < ZERO**1.5] = 0
        steps = FAR[:, None] * (1 + np.abs(z * scale).max()) * way / scale
        near, far = surface.log_densities(z + steps)
        if far == -np.inf or far < near - 1 - problem.counts.sum() * 1e-6:
            fell.append(steps[0])
        else:
            moves, least = axes @ way, 100 * ZERO * np.abs(axes).sum(axis=1)
            found.append(Escape(steps[0], min(near, far), np.c_[moves < -least, moves > least]))
    return found, fell


def _margins(surface: Surface, z: Floats, q: Floats) -> Floats:
    """(n, m) how each coordinate moves the lead of a state's observed choices over each option."""
    problem = surface.problem
    shown, policy = problem.dynamics.normalise(problem.counts), problem.dynamics.greedy(q)
    if surface.present_bias == 1:
        policy = np.where(visited_pairs(problem), shown, policy)
    planner = problem.planner  # a shared network can follow only optimal plans
    plan = planner.plan_like(policy) if surface.listed else planner.plan_for(surface.reward(z), q, False)
    values = responses(planner, plan, surface.rewards, surface.present_bias)
    inherited = surface.eta * np.abs(surface.basis.T * problem.basis.rounding).sum(axis=1)
    margins = -contrasts(problem.dynamics, values, shown).T
    margins[np.abs(margins) <= ROUNDING * np.abs(values[:, policy > 0]).max(axis=1) + inherited] = 0
    return margins


def _unit_rows(rows: Floats, least: float) -> Floats:
    """Those longer than `least`, scaled to length 1."""
    lengths = np.linalg.norm(rows, axis=1)
    return rows[lengths > least] / lengths[lengths > least, None]


def _nearest(walls: Floats, target: Floats) -> Floats:
    """The point x of the cone walls @ x >= 0 that is nearest to `target`."""
    if np.all(walls @ target > -ZERO):
        return target
    if len(target) == 1:
        return 0 * target
    return target + scipy.optimize.nnls(walls.T, -target, maxiter=30 * sum(walls.shape))[0] @ walls
