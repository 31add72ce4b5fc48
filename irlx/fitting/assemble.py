"""From a method's estimate to the tables and statements of a Fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from irlx.analysis.checks import check
from irlx.analysis.draws import COLUMNS, DRAWS_FOR_QUANTILES
from irlx.arrays import Floats
from irlx.data.study import Study
from irlx.files.output import plain
from irlx.fitting.agents import describe_agents, joined
from irlx.fitting.assumptions import assumptions, of_parameters, used_settings
from irlx.fitting.choose_variation import pooling_notes
from irlx.fitting.constants_check import constants_check
from irlx.fitting.describe import Findings, Fitting
from irlx.fitting.discount import gamma_doubt, mark_tied_weights
from irlx.fitting.gamma_check import gamma_check
from irlx.fitting.holdout import add_holdout
from irlx.fitting.impossible import impossible_actions
from irlx.fitting.lapse_check import lapse_check
from irlx.fitting.parts import PARTS
from irlx.fitting.prepare import Recipe, Setup
from irlx.fitting.relative import Reference
from irlx.fitting.result import FORMAT_VERSION, Fit
from irlx.fitting.uncertainty import scalar_summary
from irlx.fitting.weighting import as_sampled
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import one_draw
from irlx.mdp.planner import LARGEST_GAMMA
from irlx.methods import Estimate
from irlx.model.behaviour import LEAST_GAMMA
from irlx.model.config import dump
from irlx.model.gamma_draws import weights_near
from irlx.model.generative import GenerativeModel
from irlx.model.parameters import TRANSITIONS, Block
from irlx.model.population import SCALED_NAMES
from irlx.model.priors.tilted import Tilted
from irlx.model.transition_uncertainty import widened
from irlx.model.variation import NAMES
from irlx.report.answer import answer
from irlx.version import VERSION

CHECKED_ROUTES = 500_000  # destinations times transitions: beyond it, a plan below gamma 1 costs many fits
UNMOVED = 0.9  # a posterior sd above this share of the prior's has learnt next to nothing


def assemble(
    study: Study,
    recipe: Recipe,
    setup: Setup,
    estimate: Estimate,
    reference: Reference | None,
    progress: Progress,
) -> Fit:
    problem = replace(setup.problem, model=estimate.model or setup.problem.model)
    model = GenerativeModel(problem, walks=not study.by_decision.decisions.independent)
    setup = replace(setup, problem=problem)
    rng = np.random.default_rng(recipe.seed)
    work = Fitting(study, recipe, setup, model, estimate, reference, rng, progress)
    found = describe_agents(work)
    found.said["assumptions"] = assumptions(work)
    for part in PARTS:
        part.add(work, found)
    sample = as_sampled(work)
    found.said["checks"][:0] = constants_check(sample, found) + _checks(sample, found)
    found.said["checks"] += lapse_check(sample.model, estimate, np.random.default_rng(recipe.seed))
    arrays, estimate = add_holdout(work, found), found.estimate
    tables, said = joined(found, problem.variation)
    blocks = problem.variation.parameters(problem.parameters).blocks[1 : len(problem.parameters.blocks)]
    said["assumptions"] |= of_parameters(work, blocks)
    said["warnings"] += impossible_actions(tables["policy"])
    _add_gamma(sample, estimate, tables, said)
    summary = plain(_summary(work, found, blocks, said))
    if not all(one["passed"] for one in summary["checks"]):  # regrets assume the model
        keys, each = ("regret_bound", "uniform_regret"), summary["types"]
        summary |= dict.fromkeys(keys)
        summary["types"] = each and each | {key: [None] * each["count"] for key in keys}
    draws, scale = dict[str, Floats](), setup.scale
    if kept := estimate.posterior and estimate.posterior.draws:
        names = "log_likelihood", *(b.name for b in blocks if b.free), *NAMES, TRANSITIONS
        draws = {"weights" if setup.names or problem.model.written else "rewards": kept["weights"] / scale}
        draws |= {name: kept[name] for name in names if name in kept}
        draws |= {name: kept[name] / scale[: kept[name].shape[-1]] for name in SCALED_NAMES if name in kept}
        draws |= {name: x.reshape(*kept["log_likelihood"].shape, -1) for name, x in found.draws.items()}
    if not problem.model.written and len(table := _parameters(tables, summary)):
        tables["parameters"] = table
    for name, shift in (estimate.shifts or {}).items():  # a spread's is of its logarithm
        arrays[f"shift.{name}"] = shift / scale if name in {"weights", *SCALED_NAMES} - {"spread"} else shift
    if estimate.covariance is not None:
        arrays["covariance"] = estimate.covariance / scale / scale[:, None]
    return Fit(tables, summary, draws, answer(summary, tables), study, arrays)


def _parameters(tables: dict[str, pd.DataFrame], summary: dict[str, Any]) -> pd.DataFrame:
    """Of a model that is not written: any weights of features, and the agent's numbers that were inferred."""
    rows = (
        tables["weights"].rename(columns={"feature": "parameter"}).to_dict("records")
        if "weights" in tables
        else []
    )
    for label, figures in summary["inferred"].items():
        name, _, own = label.partition(" of type ")
        known = name != "gamma" or summary["gamma_identified"] is not False
        for j in [int(own)] if own else range(1, 1 + (summary["types"] or {"count": 1})["count"]):
            rows.append({"type": j, "parameter": name, **figures, "identified": known})
    table = pd.DataFrame(
        rows, columns=["type"] * bool(summary["types"]) + ["parameter", *COLUMNS, "identified"]
    )
    table = table.astype(dict.fromkeys(COLUMNS, float))
    return table.sort_values("type", kind="stable", ignore_index=True) if summary["types"] else table


def _add_gamma(
    work: Fitting, estimate: Estimate, tables: dict[str, pd.DataFrame], said: dict[str, Any]
) -> None:
    """Check one that was held fixed, and say whether the data identify one that was inferred."""
    study, recipe, setup, problem = work.study, work.recipe, work.setup, work.setup.problem
    if recipe.gamma_stated or not study.mdp.routes or problem.planner.cost <= CHECKED_ROUTES:
        said["checks"] += gamma_check(study, setup, estimate, np.random.default_rng(recipe.seed))
    if unsure := gamma_doubt(problem, estimate, setup.profile):
        said["warnings"].append(unsure)
        said["not_identified"].append("Gamma: see the warning above.")
        if estimate.posterior and setup.names:
            said["not_identified"] += mark_tied_weights(tables["weights"], estimate.posterior)
    said.setdefault("gamma_identified", not unsure if problem.model.gamma else None)
    if recipe.gamma == 0 and not recipe.gamma_stated:
        said["gamma_identified"] = False
        said["assumptions"]["gamma"] = "not needed, as no two actions of a state lead to different futures"


def _summary(work: Fitting, found: Findings, blocks: Sequence[Block], said: dict[str, Any]) -> dict[str, Any]:
    study, recipe, setup, problem = work.study, work.recipe, work.setup, work.setup.problem
    estimate, posterior, method = found.estimate, found.estimate.posterior, recipe.method
    log_likelihood = work.model.log_likelihood(found.point) if found.point else None
    gamma = float(found.point.get("gamma", recipe.gamma))
    typical: dict[str, Any] = {}
    if (written := problem.model.written) and estimate.weights is not None:
        typical = {
            name: float(written.value(name, estimate.weights).mean()) for name in written.of_agent[:-1]
        }
        typical |= {"estimate": estimate.weights.tolist(), "has_conditions": not written.base.all()}
        if written.fixed("gamma") is None:
            typical["gamma"] = gamma = float(np.clip(typical["gamma"], LEAST_GAMMA, LARGEST_GAMMA))
    diagnostics = posterior and posterior.diagnostics
    notes = [*estimate.notes, *study.notes, *pooling_notes(study, problem, method), *said["notes"]]
    return {
        "format_version": FORMAT_VERSION,
        "irlx_version": VERSION,
        "method": method.name,
        "model": replace(recipe, gamma=gamma, model=estimate.model).dump(problem),
        "gamma": gamma,
        "horizon": study.mdp.horizon,
        "memory": study.mdp.memory,
        "reward": "formula" if written and written.utility else recipe.family,
        "seed": recipe.seed,
        "reference": work.reference and work.reference.name,
        "eta": None,
        **{b.name: estimate.values and estimate.values[b.name].tolist() for b in blocks},
        "inferred": scalar_summary(posterior, blocks) if posterior and estimate.model else {},
        **typical,
        "log_likelihood": log_likelihood,
        **_criteria(estimate, log_likelihood, work.model.observations.count.sum()),
        **{key: getattr(diagnostics, key, None) for key in ("rhat_max", "ess_min", "divergences")},
        "objections": list((diagnostics or estimate).objections),
        "converged": estimate.converged,
        "steps": posterior and posterior.steps,
        "accept_rate": posterior and posterior.accept_rate,
        "decisions": round(problem.counts.sum()),
        "population": problem.variation.kind,
        "subjects": len(study.decisions.subjects) or None,
        "states": len(study.mdp.states) - bool(study.coding),  # a table of choices does not name its end
        "actions": len(study.mdp.actions),
        "unmoved_by_data": _unmoved(estimate),
        "settings": {"method": dump(method), **used_settings(problem, estimate)},
        "prior_scale": setup.survey and dict(zip(setup.names or (), 1 / setup.scale, strict=True)),
        "feature_scale": setup.scale.tolist() if setup.scaled else None,
        "has_data": True,
        **said,
        "notes_on_data": [*study.notes, *said.get("notes_on_data", ())],  # which may quote them
        "notes": [*notes, *_precision(estimate, len(found.each[0].averages.draws.get("weights", ())))],
    }


def _criteria(estimate: Estimate, log_likelihood: float | None, decisions: float) -> dict[str, Any]:
    if estimate.errors is None or log_likelihood is None:
        return {"errors": None, "aic": None, "bic": None}
    deviance, k = -2 * log_likelihood, estimate.errors.dimension
    penalties = {"aic": 2 * k, "bic": k * np.log(decisions)}
    return {"errors": estimate.errors._asdict()} | {key: deviance + x for key, x in penalties.items()}


def _checks(work: Fitting, found: Findings) -> list[dict[str, Any]]:
    estimate, problem, study = found.estimate, work.model.problem, work.study
    if estimate.model is None or estimate.values is None or not problem.counts.any() or problem.model.learns:
        return []
    draws = estimate.posterior.pooled if estimate.posterior else found.each[0].averages.draws
    shifts = estimate.shifts or {}
    if not estimate.posterior and (
        problem.basis.family == "features" or not draws
    ):  # a rough normal approximation is no misfit
        draws = one_draw(estimate.values)
        if shifts:
            copies = {name: x.repeat(len(shifts["weights"]), 0) for name, x in draws.items()}
            draws = widened(problem, copies, shifts, work.rng)
    work.progress(0, 1, "checking")
    policies = np.swapaxes([(one.predicted, np.exp(one.averages.log_policy)) for one in found.each], 0, 1)
    return check(work.model, study, draws, shifts, policies, work.rng)


def _unmoved(estimate: Estimate) -> int | None:
    if not (estimate.posterior and estimate.model) or estimate.model.written:
        return None
    (mean, sd), found = estimate.model.prior.moments(), estimate.posterior
    centre, spread = found.mean["weights"], found.sd["weights"]
    if isinstance(estimate.model.gamma_prior, Tilted):  # the prior's scales are those at the median gamma
        near = weights_near(found.pooled["weights"], found.pooled["gamma"])
        centre, spread = near.mean(axis=0), near.std(axis=0)
    return int(np.sum((spread > UNMOVED * sd) & (np.abs(centre - mean) < sd / 2)))


def _precision(estimate: Estimate, n_draws: int) -> list[str]:
    """Say where few draws, or none, stand behind a figure."""
    said, posterior = [], estimate.posterior
    if posterior and (kept := posterior.draws["log_likelihood"].size) < DRAWS_FOR_QUANTILES:
        said.append(f"Only {kept} draws were kept, so q05 and q95 are approximate: the mean -/+ 1.645 sd.")
    if 0 < n_draws < DRAWS_FOR_QUANTILES:
        what = "Predictions" if posterior and posterior.p_optimal is not None else "p_optimal and predictions"
        said.append(f"{what} are rough: they rest on {n_draws} draws.")
    if n_draws and not posterior:
        said.append("Intervals and p_optimal come from the normal approximation at the maximum.")
    return said
