"""Small problems with two features, and their exact posteriors. It shares no numerics with irlx.

The MDPs have 6 states and 2 actions, each leading to two states with chances 0.8 and 0.2. A third have a terminal
state, and 100 decisions are seen in each of 3 states. Q* scales with the weights, so one plan serves a whole ray
of a polar grid.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from irlx.arrays import Floats, Ints

LogPrior = Callable[[Floats], Floats]  # of weights (..., k), summed over the last axis


class Small(NamedTuple):
    p: Floats  # (S, 2, S), zero for the terminal state
    features: Floats  # (S, 2, k)
    counts: Floats  # (S, 2)
    gamma: float
    terminal: list[int]


def _q_of(p: Floats, rewards: Floats, gamma: float, policy: Ints) -> Floats:
    """(S, 2, m) for rewards (S, 2, m) under the actions `policy` (S,)."""
    states = np.arange(len(p))
    return rewards + gamma * p @ np.linalg.solve(
        np.eye(len(p)) - gamma * p[states, policy], rewards[states, policy]
    )


def small_problem(seed: int, n_features: int = 2, n_states: int = 6) -> Small:
    rng = np.random.default_rng(seed)
    p, features = np.zeros((n_states, 2, n_states)), rng.normal(size=(n_states, 2, n_features))
    for pair in np.ndindex(n_states, 2):
        p[pair][rng.choice(n_states, 2, replace=False)] = 0.8, 0.2
    gamma, terminal = float(rng.choice([0.95, 0.99])), [n_states - 1] * int(rng.random() < 1 / 3)
    p[terminal] = features[terminal] = 0
    empty = Small(p, features, np.zeros((n_states, 2)), gamma, terminal)
    weights = rng.normal(0, rng.choice([1, 3, 10]), n_features)
    return observe(empty, weights, rng.choice(n_states - 1, n_states // 2, replace=False), rng)


def observe(small: Small, weights: Floats, seen: Ints, rng: np.random.Generator) -> Small:
    """With 100 decisions in each of the states `seen`."""
    reward, counts = small.features @ weights[:, None], np.zeros_like(small.counts)
    q: Floats = reward
    for _ in range(4 * len(q)):
        q = _q_of(small.p, reward, small.gamma, q[..., 0].argmax(axis=1))
    counts[seen, 1] = rng.binomial(100, expit(q[seen, 1, 0] - q[seen, 0, 0]))
    counts[seen, 0] = 100 - counts[seen, 1]
    return small._replace(counts=counts)


def exact_posterior(small: Small, log_prior: LogPrior, reach: float) -> tuple[Floats, Floats]:
    """Points (m, 2) out to the radius `reach`, and their probabilities (m,).

    The angles start evenly spaced, and are refined round every local maximum and wherever the mass is large.
    """
    policies = map(np.array, itertools.product(range(2), repeat=len(small.p)))
    each = np.array([_q_of(small.p, small.features, small.gamma, policy) for policy in policies])
    seen, rng = small.counts.any(axis=1), np.random.default_rng(0)
    log_radii = np.log(reach) - np.arange(0, 17, 0.03)

    def rays(angles: Floats) -> tuple[Floats, Floats]:
        unit = np.column_stack([np.cos(angles), np.sin(angles)])
        q = (each[:, seen] @ unit.T).max(axis=0)
        radii = np.exp(log_radii + 0.03 * rng.random((len(angles), 1)))
        points = radii[..., None] * unit[:, None]
        log_density = 2 * np.log(radii) + log_prior(points)
        for (first, second), gap in zip(small.counts[seen], q[:, 1] - q[:, 0], strict=True):
            odds = radii * gap[:, None]
            log_density += second * odds - (first + second) * np.logaddexp(0, odds)
        return points, log_density

    angles = np.linspace(0, 2 * np.pi, 1024, endpoint=False)
    points, log_density = map(list, rays(angles))
    top = np.max(log_density, axis=1)
    mass = top + np.log(np.exp(np.array(log_density) - top[:, None]).sum(axis=1))
    for _ in range(16):
        order = np.argsort(angles)
        ring, level = angles[order], mass[order]
        width = (np.roll(ring, -1) - ring) % (2 * np.pi)
        share = np.exp(np.maximum(level, np.roll(level, -1)) - level.max()) * width
        peak = level > np.maximum(np.roll(level, 1), np.roll(level, -1))
        peak &= level > np.minimum(np.roll(level, 1), np.roll(level, -1)) + 0.05
        split = (share > share.sum() / 300) | peak | np.roll(peak, -1)
        if not split.any():
            break
        new = (ring + width / 2)[split]
        more, log_densities = rays(new)
        points, log_density, top = [*points, *more], [*log_density, *log_densities], log_densities.max(axis=1)
        angles, mass = (
            np.r_[angles, new],
            np.r_[mass, top + np.log(np.exp(log_densities - top[:, None]).sum(axis=1))],
        )
    order = np.argsort(angles)
    span = (np.roll(angles[order], -1) - np.roll(angles[order], 1)) % (2 * np.pi)
    weight = np.exp(np.array(log_density)[order] - np.max(log_density)) * span[:, None]
    kept = weight > 1e-9 * weight.max()
    return np.array(points)[order][kept], weight[kept] / weight[kept].sum()
