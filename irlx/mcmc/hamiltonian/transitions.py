"""Transitions for any density: jumps to points drawn from a proposal, then one Hamiltonian trajectory.

The trajectory takes its mass matrix from a component c, picked with its share r(c | x) of the proposal at the start. It
is accepted on the change in energy and in log r(c | x), which keeps the density whatever the proposal is. At heat h the
target is density^h * normal^(1 - h), with a standard normal.

Beyond a wall, a reflection of the momentum takes the place of the kick. Like a kick it depends on the position alone,
keeps volume and can be reversed, so any normal would be valid. For the same reason a rough gradient serves between a
trajectory's ends, where the density is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, ROUGH, VALUE, call
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import add_scaled, copy, dot
from irlx.mcmc.hamiltonian.proposal import MixtureProposal, correlate, locate, pick, propose

DIVERGENT = 1000.0  # nats of energy gained
FINER = 8  # a fine trajectory has steps this many times shorter
TALLIES = ACCEPTED, DIVERGED, CRAMPED, GRADIENTS, JUMPS, LANDED = range(6)


class Moves(NamedTuple):
    heat: float
    jumps: int  # before each trajectory
    time: float  # of a trajectory on average, in units of its component
    max_leaps: int  # 0 for no trajectory
    aim: float  # the acceptance rate to tune the steps to; 0 leaves them, as a valid Markov chain must
    fine: float  # the share of fine trajectories, which reach places too narrow for the others


class HMCState(NamedTuple):
    """One chain's closures, tuning and scratch. A point is x (d,), the log density, its gradient, and a record."""

    density: Ints
    own_move: Ints  # empty if the density has none
    step: Floats  # (K,)
    tuned: Floats  # (K,) trajectories that have tuned each step
    tallies: Floats
    trial: Floats  # a point
    momentum: Floats  # (d,)
    velocity: Floats  # (d,)
    along: Floats  # (rank,)
    standard: Floats  # (K * d,)
    chances: Floats  # (2, K) of the components, at the point and at the trial
    uniforms: Floats  # uniform draws for `own_move`


@inline
def _evaluate(state: HMCState, point: Floats, wanted: int) -> None:
    d = state.momentum.size
    point[d] = call(state.density, point[:d], point[d + 1 :], wanted)


@inline
def _log_density(point: Floats, d: int, heat: float) -> float:
    return point[d] if heat == 1.0 else heat * point[d] - 0.5 * (1.0 - heat) * dot(point[:d], point[:d])


@inline
def _draw_normal(v: Floats, rng: np.random.Generator) -> float:
    """Fill v, and return its squared length."""
    for j in range(v.size):
        v[j] = rng.standard_normal()
    return dot(v, v)


@kernel
def _jump(
    state: HMCState, proposal: MixtureProposal, moves: Moves, point: Floats, rng: np.random.Generator
) -> bool:
    """Independence Metropolis steps. True if any moved, which leaves the gradient out of date."""
    trial, chances, d, moved = state.trial, state.chances[1], state.velocity.size, False
    weight = _log_density(point, d, moves.heat) - locate(proposal, point, chances, state.standard)
    for _ in range(moves.jumps):
        propose(proposal, trial, state.velocity, state.along, rng)
        _evaluate(state, trial, VALUE)
        proposed = _log_density(trial, d, moves.heat) - locate(proposal, trial, chances, state.standard)
        state.tallies[JUMPS] += 1.0
        if math.log(rng.random()) < proposed - weight:
            copy(point, trial)
            weight, moved = proposed, True
            state.tallies[LANDED] += 1.0
    return moved


@inline
def _kick(state: HMCState, proposal: MixtureProposal, component: int, heat: float, size: float) -> None:
    """Add the force at the trial point to the momentum, and set the velocity."""
    p, v, d, scale = state.momentum, state.velocity, state.velocity.size, proposal.scale[component]
    x, g = state.trial[:d], state.trial[d + 1 :]
    for j in range(d):
        p[j] += size * (heat * g[j] - (1.0 - heat) * x[j])
        v[j] = scale[j] * p[j]
    correlate(proposal, component, v, state.along, 1.0)
    for j in range(d):
        v[j] *= scale[j]


@kernel
def _reflect(state: HMCState, proposal: MixtureProposal, component: int) -> None:
    """In the wall whose normal stands for the gradient at the trial point. It spoils the velocity."""
    p, v, d, scale = state.momentum, state.velocity, state.velocity.size, proposal.scale[component]
    normal, length = state.trial[d + 1 : 2 * d + 1], 1e-300
    outward = dot(normal, v)
    for j in range(d):
        v[j] = scale[j] * normal[j]
    correlate(proposal, component, v, state.along, 1.0)
    for j in range(d):
        length += scale[j] * normal[j] * v[j]
    add_scaled(p, -2.0 * outward / length, normal)


@inline
def _is_cramped(
    state: HMCState, proposal: MixtureProposal, component: int, point: Floats, rng: np.random.Generator
) -> bool:
    """Whether even a fine step is unstable here: the density falls steeply both ways, unlike at a cliff's edge."""
    trial, v, highest = state.trial, state.velocity, -math.inf
    _draw_normal(v, rng)
    correlate(proposal, component, v, state.along, 0.5)
    for way in range(-1, 2, 2):
        for j in range(v.size):
            trial[j] = point[j] + way * state.step[component] / FINER * proposal.scale[component, j] * v[j]
        _evaluate(state, trial, VALUE)
        highest = max(highest, trial[v.size])
    return highest < point[v.size] - 2.0


@kernel
def _trajectory(
    state: HMCState, proposal: MixtureProposal, moves: Moves, point: Floats, rng: np.random.Generator
) -> None:
    """Leapfrog for a random time, and accept or reject."""
    trial, p, v = state.trial, state.momentum, state.velocity
    here, there = state.chances[0], state.chances[1]
    component, d = 0, p.size
    if here.size > 1:
        locate(proposal, point, here, state.standard)
        component = pick(here, rng.random())
    before = _log_density(point, d, moves.heat) - 0.5 * _draw_normal(p, rng)
    correlate(proposal, component, p, state.along, -0.5)
    for j in range(d):
        p[j] /= proposal.scale[component, j]
    copy(trial, point)
    # Random steps and times avoid resonance, and let the chain leave places where the curvature is high.
    size = state.step[component] * (0.7 + 0.6 * rng.random())
    leaps = 1 + int(min(moves.time / size, moves.max_leaps) * (0.6 + 0.8 * rng.random()))
    if rng.random() < moves.fine:
        size, leaps = size / FINER, 2 * leaps
    for leap in range(leaps + 1):
        kick = size if 0 < leap < leaps else 0.5 * size
        if math.isnan(trial[d]):
            _reflect(state, proposal, component)
            kick = 0.0
        _kick(state, proposal, component, moves.heat, kick)
        if leap < leaps:
            for j in range(d):
                trial[j] += size * v[j]
            _evaluate(state, trial, GRADIENT | (ROUGH if leap + 1 < leaps else VALUE))
            state.tallies[GRADIENTS] += 1.0
            if trial[d] == -math.inf:
                break
    change = _log_density(trial, d, moves.heat) - 0.5 * dot(p, v) - before
    chance = math.exp(min(change, 0.0)) if change > -DIVERGENT else 0.0
    state.tallies[ACCEPTED] += chance
    if not (change > -DIVERGENT or math.isnan(trial[d])):
        state.tallies[DIVERGED] += 1.0
        state.tallies[CRAMPED] += not moves.fine or _is_cramped(state, proposal, component, point, rng)
    if moves.aim:
        gain = 1.5 / (1.0 + state.tuned[component] / 4)
        step = state.step[component] * math.exp(gain * (chance - moves.aim))
        state.step[component] = min(step, 2.0 * moves.time)
        state.tuned[component] += 1.0
    if chance and here.size > 1:
        locate(proposal, trial, there, state.standard)
        chance = math.exp(min(change, 700.0)) * there[component] / here[component]
    if rng.random() < chance:
        copy(point, trial)


@kernel
def move(
    state: HMCState,
    proposal: MixtureProposal,
    moves: Moves,
    points: Floats,
    chained: bool,
    rng: np.random.Generator,
) -> None:
    """Move each row of `points` once: from its own x or, if `chained`, from where the row before it ended.

    With neither jumps nor leaps, it only fills in each row from its x.
    """
    d = state.momentum.size
    for i in range(points.shape[0]):
        point, stale = points[i], not (moves.jumps or moves.max_leaps)
        if chained and i:
            copy(point, points[i - 1])
        if state.own_move.size and moves.heat == 1.0:
            for j in range(state.uniforms.size):
                state.uniforms[j] = rng.random()
            stale |= call(state.own_move, point[:d], state.uniforms, VALUE) > 0.0
        if stale:
            _evaluate(state, point, GRADIENT | VALUE)
        if moves.jumps and _jump(state, proposal, moves, point, rng):
            _evaluate(state, point, GRADIENT | VALUE)
        if moves.max_leaps:
            _trajectory(state, proposal, moves, point, rng)
