"""What estimated transitions add to a fit: wider intervals, and objections to what rests on a guess."""

from dataclasses import replace

import numpy as np

from irlx.analysis.draws import batches, spread_out
from irlx.arrays import Floats, Ints
from irlx.fitting.describe import Fitting
from irlx.fitting.discount import representative
from irlx.fitting.guesses import guess_objection
from irlx.fitting.uncertainty import simulated_weights
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import LOG_LIKELIHOOD, Posterior, Values
from irlx.methods import Estimate
from irlx.model.assumptions import LOGIT_AGENTS
from irlx.model.generative import GenerativeModel
from irlx.model.geometry.peaks import invert
from irlx.model.geometry.surface import Surface, visited_pairs
from irlx.model.geometry.survey import DROP
from irlx.model.parameters import TRANSITIONS
from irlx.model.problem import Problem
from irlx.model.refit import Refit, units_at
from irlx.model.transition_uncertainty import (
    GAIN,
    added_covariance,
    kept_finite,
    links,
    shifted,
    shifts_for,
    widened,
)
from irlx.model.variation import CHANCES, SUBJECT_TYPE

PLANNED_TRANSITIONS, FEWEST_PLANS, MOST_PLANS = 100_000_000, 200, 2000
KEPT_VALUES = 25_000_000
REFITTED_UP_TO = 40  # weights: a step of `Refit` takes a plan for each
BOUNDING_DRAWS, OUTWARDS = 40, np.r_[0, np.geomspace(0.03, 30, 25)]  # times the size of a bound
FLAT = 1e3  # standard errors, as the sd of a prior that stands for none
UNSHIFTED = (LOG_LIKELIHOOD, "correlation", SUBJECT_TYPE, *CHANCES)
LONG_TAILS = (
    "A weight shows only through a small and uncertain difference between transitions, so it has long tails. Read its "
    "interval, and not its estimate or sd. More steps, or --transitions, would narrow it."
)


def with_transition_uncertainty(work: Fitting, counts: Floats) -> Estimate:
    """`model.transition_uncertainty` has the mathematics. At gamma 0 the transitions bear on no choice.

    The policy and `values` stay those of the mean transitions, which they are used with. `counts` (K, outcomes) are
    each type's, in the model's own outcomes.
    """
    model, estimate, rng, progress = work.model, work.given, work.rng, work.progress
    problem, each = model.problem, model.pool(counts)
    if not (problem.dynamics.uncertainty and problem.planner.gamma and estimate.model):
        return estimate
    problem = problem.with_counts(problem.variation.stacked(each))
    few = problem.basis.n_weights <= REFITTED_UP_TO and type(problem.model.agent) in LOGIT_AGENTS
    if few and problem.basis.family == "features" and estimate.values and problem.counts.any():
        for own, values in zip(each, model.variation.each(estimate.values), strict=True):
            if objection := guess_objection(*problem.with_counts(own).tangent(values)):
                estimate = _with_objection(estimate, objection)
    if posterior := estimate.posterior:
        if few and not (
            problem.model.written and any(problem.variation)
        ):  # a refit would untie what they share
            shifts, which = _refit_posterior(problem, posterior, work)
            moved = shifted(problem, posterior.pooled, shifts, which, -1)
            moved[TRANSITIONS] = np.asarray(which)
            moved = kept_finite(problem, posterior.pooled, moved)
        else:
            shifts = _of_posterior(model, counts, posterior, progress)
            moved = widened(problem, posterior.pooled, shifts, rng)
        estimate = replace(estimate, posterior=(posterior := _with_draws(posterior, moved, shifts)))
        estimate = _with_shifts(problem, estimate, shifts)
        posterior, notes = representative(posterior) if problem.model.gamma else (posterior, [])
        said = tuple(dict.fromkeys([*estimate.notes, *notes]))
        return replace(estimate, weights=posterior.mean["weights"], posterior=posterior, notes=said)
    if estimate.covariance is None:
        return estimate
    shifts = (
        _refit_maximum(problem, estimate, progress)
        if few or problem.model.written
        else _of_maximum(problem, estimate)
    )
    covariance = estimate.covariance + added_covariance(shifts["weights"])
    limits = _limits(problem, estimate, shifts)
    return _with_shifts(problem, replace(estimate, covariance=covariance, limits=limits), shifts)


def _with_objection(estimate: Estimate, objection: str) -> Estimate:
    if not (posterior := estimate.posterior):
        return replace(estimate, converged=False, objections=(objection,), notes=(objection, *estimate.notes))
    return replace(estimate, converged=False, posterior=posterior.objecting(objection))


def _limits(problem: Problem, estimate: Estimate, shifts: Values) -> Floats | None:
    """A weight's one bound, moved out until nine in ten draws of the transitions rule out what lies beyond it.

    An action that nobody takes may be dear, or it may only lead somewhere bad.
    """
    if estimate.limits is None or estimate.weights is None:
        return None
    limits, draws = estimate.limits.copy(), np.arange(1, min(len(shifts["weights"]), 1 + BOUNDING_DRAWS))
    for j, side in zip(*np.nonzero(np.isfinite(limits)), strict=True):
        size = abs(limits[j, side]) or abs(estimate.weights[j])
        trials = np.r_[estimate.weights[j], limits[j, side] + (2 * side - 1) * size * OUTWARDS]
        weights = np.repeat((estimate.weights - shifts["weights"][draws])[:, None], len(trials), axis=1)
        weights[..., j] = trials
        log_densities = problem.log_likelihood(weights, **{TRANSITIONS: draws[:, None] * 1.0})
        allowed = np.mean(log_densities[:, 1:] > log_densities[:, :1] - DROP, axis=0) > 0.1
        beyond = np.r_[trials[1:], (2 * side - 1) * np.inf]
        limits[j, side] = beyond[np.flatnonzero(allowed).max(initial=-1) + 1]
    return limits


def _with_shifts(problem: Problem, estimate: Estimate, shifts: Values) -> Estimate:
    """And a note, if they give a feature's weight long tails. A normal 90% interval is 3.3 sd wide."""
    estimate = replace(estimate, shifts=shifts)
    if problem.basis.family != "features":
        return estimate
    draws = estimate.posterior.pooled["weights"] if estimate.posterior else simulated_weights(estimate)
    assert draws is not None
    sd, width = draws.std(axis=0), np.ptp(np.quantile(draws, [0.05, 0.95], axis=0), axis=0)
    long = (2.5 * sd > width) & (2 * shifts["weights"].std(axis=0) > sd)
    return replace(estimate, notes=(*estimate.notes, LONG_TAILS)) if long.any() else estimate


def _refit_posterior(problem: Problem, posterior: Posterior, work: Fitting) -> tuple[Values, Ints]:
    """The shifts, with a row for each draw, and that row. A population's subjects move as its mean agent does."""
    assert problem.dynamics.uncertainty
    draws, count = posterior.pooled, len(problem.dynamics.uncertainty.draws) - 1
    log_units, rng, progress = work.setup.log_units, work.rng, work.progress
    refit, points = Refit.of_draws(problem, draws, log_units)
    # Draws that share transitions are extrapolated from one of them, so they must be near in gamma.
    order = np.argsort(draws["gamma"]) if problem.model.gamma else rng.permutation(len(points))
    which, moved, k = np.zeros(len(points), np.int64), points.copy(), problem.basis.n_weights
    blocks = [slice(j * k, (j + 1) * k) for j in range(problem.variation.classes.count)]
    gains, each = np.tile(np.eye(k), (count + 1, 1, 1)), -(-len(points) // count)
    for draw, group in enumerate(np.array_split(order, min(count, len(order))), 1):
        progress(draw, count, "uncertain transitions")
        if anchor := refit.anchor(points[group[len(group) // 2]]):
            centre, gain = refit.solve(anchor, draw)
            moved[group] = centre + (points[group] - anchor.x) @ gain.T
            gains[draw] = np.mean([gain[at, at] for at in blocks], axis=0)
            which[group] = draw + count * np.arange(len(group))
    new = {name: x for name, x in refit.named(moved).items() if name in refit.free}
    gain = gains[np.where(which, 1 + (which - 1) % count, 0)]
    after, before = (units_at(log_units, x).reshape(len(gain), -1, k)[:, :1] for x in (new, draws))
    new |= problem.variation.following(draws, new["weights"], after.mT * gain / before)
    shifts: Values = {name: np.zeros((1 + count * each, *x.shape[1:])) for name, x in new.items()}
    for name, x in new.items():
        out = links(problem, name)[0]
        shifts[name][which] = out(draws[name]) - out(x)
    return shifts, which


def _refit_maximum(problem: Problem, estimate: Estimate, progress: Progress) -> Values:
    """The weights that have no standard error stay where they are."""
    assert estimate.values and estimate.weights is not None and estimate.covariance is not None
    assert problem.dynamics.uncertainty
    rows, k = len(problem.dynamics.uncertainty.draws), len(estimate.weights)
    known = estimate.covariance.diagonal() > 0
    shifts: Values = {"weights": np.zeros((rows, k)), GAIN: np.tile(np.eye(k), (rows, 1, 1))}
    best, sd = estimate.weights[known], np.sqrt(estimate.covariance.diagonal()[known])
    mean, scale = (best, FLAT * sd) if problem.basis.family == "features" else problem.model.prior.moments()
    refit = Refit(problem, estimate.values, {"weights": known}, sd, scale + 0 * sd, best - mean, linked=False)
    if known.any() and (anchor := refit.anchor(best)):
        for draw in range(1, rows):
            progress(draw, rows, "uncertain transitions")
            centre, gain = refit.solve(anchor, draw)
            shifts["weights"][draw, known] = best - centre
            shifts[GAIN][draw][np.ix_(known, known)] = gain * sd / sd[:, None]
    return shifts


def _of_maximum(problem: Problem, estimate: Estimate) -> Values:
    assert estimate.values and estimate.weights is not None and problem.dynamics.uncertainty
    eta, features = float(estimate.values["eta"]), problem.basis.family == "features"
    surface = Surface.of_features(problem, eta) if features else Surface.penalised(problem, eta)
    surface = replace(surface, origin=estimate.weights)
    local = surface.local(here := np.zeros(surface.size))
    moves = invert(local.curvature, here)[0] @ surface.basis.T
    gain, sd = local.jacobian.T @ moves, np.sqrt(np.sum(surface.basis * moves.T, axis=1))
    values = {"weights": np.tile(estimate.weights, (len(problem.dynamics.uncertainty.draws), 1))}

    def log_policy(x: Values) -> Floats:
        return problem.log_policy(**x)[:, None]

    return shifts_for(
        problem, problem, log_policy, values, {"weights": sd}, lambda dn: {"weights": dn[:, 0] @ gain}
    )


def _of_posterior(model: GenerativeModel, counts: Floats, posterior: Posterior, progress: Progress) -> Values:
    problem, agent, log_policy = model.problem, model.agent.with_counts(counts), model.log_policies
    assert problem.dynamics.uncertainty
    visited = visited_pairs(agent)
    size = min(PLANNED_TRANSITIONS // model.cost, KEPT_VALUES // visited.sum())
    draws = spread_out(posterior.pooled, int(np.clip(size, FEWEST_PLANS, MOST_PLANS)))
    parts = batches(draws, visited.size, progress, "uncertain transitions")
    scores = np.vstack([np.maximum(log_policy(batch)[:, visited], -700) for batch in parts])
    scores = (scores - scores.mean(axis=0)) / len(scores)
    fixed = {*UNSHIFTED, *problem.parameters.fixed}
    linked = {name: links(problem, name)[0](x) for name, x in draws.items() if name not in fixed}

    def response(changes: Floats) -> Values:
        gains = changes[:, visited] @ scores.T
        return {name: np.tensordot(gains, x, 1) for name, x in linked.items()}

    picks = np.linspace(0, len(scores) - 1, len(problem.dynamics.uncertainty.draws)).astype(int)
    values = {name: x[picks] for name, x in draws.items()}
    sd = {name: x.std(axis=0) for name, x in linked.items()}
    return shifts_for(problem, agent, log_policy, values, sd, response)


def _with_draws(posterior: Posterior, new: Values, shifts: Values) -> Posterior:
    """The means and sds are over more steps than were kept, so they are moved and not replaced."""
    old, lead = posterior.pooled, posterior.draws[LOG_LIKELIHOOD].shape
    mean, sd = dict(posterior.mean), dict(posterior.sd)
    for name in shifts:
        change = new[name] - old[name]
        moved = mean[name] + change.mean(axis=0)
        mean[name] = np.clip(moved, new[name].min(axis=0), new[name].max(axis=0))
        before, after = old[name].var(axis=0), new[name].var(axis=0)
        sd[name] = np.sqrt(np.maximum(sd[name] ** 2 - before, -after / 2) + after)
    draws = {name: x.reshape(*lead, *x.shape[1:]) for name, x in new.items()}
    return replace(posterior, draws=draws, mean=mean, sd=sd, p_optimal=None)
