"""What estimated transitions add to a fit: wider intervals, and marks on what rests on a guess."""

from dataclasses import replace

import numpy as np
import pandas as pd

from irlx.analysis.belief import batches, spread_out
from irlx.analysis.subjects import Everyone
from irlx.arrays import Floats
from irlx.files.study import Study
from irlx.files.transitions import transitions_table
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import LOG_LIKELIHOOD, Posterior, Values
from irlx.methods import Estimate
from irlx.model.doubt import added_covariance, links, shifts_for, widened
from irlx.model.geometry.peaks import invert
from irlx.model.geometry.surface import Surface, visited_pairs
from irlx.model.problem import Problem

PLANNED_TRANSITIONS, FEWEST_PLANS, MOST_PLANS = 100_000_000, 200, 2000
KEPT_VALUES = 25_000_000
UNSHIFTED = (LOG_LIKELIHOOD, "correlation")


def with_doubt(
    problem: Problem, estimate: Estimate, rng: np.random.Generator, progress: Progress
) -> Estimate:
    """`model.doubt` has the mathematics. At gamma 0 the transitions bear on no choice."""
    if not (problem.dynamics.doubt and problem.planner.gamma and estimate.model):
        return estimate
    problem = replace(problem, model=estimate.model)
    if posterior := estimate.posterior:
        shifts = _of_posterior(problem, posterior, progress)
        found = Estimate.from_posterior(problem, _widened(problem, posterior, shifts, rng))
        return replace(found, notes=estimate.notes, converged=estimate.converged, shifts=shifts)
    if estimate.covariance is None:
        return estimate
    moves = _of_maximum(problem, estimate)
    return replace(
        estimate, covariance=estimate.covariance + added_covariance(moves), shifts={"weights": moves}
    )


def _of_maximum(problem: Problem, estimate: Estimate) -> Floats:
    assert estimate.values and estimate.weights is not None and problem.dynamics.doubt
    eta, features = float(estimate.values["eta"]), problem.basis.family == "features"
    surface = Surface.of_features(problem, eta) if features else Surface.penalised(problem, eta)
    surface = replace(surface, origin=estimate.weights)
    local = surface.local(here := np.zeros(surface.size))
    response = local.jacobian.T @ invert(local.curvature, here)[0] @ surface.basis.T
    values = {"weights": np.tile(estimate.weights, (len(problem.dynamics.doubt.draws), 1))}
    shifts = shifts_for(
        problem, problem, lambda x: problem.log_policy(**x), values, lambda dn: {"weights": dn @ response}
    )
    return shifts["weights"]


def _of_posterior(problem: Problem, posterior: Posterior, progress: Progress) -> Values:
    assert problem.dynamics.doubt and problem.decisions
    everyone = Everyone.of(problem, problem.decisions) if problem.population else None
    agent = everyone.problem if everyone else problem
    log_policy = everyone.log_policy if everyone else lambda values: problem.log_policy(**values)
    visited = visited_pairs(agent)
    size = min(PLANNED_TRANSITIONS // agent.planner.cost, KEPT_VALUES // visited.sum())
    draws = spread_out(posterior.pooled, int(np.clip(size, FEWEST_PLANS, MOST_PLANS)))
    parts = batches(draws, len(visited), progress, "doubt about the transitions")
    scores = np.vstack([np.maximum(log_policy(batch)[:, visited], -700) for batch in parts])
    scores = (scores - scores.mean(axis=0)) / len(scores)
    fixed = {block.name for block in problem.parameters.blocks if not block.free}
    linked = {
        name: links(problem, name)[0](x) for name, x in draws.items() if name not in (*UNSHIFTED, *fixed)
    }

    def response(changes: Floats) -> Values:
        gains = changes[:, visited] @ scores.T
        return {name: np.tensordot(gains, x, 1) for name, x in linked.items()}

    picks = np.linspace(0, len(scores) - 1, len(problem.dynamics.doubt.draws)).astype(int)
    shifts = shifts_for(problem, agent, log_policy, {name: x[picks] for name, x in draws.items()}, response)
    # The draws heed no choice, though choices also show where actions lead. So their mean shift is an upper bound,
    # and each takes another share of it.
    shares = np.r_[0, np.linspace(0, 1, len(picks) - 1)]
    return {name: x - np.multiply.outer(shares, x[1:].mean(axis=0)) for name, x in shifts.items()}


def _widened(problem: Problem, posterior: Posterior, shifts: Values, rng: np.random.Generator) -> Posterior:
    """The means and sds are over more steps than were kept, so they are moved and not replaced."""
    old, lead = posterior.pooled, posterior.draws[LOG_LIKELIHOOD].shape
    new, mean, sd = widened(problem, old, shifts, rng), dict(posterior.mean), dict(posterior.sd)
    for name in shifts:
        change = new[name] - old[name]
        moved = mean[name] + change.mean(axis=0)
        mean[name] = np.clip(moved, new[name].min(axis=0), new[name].max(axis=0))
        sd[name] = np.sqrt(
            np.maximum(sd[name] ** 2 + new[name].var(axis=0) - old[name].var(axis=0), change.var(axis=0))
        )
    draws = {name: x.reshape(*lead, *x.shape[1:]) for name, x in new.items()}
    return replace(posterior, draws=draws, mean=mean, sd=sd, p_optimal=None)


def unseen_columns(problem: Problem, study: Study, policy: Floats) -> dict[str, Floats]:
    """For each pair: its steps seen, and the discounted chance that it, and then `policy`, takes one with none."""
    assert study.observed is not None
    planner, dynamics = problem.planner, problem.dynamics
    observed = study.observed[study.mdp.origin.pair]
    unseen = (observed == 0) & dynamics.real
    ahead = planner.solve(policy * ~unseen, dynamics.sum_by_state(policy * unseen))
    chance = np.where(unseen, 1, planner.gamma * (dynamics.continuing @ ahead)).clip(0, 1)
    return {"observed": observed.astype(np.int64), "rests_on_unseen": chance}


def estimated_table(study: Study) -> pd.DataFrame:
    assert study.observed is not None
    root, table = study.mdp.given, transitions_table(study.mdp.given)
    return table.assign(
        observed=np.repeat(study.observed, np.diff(root.dynamics.continuing.indptr)).astype(np.int64)
    )


def unseen_counts(study: Study) -> dict[str, int] | None:
    if study.observed is None:
        return None
    observed = study.observed[study.mdp.given.dynamics.real]
    return {"steps": int(observed.sum()), "pairs": len(observed), "unseen": int(np.sum(observed == 0))}
