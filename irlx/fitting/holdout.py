"""Scores of held-out decisions."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from irlx.analysis.draws import spread_out
from irlx.analysis.scores import held_out
from irlx.arrays import Floats, Ints
from irlx.data.labels import numbers_among
from irlx.fitting.attribution import affordable
from irlx.fitting.describe import Findings, Fitting
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Values, one_draw
from irlx.model.generative import GenerativeModel
from irlx.model.problem import Problem
from irlx.model.transition_uncertainty import narrowed
from irlx.model.types.hidden import Lasting, Switching
from irlx.model.variation import only, shared_draws
from irlx.text import short

NEW_SUBJECT_DRAWS = 400
ROUGH = "The scores of {:,} new subjects rest on few effective samples, and are likely too low."


def _given_weights(
    fitted: Problem, theirs: Problem, number: Ints, draws: Values, progress: Progress
) -> Floats:
    """A step is predicted from those before it. What shares a type is scored jointly, and spread evenly.

    A subject's type is judged by what the fit saw of them, if they have a `number` there.
    """
    model, total, known = GenerativeModel(theirs), -np.inf, np.flatnonzero(number >= 0)
    draws, hidden = only(affordable(model, draws), number), model.hidden if theirs.types else None
    past = None
    if isinstance(hidden, Lasting) and model.types.per == "subject" and len(known):
        before = GenerativeModel(fitted.of_subjects(number[known]))
        past = (before.attribute(*one).chances for one in before.each_draw(draws))
    for i, (values, log_chances) in enumerate(model.each_draw(draws)):
        progress(i, len(draws["weights"]), "scoring")
        if isinstance(hidden, Lasting):
            shares = model.types.chances(values)[hidden.cell, 0]
            if past:
                shares[known] = next(past)
            scores = logsumexp(hidden.rows @ log_chances.T, axis=1, b=shares)
        elif isinstance(hidden, Switching):
            scores = np.log(hidden.predictions(np.exp(log_chances), values))
        else:
            scores = log_chances[0, model.observations.pair]
        total = np.logaddexp(total, scores - np.log(len(draws["weights"])))
    return (total / hidden.sizes)[hidden.sequence] if isinstance(hidden, Lasting) else np.asarray(total)


def add_holdout(work: Fitting, found: Findings) -> Values:
    """Its part of the summary. It gives the array `holdout`, with the score of one decision of each row."""
    problem, estimate, held = work.model.problem, found.estimate, work.study.holdout
    found.said.update(holdout_log_likelihood=None, holdout=None)
    if held is None:
        return {}
    joint, draws = None, estimate.posterior.pooled if estimate.posterior else one_draw(estimate.values or {})
    if estimate.posterior and any(problem.variation):
        draws = narrowed(problem, draws, estimate.shifts or {})
        scores, joint = _where_agents_vary(work, draws, notes := found.said.setdefault("notes_on_data", []))
        found.said["notes"] += notes
    elif own := work.study.learns and work.study.by_decision.holdout:
        theirs = problem.of_others(own, problem.variation)
        scores = _given_weights(problem, theirs, np.array([-1]), draws, work.progress)
    else:
        scores = found.each[0].averages.log_policy[held.pair]
    # With types each has its own, and logged outcomes recommend none.
    plan = estimate.policy if len(found.each) == 1 and not found.said["logged_outcomes"] else None
    said = held_out(problem.task.dynamics, problem.task.counts, held, scores, plan, joint)
    found.said.update(holdout_log_likelihood=held.count @ scores, holdout=said)
    return {"holdout": scores}


def _where_agents_vary(work: Fitting, draws: Values, notes: list[str]) -> tuple[Floats, str | None]:
    """The scores, and the unit over which any are joint. It adds to `notes`."""
    problem, study, progress = work.model.problem, work.study, work.progress
    held, covariates, (population, types) = study.by_decision.holdout, study.covariates, problem.variation
    assert held
    number = numbers_among(held.subjects, study.decisions.subjects) if held.subjects else np.array([-1])
    new, named = number < 0, bool(held.subjects)
    design = covariates.held_out - covariates.values.mean(axis=0) if covariates else np.empty((len(new), 0))
    held, scores = replace(held, subjects=held.subjects or ("",)), np.empty(len(held.pair))
    theirs, strangers = problem.of_others(held, problem.variation.with_design(design)), new & bool(population)
    if len(who := np.flatnonzero(~strangers)):
        own = _given_weights(problem, theirs.of_subjects(who), number[who], draws, progress)
        scores[~strangers[held.subject]] = own
    if len(who := np.flatnonzero(strangers)):
        from irlx.methods.hierarchy.marginal import marginal  # other fits need not wait for it to load

        shared = shared_draws(spread_out(draws, NEW_SUBJECT_DRAWS))
        found = marginal(theirs.of_subjects(who), shared, work.rng, progress)
        each = np.zeros(len(new))
        each[who] = found.averaged / np.bincount(held.subject, held.count)[who]
        scores = np.where(strangers[held.subject], each[held.subject], scores)
        notes += [ROUGH.format(found.rough)] if found.rough else []
    if problem.variation.tells_subjects_apart and not named:
        notes.append("The holdout names no subject, so it is scored as one new subject.")
    elif problem.variation.tells_subjects_apart:
        example = f", such as {short(held.subjects[new.argmax()])!r}" if new.any() else ""
        how = (", scored by their own weights,", ", each scored jointly over the population")
        old, fresh = how if population else ("", "")
        notes.append(
            f"The holdout has {np.sum(~new):,} known subjects{old} and {new.sum():,} new ones{example}{fresh}."
        )
    return scores, "subject" if strangers.any() else types.per if types and types.per != "step" else None
