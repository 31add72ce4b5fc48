"""From a method's estimate to the tables and statements of a Fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from irlx.analysis.checks import check
from irlx.analysis.replicates import start_shares
from irlx.analysis.scores import held_out
from irlx.analysis.subjects import numbers_among
from irlx.arrays import Floats
from irlx.files.output import plain
from irlx.files.study import Study
from irlx.fitting import uncertainty
from irlx.fitting.answer import answer
from irlx.fitting.assumptions import assumptions, used_settings
from irlx.fitting.discount import gamma_doubt
from irlx.fitting.identification import identify
from irlx.fitting.influence import prior_influence
from irlx.fitting.population import (
    behaviour,
    held_out_scores,
    pooling_notes,
    population_tables,
    spread_warnings,
)
from irlx.fitting.prepare import Recipe, Setup
from irlx.fitting.relative import Reference, relate
from irlx.fitting.result import FORMAT_VERSION, Fit
from irlx.fitting.uncertainty import DRAWS_FOR_QUANTILES, Averages
from irlx.fitting.unseen import estimated_table, unseen_columns, unseen_counts, with_doubt
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import one_draw
from irlx.methods import Estimate
from irlx.model.config import dump
from irlx.model.doubt import widened
from irlx.model.parameters import TRANSITIONS
from irlx.model.population import OWN_NAMES, SCALED_NAMES
from irlx.model.problem import Problem
from irlx.version import VERSION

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
    dynamics, problem, unknowns = mdp.dynamics, setup.problem, setup.unknowns
    rng = np.random.default_rng(recipe.seed)
    identification = identify(problem, unknowns, estimate)
    identified, unsure = identification.weights, gamma_doubt(problem, estimate)
    influence = prior_influence(setup, estimate, identified)
    estimate = with_doubt(problem, estimate, rng, progress)
    posterior, shifts = estimate.posterior, estimate.shifts or {}
    if identified is not None:
        identified = identified & ~np.isin(unknowns.names or [], list(influence.unbounded))
    prior_scale = None
    if setup.survey and unknowns.names and unknowns.scale is not None:
        prior_scale = dict(zip(unknowns.names, 1 / unknowns.scale, strict=True))
    averages = uncertainty.average(problem, estimate, start_shares(study.decisions, dynamics), rng, progress)
    tables: dict[str, Any] = {}
    warnings = [*influence.warnings, *filter(None, [unsure])]
    notes = [*estimate.notes, *study.notes, *identification.notes, *pooling_notes(study, problem, method)]
    if problem.population and posterior:
        found = behaviour(problem, study, posterior, shifts, averages.log_policy, rng, progress)
        averages = averages._replace(log_policy=found.log_policy, log_likelihood=found.log_likelihood)
        checks = found.checks
        tables = population_tables(posterior, study, unknowns)
        warnings = warnings + spread_warnings(problem.population)
    else:
        checks = _checks(study, problem, estimate, averages, rng, progress)
    arrays = {}
    if study.holdout and problem.population and posterior:
        arrays["holdout"], said = held_out_scores(problem, study, posterior.pooled, rng, progress)
        notes += said
    elif study.holdout:
        arrays["holdout"] = averages.log_policy[study.holdout.pair]
    rewards, weights = uncertainty.weight_summary(estimate, unknowns, identified), None
    if unknowns.features is not None:
        weights = rewards.assign(identified=np.nan if identified is None else identified)
        weights.insert(0, "feature", unknowns.names)
        rewards = uncertainty.feature_reward_summary(
            estimate, unknowns.features, weights["sd"].notna().to_numpy()
        )
    relative = relate(reference, problem, unknowns, estimate, weights, rng)
    real = np.flatnonzero(dynamics.real)
    policy = mdp.pair_table(real).assign(
        probability=estimate.policy[real],
        p_optimal=averages.p_optimal[real],
        visits=problem.counts[real].astype(np.int64),
        predicted=np.exp(averages.log_policy[real]),
    )
    if study.observed is not None:
        columns = unseen_columns(problem.at(estimate.values or {}), study, estimate.policy)
        policy = policy.assign(**{name: column[real] for name, column in columns.items()})
        tables["transitions"] = estimated_table(study)
    blocks = replace(problem, model=model or problem.model).parameters.blocks[1:]
    inferred = uncertainty.scalar_summary(posterior, blocks)
    summary = {
        "format_version": FORMAT_VERSION,
        "irlx_version": VERSION,
        "method": method.name,
        "gamma": problem.planner.gamma,
        "gamma_identified": not unsure if problem.model.gamma else None,
        "horizon": mdp.horizon,
        "estimated_transitions": unseen_counts(study),
        "reward": problem.basis.family,
        "seed": recipe.seed,
        "reference": reference and reference.name,
        "relative_to": relative and relative.what,
        "eta": None,
        **{b.name: estimate.values and estimate.values[b.name].tolist() for b in blocks},
        "inferred": inferred,
        "log_likelihood": averages.log_likelihood,
        **_criteria(estimate, averages, problem.counts.sum()),
        **_holdout(problem, estimate, study, arrays.get("holdout")),
        **_regret(averages),
        "checks": checks,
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
        "assumptions": assumptions(problem, study, estimate, blocks, prior_scale is not None),
        "not_identified": [
            *identification.statements,
            *(["Gamma: see the warning above."] if unsure else []),
        ],
        "shaping": identification.shaping,
        "unbounded": influence.unbounded,
        "prior_conflict": influence.conflict,
        "warnings": [*warnings, *(relative.warnings if relative else ())],
        "notes": [*notes, *_precision(estimate, averages)],
    }
    draws: dict[str, Any] = {}
    scale = np.ones(problem.basis.n_weights) if unknowns.scale is None else unknowns.scale
    if posterior:
        kept = posterior.draws
        draws = {"rewards" if weights is None else "weights": kept["weights"] / scale}
        draws |= {name: kept[name] for name in ("log_likelihood", *(b.name for b in blocks if b.free))}
        draws |= {
            name: kept[name] / scale[: kept[name].shape[-1]] if name in SCALED_NAMES else kept[name]
            for name in (*OWN_NAMES, TRANSITIONS)
            if name in kept
        }
    for name, shift in shifts.items():  # a spread's is of its logarithm
        arrays[f"shift.{name}"] = (
            shift / scale if name in ("weights", *SCALED_NAMES) and name != "spread" else shift
        )
    tables |= {"rewards": unknowns.rows.join(rewards), "weights": weights, "policy": policy}
    if relative:
        tables["relative" if reference else "centred"] = relative.table
    given, summary = {name: table for name, table in tables.items() if table is not None}, plain(summary)
    if estimate.covariance is not None:
        arrays["covariance"] = estimate.covariance / scale / scale[:, None]
    return Fit(given, summary, draws, answer(summary, given), study, arrays)


def _holdout(problem: Problem, estimate: Estimate, study: Study, scores: Floats | None) -> dict[str, Any]:
    if (held := study.holdout) is None or scores is None:
        return {"holdout_log_likelihood": None, "holdout": None}
    joint = (
        bool(problem.population) and numbers_among(held.subjects or ("",), study.decisions.subjects).min() < 0
    )
    return {
        "holdout_log_likelihood": held.count @ scores,
        "holdout": held_out(problem.dynamics, problem.counts, held, scores, estimate.policy, joint),
    }


def _criteria(estimate: Estimate, averages: Averages, decisions: float) -> dict[str, Any]:
    if estimate.errors is None or averages.log_likelihood is None:
        return {"errors": None, "aic": None, "bic": None}
    deviance, k = -2 * averages.log_likelihood, estimate.errors.dimension
    return {
        "errors": estimate.errors._asdict(),
        "aic": deviance + 2 * k,
        "bic": deviance + k * np.log(decisions),
    }


def _regret(averages: Averages) -> dict[str, Any]:
    if averages.regret is None:
        return {"regret_bound": None, "uniform_regret": None}
    bound = np.quantile(averages.regret[:, 0], 0.95, method="weibull")  # which holds even with few draws
    return {"regret_bound": bound, "uniform_regret": averages.regret[:, 1].mean()}


def _checks(
    study: Study,
    problem: Problem,
    estimate: Estimate,
    averages: Averages,
    rng: np.random.Generator,
    progress: Progress,
) -> list[dict[str, Any]]:
    if estimate.model is None or estimate.values is None:
        return []
    draws, shifts, assumed = averages.draws, estimate.shifts or {}, replace(problem, model=estimate.model)
    if not estimate.posterior and (study.features or not draws):  # a rough normal approximation is no misfit
        draws = one_draw(estimate.values)
        if shifts:
            draws = widened(
                assumed, {name: x.repeat(len(shifts["weights"]), 0) for name, x in draws.items()}, shifts, rng
            )
    progress(0, 1, "checking")
    return check(assumed, study.mdp, study.decisions, draws, shifts, np.exp(averages.log_policy), rng)


def _unmoved(estimate: Estimate) -> int | None:
    if not (estimate.posterior and estimate.model):
        return None
    (mean, sd), found = estimate.model.prior.moments(), estimate.posterior
    return int(np.sum((found.sd["weights"] > UNMOVED * sd) & (np.abs(found.mean["weights"] - mean) < sd / 2)))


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
