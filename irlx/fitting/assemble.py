"""From a method's estimate to the tables and statements of a Fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from irlx.analysis.checks import check
from irlx.analysis.scores import held_out
from irlx.arrays import Floats
from irlx.data.study import Study
from irlx.files.output import plain
from irlx.fitting.agents import describe_agents
from irlx.fitting.assumptions import assumptions, used_settings
from irlx.fitting.choose_variation import pooling_notes
from irlx.fitting.compared import add_comparisons
from irlx.fitting.describe import Description
from irlx.fitting.discount import gamma_doubt, mark_tied_weights
from irlx.fitting.gamma_check import gamma_check
from irlx.fitting.holdout import held_out_scores
from irlx.fitting.prepare import Recipe, Setup
from irlx.fitting.relative import Reference
from irlx.fitting.result import FORMAT_VERSION, Fit
from irlx.fitting.uncertainty import DRAWS_FOR_QUANTILES, Averages, scalar_summary
from irlx.fitting.unseen import estimated_table, unseen_counts
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import one_draw
from irlx.methods import Estimate
from irlx.model.config import dump
from irlx.model.gamma_draws import weights_near
from irlx.model.generative import GenerativeModel
from irlx.model.parameters import TRANSITIONS
from irlx.model.population import SCALED_NAMES
from irlx.model.priors.tilted import Tilted
from irlx.model.problem import Problem
from irlx.model.transition_uncertainty import narrowed, widened
from irlx.model.variation import NAMES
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
    mdp, method, unknowns, rng = study.mdp, recipe.method, setup.unknowns, np.random.default_rng(recipe.seed)
    problem, given = replace(setup.problem, model=estimate.model or setup.problem.model), estimate
    model = GenerativeModel(problem, walks=not study.decisions.independent)
    found, policies = describe_agents(model, study, setup, given, reference, rng, progress)
    estimate, averages = found.estimate, found.averages
    tables, posterior = found.tables, found.estimate.posterior
    point = given.values or {}
    if given.posterior and any(problem.variation):
        point = problem.variation.at_mean(given.posterior.pooled, given.posterior.mean)
    log_likelihood = model.log_likelihood(point) if point else None
    checks = _checks(model, study, found, policies, rng, progress)
    held = _holdout(problem, study, found, rng, progress)
    compared, more = add_comparisons(model, study, found, point, rng)
    if recipe.gamma_stated or not study.mdp.routes or problem.planner.cost <= CHECKED_ROUTES:
        more += gamma_check(study, setup, estimate, np.random.default_rng(recipe.seed))
    if unsure := gamma_doubt(problem, estimate, setup.profile):
        found.said["warnings"].append(unsure)
        found.said["not_identified"].append("Gamma: see the warning above.")
        found.said["not_identified"] += (
            mark_tied_weights(tables["weights"], posterior) if posterior and unknowns.names else []
        )
    prior_scale = None
    if setup.survey and unknowns.names and unknowns.scale is not None:
        prior_scale = dict(zip(unknowns.names, 1 / unknowns.scale, strict=True))
    if study.observed is not None:
        tables["transitions"] = estimated_table(study)
    blocks = problem.variation.parameters(problem.parameters).blocks[1 : len(problem.parameters.blocks)]
    notes = [*estimate.notes, *study.notes, *pooling_notes(study, problem, method), *found.said["notes"]]
    scaled_by = "the data" if recipe.scale is None else "the features alone"
    summary: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "irlx_version": VERSION,
        "method": method.name,
        "model": recipe.specification._replace(model=estimate.model).dump(problem),
        "gamma": problem.planner.gamma,
        "gamma_identified": not unsure if problem.model.gamma else None,
        "horizon": mdp.horizon,
        "memory": mdp.memory,
        "types": None,
        "estimated_transitions": unseen_counts(study),
        "reward": problem.basis.family,
        "seed": recipe.seed,
        "reference": reference and reference.name,
        "eta": None,
        **{b.name: estimate.values and estimate.values[b.name].tolist() for b in blocks},
        "inferred": scalar_summary(posterior, blocks),
        "log_likelihood": log_likelihood,
        "comparisons": compared,
        **_criteria(estimate, log_likelihood, problem.counts.sum()),
        **held[0],
        "checks": checks + more,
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
    if problem.planner.gamma == 0 and not recipe.gamma_stated:
        summary["gamma_identified"] = False
        summary["assumptions"]["gamma"] = "not needed, as no two actions of a state lead to different futures"
    draws: dict[str, Any] = {}
    arrays = {} if held[1] is None else {"holdout": held[1]}
    scale = np.ones(problem.basis.n_weights) if unknowns.scale is None else unknowns.scale
    if posterior:
        kept = posterior.draws
        draws = {"rewards" if unknowns.features is None else "weights": kept["weights"] / scale}
        draws |= {name: kept[name] for name in ("log_likelihood", *(b.name for b in blocks if b.free))}
        draws |= {
            name: kept[name] / scale[: kept[name].shape[-1]] if name in SCALED_NAMES else kept[name]
            for name in (*NAMES, TRANSITIONS)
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


def _holdout(
    problem: Problem, study: Study, found: Description, rng: np.random.Generator, progress: Progress
) -> tuple[dict[str, Any], Floats | None]:
    """Its part of the summary, and the score of one decision of each row."""
    if (held := study.holdout) is None:
        return {"holdout_log_likelihood": None, "holdout": None}, None
    scores, joint, estimate = found.averages.log_policy[held.pair], None, found.estimate
    if estimate.posterior and any(problem.variation):
        draws = narrowed(problem, estimate.posterior.pooled, estimate.shifts or {})
        scores, joint, notes = held_out_scores(problem, study, draws, rng, progress)
        found.said["notes"] += notes
    plan = estimate.policy if estimate.policy.ndim == 1 else None  # or else each type has its own
    said = held_out(problem.dynamics, problem.counts, held, scores, plan, joint)
    return {"holdout_log_likelihood": held.count @ scores, "holdout": said}, scores


def _criteria(estimate: Estimate, log_likelihood: float | None, decisions: float) -> dict[str, Any]:
    if estimate.errors is None or log_likelihood is None:
        return {"errors": None, "aic": None, "bic": None}
    deviance, k = -2 * log_likelihood, estimate.errors.dimension
    return {
        "errors": estimate.errors._asdict(),
        "aic": deviance + 2 * k,
        "bic": deviance + k * np.log(decisions),
    }


def _checks(
    model: GenerativeModel,
    study: Study,
    found: Description,
    policies: Floats,
    rng: np.random.Generator,
    progress: Progress,
) -> list[dict[str, Any]]:
    estimate, problem = found.estimate, model.problem
    if estimate.model is None or estimate.values is None or not problem.counts.any():
        return []
    draws = estimate.posterior.pooled if estimate.posterior else found.averages.draws
    shifts = estimate.shifts or {}
    if not estimate.posterior and (study.features or not draws):  # a rough normal approximation is no misfit
        draws = one_draw(estimate.values)
        if shifts:
            draws = widened(
                problem, {name: x.repeat(len(shifts["weights"]), 0) for name, x in draws.items()}, shifts, rng
            )
    progress(0, 1, "checking")
    return check(model, study, draws, shifts, policies, rng)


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
