"""Lay out a problem, and a chain's start, as the forest sampler's kernels read them."""

import math

import numpy as np
from scipy import sparse

from irlx.arrays import Bools, Floats, Ints
from irlx.compiled.vector import as_rows
from irlx.methods.forest.layout import ROOT, Directions, Point, Pointers, Priors, Solver, Target, Walker
from irlx.model.priors import Beta, Gamma
from irlx.model.problem import Model, Problem

TRAPS_ABOVE = 0.96  # gamma
LARGE_ABOVE = 10_000  # states


def _priors(model: Model) -> Priors:
    prior, eta = model.prior, model.eta_prior
    mean, sd = prior.moments()
    beta = (True, prior.a, prior.b) if isinstance(prior, Beta) else (False, 0.0, 0.0)
    gamma = (eta.shape, eta.scale) if isinstance(eta, Gamma) else (0.0, 1.0)
    return Priors(*beta, mean, sd**2, *gamma)


def _directions(rise: sparse.csr_array) -> Directions:
    """Each state alone, then all together. `rise` (n, S) is the rewards' derivative by V."""
    n_states = rise.shape[1]
    everywhere = sparse.csr_array(np.ones((1, n_states)))
    members = sparse.vstack([sparse.eye_array(n_states, format="csr"), everywhere], format="csr")
    effect = sparse.csr_array(members @ rise.T)
    effect.data[np.abs(effect.data) < 1e-100] = 0  # their reciprocals could overflow
    effect.eliminate_zeros()
    effect.sort_indices()
    return Directions(as_rows(members), as_rows(effect), 1 / effect.data)


def _tails(rows: sparse.csr_array) -> Floats:
    """For each entry, the sum of its row from there on."""
    tail, lengths = np.empty_like(rows.data), np.diff(rows.indptr)
    for length in np.unique(lengths):
        backwards = rows.indptr[1:][lengths == length, None] - 1 - np.arange(length)
        tail[backwards] = np.cumsum(rows.data[backwards], axis=1)
    return tail


def count_terms(state: Ints, counts: Floats) -> dict[str, Floats]:
    """The fields of a Target that depend on the counts."""
    visits = np.bincount(state, counts).astype(float)
    share = (counts + 0.5) / np.bincount(state, counts + 0.5)[state]
    information, per_visit = visits[state] * share * (1 - share), 1 / np.maximum(visits, 1e-50)[state]
    return {"counts": counts, "visits": visits, "per_visit": per_visit, "information": information}


def as_target(problem: Problem) -> Target:
    """Terminal states are worth 0, so entering one counts as ending the episode."""
    dynamics, gamma, priors = problem.dynamics, problem.planner.gamma, _priors(problem.model)
    live, real = ~dynamics.terminal, dynamics.real
    onward = gamma * sparse.csr_array(dynamics.continuing[real][:, live]).sorted_indices()
    state, counts = (np.cumsum(live) - 1)[dynamics.state[real]], problem.counts[real].astype(float)
    terms = count_terms(state, counts)
    visits = terms["visits"]
    own_state = sparse.csr_array((np.ones(len(state)), (np.arange(len(state)), state)))
    level = 1 - onward.sum(axis=1)  # the rewards if every Q is 1
    centre_value = priors.mean * level.sum() / (level @ level)
    return Target(
        first_pair=np.searchsorted(state, np.arange(len(visits) + 1)).astype(np.uint32),
        state=state.astype(np.uint32),
        onward=as_rows(onward),
        tail=np.minimum(_tails(onward), gamma),
        gamma=gamma,
        credit=64 * len(visits),
        large=len(visits) > LARGE_ABOVE,
        directions=_directions(own_state - onward),
        centre=centre_value * level,
        centre_value=centre_value,
        priors=priors,
        **terms,
    )


def _solver(problem: Problem) -> Solver:
    """Solves are spaced out so that they cost no more than the sweeps between them."""
    planner, dynamics = problem.planner.fresh(), problem.dynamics
    work = planner.work
    period = 2 + work.factor.cost // 10 if planner.gamma > TRAPS_ABOVE and work.factor.order.size else 0
    states, pairs = np.flatnonzero(~dynamics.terminal), np.flatnonzero(dynamics.real)
    return Solver(period, planner.process, work.factor, states, pairs, work.policy, work.v, work.scratch)


def settle(problem: Problem, target: Target, walker: Walker, reward: Floats) -> None:
    """Put the walker at these rewards (n,). Its pointers must then be drawn afresh."""
    priors = target.priors
    if priors.bounded:
        reward = np.clip(reward, 1e-99, 1 - 2e-16)
    q = problem.planner.fresh().optimal_q(problem.basis.reward(reward))[problem.dynamics.real]
    best = np.lexsort((q, target.state))[target.first_pair[1:] - 1]
    gap = np.minimum(q - q[best][target.state], -1e-12 * math.sqrt(priors.variance))
    gap[best] = 0
    walker.now.reward[:], walker.now.gap[:], walker.v[:], walker.best[:] = reward, gap, q[best], best


def new_walker(problem: Problem, target: Target, shunned: Bools, rng: np.random.Generator) -> Walker:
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
        forest=Pointers(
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
    settle(problem, target, walker, reward)
    return walker
