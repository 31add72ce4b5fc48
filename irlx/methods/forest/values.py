"""Moves of V with the gaps held. They leave the likelihood as it is."""

import math

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline, kernel
from irlx.compiled.random import exponential, uniform
from irlx.compiled.vector import Rows, log, row_dot
from irlx.methods.forest.density import IMPOSSIBLE, in_box, is_uniform
from irlx.methods.forest.layout import Directions, Priors, Target, Walker
from irlx.model.priors.beta import log_kernel as beta_kernel

REDRAW = 0.1  # the share of V moves that draw afresh; the others reflect, which travels further


@inline
def _room(directions: Directions, row: int, reward: Floats) -> tuple[float, float]:
    """The interval of steps that keep every reward in [0, 1]."""
    effect, low, high = directions.effect, -1e300, 1e300
    k, stop = effect.start[row], effect.start[row + 1]
    while k < stop:
        to_zero = -reward[effect.column[k]] * directions.reciprocal[k]
        to_one = to_zero + directions.reciprocal[k]
        low, high = max(low, min(to_zero, to_one)), min(high, max(to_zero, to_one))
        k += np.uint32(1)
    return low, high


@kernel
def _log_beta_along(priors: Priors, effect: Rows, row: int, reward: Floats, step: float) -> float:
    """The log prior after a step. Multiplying first saves most of the logarithms."""
    total, below, above = 0.0, 1.0, 1.0
    for k in range(effect.start[row], effect.start[row + 1]):
        moved = reward[effect.column[k]] + step * effect.value[k]
        if not in_box(moved):
            return IMPOSSIBLE
        below, above = below * moved, above * (1.0 - moved)
        if min(below, above) < 1e-200 or k + 1 == effect.start[row + 1]:
            total += beta_kernel(log(below), log(above), priors.a, priors.b)
            below = above = 1.0
    return total


@inline
def _beta_step(priors: Priors, directions: Directions, row: int, reward: Floats, stream: Ints) -> float:
    """Slice sampling, shrinking from the walls."""
    low, high = _room(directions, row, reward)
    level = _log_beta_along(priors, directions.effect, row, reward, 0.0) - exponential(stream)
    for _ in range(100):
        step = low + (high - low) * uniform(stream)
        if _log_beta_along(priors, directions.effect, row, reward, step) > level:
            return step
        low, high = (step, high) if step < 0.0 else (low, step)
    return 0.0


@inline
def _normal_step(priors: Priors, effect: Rows, row: int, reward: Floats, stream: Ints, redraw: bool) -> float:
    pull = stiffness = 0.0
    k, stop = effect.start[row], effect.start[row + 1]
    while k < stop:
        pull += effect.value[k] * (priors.mean - reward[effect.column[k]])
        stiffness += effect.value[k] ** 2
        k += np.uint32(1)
    if not redraw:
        return 2.0 * pull / stiffness
    spread = math.sqrt(2.0 * exponential(stream) * priors.variance / stiffness)
    return pull / stiffness + spread * math.cos(2.0 * math.pi * uniform(stream))


@inline
def _add_row(target: Floats, scale: float, rows: Rows, row: int) -> None:
    """As vector.add_row, for rows too short to gain from vectorising."""
    k, stop = rows.start[row], rows.start[row + 1]
    while k < stop:
        target[rows.column[k]] += scale * rows.value[k]
        k += np.uint32(1)


@inline
def move_values(target: Target, walker: Walker) -> None:
    """Move V along each direction in turn, under the prior alone."""
    directions, priors, reward, stream = target.directions, target.priors, walker.now.reward, walker.stream
    redraw = uniform(stream) < REDRAW
    for row in range(directions.effect.start.size - 1):
        if is_uniform(priors):
            low, high = _room(directions, row, reward)
            step = low + (high - low) * uniform(stream) if redraw else low + high
        elif priors.bounded:
            step = _beta_step(priors, directions, row, reward, stream)
        else:
            step = _normal_step(priors, directions.effect, row, reward, stream, redraw)
        _add_row(reward, step, directions.effect, row)
        _add_row(walker.v, step, directions.members, row)


@inline
def restore_rewards(target: Target, walker: Walker) -> None:
    """Recompute r = V + gap - gamma P V, since stretching would let rounding errors grow without bound."""
    reward, gap, _ = walker.now
    for pair in range(reward.size):
        exact = walker.v[target.state[pair]] - row_dot(target.onward, pair, walker.v) + gap[pair]
        reward[pair] = min(max(exact, 1e-99), 1.0 - 2e-16) if target.priors.bounded else exact
