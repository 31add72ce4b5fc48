"""From a method's estimate to the tables and statements of a Fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from irlx.analysis.checks import check
from irlx.analysis.scores import held_out
from irlx.analysis.subjects import numbers_among
from irlx.data.study import Study
from irlx.files.output import plain
from irlx.fitting.assumptions import assumptions, used_settings
from irlx.fitting.compared import add_comparisons
from irlx.fitting.describe import Description, describe
from irlx.fitting.discount import mark_tied_weights
from irlx.fitting.gamma_check import gamma_check
from irlx.fitting.influence import prior_influence
from irlx.fitting.population import behaviour, held_out_scores, pooling_notes
from irlx.fitting.population_tables import add_population
from irlx.fitting.prepare import Recipe, Setup
from irlx.fitting.relative import Reference
from irlx.fitting.result import FORMAT_VERSION, Fit
from irlx.fitting.types import describe_types
from irlx.fitting.uncertainty import DRAWS_FOR_QUANTILES, Averages
from irlx.fitting.unseen import estimated_table, unseen_counts
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import one_draw
from irlx.methods import Estimate
from irlx.model.config import dump
from irlx.model.gamma_draws import weights_near
from irlx.model.parameters import TRANSITIONS
from irlx.model.population import OWN_NAMES, SCALED_NAMES
from irlx.model.priors.tilted import Tilted
from irlx.model.problem import Problem
from irlx.model.transition_uncertainty import widened
from irlx.model.types import SHARES, SWITCHING
from irlx.report.answer import answer, without_refuted_bounds
from irlx.version import VERSION

CHECKED_ROUTES = (
    500_000  # destinations times transitions: beyond it, one plan below gamma 1 costs many whole fits
)
UNMOVED = 0.9  # a posterior sd above this share of the prior's has learnt next to nothing


def assemble(
    study: Study,
    recipe: Recipe,
    setup: Setup,
    estimate: Estimate,
    reference: Reference | None,
    progress: Progress,
) -> Fit:
    mdp, method, model = study.mdp, recipe.method, estimate.model
    problem, unknowns, rng = setup.problem, setup.unknowns, np.random.default_rng(recipe.seed)
    found = (describe_types if problem.types else _describe_agent)(
        study, setup, estimate, reference, rng, progress
    )
    compared = add_comparisons(problem, found, rng, study)
    if recipe.gamma_stated or not study.mdp.routes or problem.planner.cost <= CHECKED_ROUTES:
        found.checks += gamma_check(study, setup, found.estimate, np.random.default_rng(recipe.seed))
    estimate, averages, tables, posterior = (
        found.estimate,
        found.averages,
        found.tables,
        found.estimate.posterior,
    )
    if posterior and unknowns.names and found.said["gamma_identified"] is False:
        found.said["not_identified"] += mark_tied_weights(tables["weights"], posterior)
    prior_scale = None
    if setup.survey and unknowns.names and unknowns.scale is not None:
        prior_scale = dict(zip(unknowns.names, 1 / unknowns.scale, strict=True))
    if study.observed is not None:
        tables["transitions"] = estimated_table(study)
    blocks = replace(problem, model=model or problem.model).parameters.blocks[1:]
    notes = [*estimate.notes, *study.notes, *pooling_notes(study, problem, method), *found.said["notes"]]
    scaled_by = "the data" if recipe.scale is None else "the features alone"
    summary: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "irlx_version": VERSION,
        "method": method.name,
        "gamma": problem.planner.gamma,
        "horizon": mdp.horizon,
        "memory": mdp.memory,
        "types": None,
        "estimated_transitions": unseen_counts(study),
        "reward": problem.basis.family,
        "seed": recipe.seed,
        "reference": reference and reference.name,
        "eta": None,
        **{b.name: estimate.values and estimate.values[b.name].tolist() for b in blocks},
        "log_likelihood": averages.log_likelihood,
        "comparisons": compared,
        **_criteria(estimate, averages, problem.counts.sum()),
        **_holdout(problem, study, found),
        "checks": found.checks,
        "rhat_max": posterior.diagnostics.rhat_max if posterior else None,
        "ess_min": posterior.diagnostics.ess_min if posterior else None,
        "divergences": posterior.diagnostics.divergences if posterior else None,
        "objections": list(posterior.diagnostics.objections) if posterior else [],
        "converged": estimate.converged,
        "steps": posterior.steps if posterior else None,
        "accept_rate": posterior.accept_rate if posterior else None,
        "decisions": int(problem.counts.sum()),
        "population": problem.population.kind if problem.population else "pooled",
        "subjects": len(study.decisions.subjects) or None,
        "states": len(mdp.states),
        "actions": len(mdp.actions),
        "unmoved_by_data": _unmoved(estimate),
        "settings": {"method": dump(method), **used_settings(problem, estimate)},
        "prior_scale": prior_scale,
        "feature_scale": None if unknowns.scale is None else unknowns.scale.tolist(),
        "assumptions": assumptions(problem, study, estimate, blocks, scaled_by if prior_scale else ""),
        **found.said,
        "notes": [*notes, *_precision(estimate, averages)],
    }
    if recipe.gamma == 0 and not recipe.gamma_stated:
        summary["gamma_identified"] = False
        summary["assumptions"]["gamma"] = "not needed, as no two actions of a state lead to different futures"
    draws: dict[str, Any] = {}
    arrays = {} if found.holdout is None else {"holdout": found.holdout}
    scale = np.ones(problem.basis.n_weights) if unknowns.scale is None else unknowns.scale
    if posterior:
        kept = posterior.draws
        draws = {"rewards" if unknowns.features is None else "weights": kept["weights"] / scale}
        draws |= {name: kept[name] for name in ("log_likelihood", *(b.name for b in blocks if b.free))}
        draws |= {
            name: kept[name] / scale[: kept[name].shape[-1]] if name in SCALED_NAMES else kept[name]
            for name in (*OWN_NAMES, SHARES, SWITCHING, TRANSITIONS)
            if name in kept
        }
    for name, shift in (estimate.shifts or {}).items():  # a spread's is of its logarithm
        arrays[f"shift.{name}"] = (
            shift / scale if name in ("weights", *SCALED_NAMES) and name != "spread" else shift
        )
    summary = without_refuted_bounds(plain(summary))
    if estimate.covariance is not None:
        arrays["covariance"] = estimate.covariance / scale / scale[:, None]
    return Fit(tables, summary, draws, answer(summary, tables), study, arrays)


def _describe_agent(
    study: Study,
    setup: Setup,
    estimate: Estimate,
    reference: Reference | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Description:
    """One agent, or the mean of a population with its subjects."""
    found = describe(study, setup, estimate, prior_influence, reference, rng, progress)
    problem, estimate, averages, held = setup.problem, found.estimate, found.averages, study.holdout
    if not (problem.population and (posterior := estimate.posterior)):
        found.checks = _checks(study, problem, estimate, averages, rng, progress)
        found.holdout = averages.log_policy[held.pair] if held else None
        return found
    own = behaviour(problem, study, posterior, estimate.shifts or {}, averages.log_policy, rng, progress)
    found.averages, found.checks = averages._replace(log_likelihood=own.log_likelihood), own.checks
    found.tables["policy"]["predicted"] = np.exp(own.log_policy[problem.dynamics.real])
    add_population(found, study, setup, reference)
    if held:
        found.holdout, said = held_out_scores(problem, study, posterior.pooled, rng, progress)
        found.joint = bool(numbers_among(held.subjects or ("",), study.decisions.subjects).min() < 0)
        found.said["notes"] += said
    return found


def _holdout(problem: Problem, study: Study, found: Description) -> dict[str, Any]:
    if (held := study.holdout) is None or (scores := found.holdout) is None:
        return {"holdout_log_likelihood": None, "holdout": None}
    joint = (problem.types.per if problem.types else "subject") if found.joint else None
    plan = None if problem.types else found.estimate.policy  # each type has its own
    said = held_out(problem.dynamics, problem.counts, held, scores, plan, joint)
    return {"holdout_log_likelihood": held.count @ scores, "holdout": said}


def _criteria(estimate: Estimate, averages: Averages, decisions: float) -> dict[str, Any]:
    if estimate.errors is None or averages.log_likelihood is None:
        return {"errors": None, "aic": None, "bic": None}
    deviance, k = -2 * averages.log_likelihood, estimate.errors.dimension
    return {
        "errors": estimate.errors._asdict(),
        "aic": deviance + 2 * k,
        "bic": deviance + k * np.log(decisions),
    }


def _checks(
    study: Study,
    problem: Problem,
    estimate: Estimate,
    averages: Averages,
    rng: np.random.Generator,
    progress: Progress,
) -> list[dict[str, Any]]:
    if estimate.model is None or estimate.values is None or not problem.counts.any():
        return []
    draws, shifts, assumed = averages.draws, estimate.shifts or {}, replace(problem, model=estimate.model)
    if not estimate.posterior and (study.features or not draws):  # a rough normal approximation is no misfit
        draws = one_draw(estimate.values)
        if shifts:
            draws = widened(
                assumed, {name: x.repeat(len(shifts["weights"]), 0) for name, x in draws.items()}, shifts, rng
            )
    progress(0, 1, "checking")
    policy = np.exp(averages.log_policy)
    return check(assumed, study.mdp, study.decisions, draws, shifts, policy, rng, features=study.features)


def _unmoved(estimate: Estimate) -> int | None:
    if not (estimate.posterior and estimate.model):
        return None
    (mean, sd), found = estimate.model.prior.moments(), estimate.posterior
    centre, spread = found.mean["weights"], found.sd["weights"]
    if isinstance(estimate.model.gamma_prior, Tilted):  # the prior's scales are those at the median gamma
        near = weights_near(found.pooled["weights"], found.pooled["gamma"])
        centre, spread = near.mean(axis=0), near.std(axis=0)
    return int(np.sum((spread > UNMOVED * sd) & (np.abs(centre - mean) < sd / 2)))


def _precision(estimate: Estimate, averages: Averages) -> list[str]:
    """Say where few draws, or none, stand behind a figure."""
    said, posterior = [], estimate.posterior
    if posterior and (kept := posterior.draws["log_likelihood"].size) < DRAWS_FOR_QUANTILES:
        said.append(f"Only {kept} draws were kept, so q05 and q95 are approximate: the mean -/+ 1.645 sd.")
    if 0 < averages.n_draws < DRAWS_FOR_QUANTILES:
        what = "Predictions" if posterior and posterior.p_optimal is not None else "p_optimal and predictions"
        said.append(f"{what} are rough: they rest on {averages.n_draws} draws.")
    if averages.n_draws and not posterior:
        said.append("Intervals and p_optimal come from the normal approximation at the maximum.")
    return said
