"""Decide whether a fit has a population, and describe the one that it found."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from irlx.analysis.belief import log_mean, spread_out
from irlx.analysis.checks import check
from irlx.analysis.subjects import Everyone, numbers_among, only, population_of, shared_draws
from irlx.arrays import Floats
from irlx.data.study import Study
from irlx.errors import InputError
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Posterior, Values
from irlx.methods import Method
from irlx.methods.hierarchy.marginal import marginal
from irlx.model.panel import Panel
from irlx.model.population import SUBJECT_WEIGHTS, Kind, Population, normal_of
from irlx.model.problem import Problem
from irlx.text import short

FEWEST_PLANS, MOST_PLANS, NEW_SUBJECT_DRAWS = 40, 1000, 400
ROUGH = "The scores of {:,} new subjects rest on few effective samples, and are likely too low."


def choose_population(given: Kind | None, method: Method | None, study: Study) -> Population | None:
    """`method` is the user's, if they named one. Refuses what a population could not serve, before any work."""
    decisions, held = study.decisions, study.holdout
    if given not in (None, "pooled") and not decisions.subjects:
        raise InputError(
            f"population={given} needs a `subject` column. Name yours with --column subject=NAME."
        )
    pools = method is not None and not method.any_population
    kind = "pooled" if len(decisions.subjects) < 2 else given or ("pooled" if pools else "normal")
    if study.covariates and kind in ("pooled", "separate"):
        cause = (
            f"method={method.name} pools all subjects"
            if method and not given
            else f"population={kind} has no mean"
        )
        raise InputError(f"--subjects would be ignored: {cause}, so covariates have nothing to shift.")
    if kind == "pooled" or pools:
        return population_of(kind, study)
    if (
        held
        and kind == "separate"
        and (not held.subjects or numbers_among(held.subjects, decisions.subjects).min() < 0)
    ):
        raise InputError("population=separate predicts only its own subjects, and the holdout has others.")
    return population_of(kind, study)


def check_panels(study: Study, gamma: float) -> None:
    for each, walks in ((study.decisions, not study.decisions.independent), (study.holdout, False)):
        if each and each.subjects and len(each.pair):
            Panel(study.mdp.dynamics, each, closed=walks or gamma > 0)  # which has a limit


def pooling_notes(study: Study, problem: Problem, method: Method) -> list[str]:
    subjects = len(study.decisions.subjects)
    if problem.population or not subjects or (problem.types and problem.types.per == "subject"):
        return []
    if subjects == 1:
        return ["There is one subject, so the fit has one agent."]
    if problem.types:
        shared = f"The {subjects:,} subjects share the types and their chances."
        return (
            []
            if problem.types.per == "subject"
            else [f"{shared} If they differ, the intervals may be too narrow."]
        )
    why = "" if method.any_population else f", as {method.name} has no hierarchy"
    clustered = getattr(method, "errors", "") in (None, "cluster")
    risk = (
        "The errors are clustered by subject."
        if clustered
        else "If they differ, the intervals may be too narrow."
    )
    return [f"The {subjects:,} subjects were pooled as one agent{why}. {risk}"]


def _mean_log_policy(everyone: Everyone, draws: Values, progress: Progress) -> Floats:
    draws = spread_out(draws, everyone.affordable(FEWEST_PLANS, MOST_PLANS))
    return log_mean(everyone.log_policy, draws, len(everyone.panel.pair), progress, "subjects")


class Behaviour(NamedTuple):
    log_policy: Floats  # (n,) the subjects' own, averaged over their decisions in each state
    log_likelihood: float  # at each subject's posterior mean
    checks: list[dict[str, Any]]


def behaviour(
    problem: Problem,
    study: Study,
    posterior: Posterior,
    shifts: Values,
    typical: Floats,
    rng: np.random.Generator,
    progress: Progress,
) -> Behaviour:
    """`typical` (n,) is the log-policy of the population's mean, which serves where nobody decided."""
    population, draws, seen = problem.population, posterior.pooled, study.decisions
    assert population
    if not len(seen.pair):
        return Behaviour(typical, 0.0, [])
    deciders = np.arange(seen.subject.max() + 1)  # the others only compared paths
    seen, draws = replace(seen, subjects=seen.subjects[: len(deciders)]), only(draws, deciders)
    everyone = Everyone.of(problem, seen, walks=not seen.independent)
    own = _mean_log_policy(everyone, draws, progress)
    dynamics = everyone.problem.dynamics
    counts = everyone.problem.counts
    expected = np.bincount(
        everyone.panel.pair, dynamics.sum_by_state(counts)[dynamics.state] * np.exp(own), len(typical)
    )
    visited = problem.dynamics.sum_by_state(problem.counts)[problem.dynamics.state] > 0
    log_policy = np.where(visited, np.log(np.maximum(problem.dynamics.normalise(expected), 1e-300)), typical)
    progress(0, 1, "checking")
    draws, policy = spread_out(draws, everyone.affordable(FEWEST_PLANS, 600)), np.exp(log_policy)
    checks = check(problem, study.mdp, seen, draws, shifts, policy, rng, everyone, features=study.features)
    if population.kind != "separate" and len(deciders) > 1:
        strangers = draws | {SUBJECT_WEIGHTS: normal_of(draws, population.design[deciders]).sample(rng)}
        # The subjects' own policies were fitted to these data, and would hide how they differ.
        checks += check(
            problem, study.mdp, seen, strangers, {}, np.exp(typical), rng, everyone, new_subjects=True
        )
    return Behaviour(log_policy, float(counts @ everyone.log_policy(only(posterior.mean, deciders))), checks)


def held_out_scores(
    problem: Problem, study: Study, draws: Values, rng: np.random.Generator, progress: Progress
) -> tuple[Floats, list[str]]:
    """For one decision of each held-out row, and notes. A new subject's joint score is spread evenly over theirs."""
    held, covariates = study.holdout, study.covariates
    assert held
    notes = [] if held.subjects else ["The holdout names no subject, so it is scored as one new subject."]
    number = numbers_among(held.subjects, study.decisions.subjects) if held.subjects else np.array([-1])
    held, scores = replace(held, subjects=held.subjects or ("",)), np.empty(len(held.pair))
    if len(known := np.flatnonzero(number >= 0)):
        everyone = Everyone.of(problem, held.of_subjects(known))
        own = _mean_log_policy(everyone, only(draws, number[known]), progress)
        scores[number[held.subject] >= 0] = own[everyone.decisions.pair]
    if len(new := np.flatnonzero(number < 0)):
        theirs = held.of_subjects(new)
        design = (
            (covariates.held_out[new] - covariates.values.mean(axis=0))
            if covariates
            else np.empty((len(new), 0))
        )
        shared = shared_draws(draws, NEW_SUBJECT_DRAWS)
        found = marginal(replace(problem, decisions=theirs), design, shared, rng, progress)
        scores[number[held.subject] < 0] = (found.averaged / np.bincount(theirs.subject, theirs.count))[
            theirs.subject
        ]
        notes += [ROUGH.format(found.rough)] if found.rough else []
    if held.subjects != ("",):
        example = f", such as {short(held.subjects[new[0]])!r}" if len(new) else ""
        notes.append(
            f"The holdout has {len(known):,} known subjects, scored by their own weights, and {len(new):,} new "
            f"ones{example}, each scored jointly over the population."
        )
    return scores, notes
