"""One run: simulate from one fit, fit every model to those data, and judge the one that made them."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy
from threadpoolctl import threadpool_limits

from irlx.analysis.learners import relived
from irlx.analysis.simulate import Sampling, Simulation, simulated
from irlx.arrays import Ints
from irlx.data.decisions import Decisions
from irlx.data.labels import numbers_among
from irlx.data.mdp import MDP
from irlx.data.memory import openings_of
from irlx.data.study import Study
from irlx.data.unroll import as_given, unrolled_study
from irlx.errors import ConvergenceWarning, InputError
from irlx.fitting.assemble import assemble
from irlx.fitting.compare import compare
from irlx.fitting.left_out import recipe_of
from irlx.fitting.prepare import estimate
from irlx.fitting.result import Fit
from irlx.mcmc.posterior import Values, one_draw
from irlx.mdp.endings import endings
from irlx.model.population import SUBJECT_WEIGHTS
from irlx.model.types.labels import relabelled
from irlx.recovery.judged import judged

DRAWS = 2000
Record = dict[str, Any]  # plain values


def _moved(made: Decisions, origin: Study, onto: Study, rng: np.random.Generator) -> Decisions:
    """From one study's given MDP to another's, by the labels. If only that has tasks, each episode keeps its own."""
    ours, theirs, seen = origin.mdp.given, onto.mdp.given, as_given(onto.mdp, onto.decisions)
    task: Ints
    state, task = ours.dynamics.state[made.pair], np.zeros(len(made.pair), np.int64)
    if theirs.tasks and ours.tasks:
        task = ours.tasks.among(theirs.tasks)[ours.task[state]]
    elif theirs.tasks and made.independent:
        raise InputError(
            "Only some of these fits have tasks or conditions, and their rows are no episodes to match."
        )
    elif theirs.tasks:
        task = theirs.task[theirs.dynamics.state[seen.pair[seen.firsts]]][made.episode].astype(np.int64)
    label = ours.states.among(theirs.states)[ours.place]
    pair = theirs.pairs(
        theirs.in_task(label[state], task),
        ours.actions.among(theirs.actions)[ours.dynamics.action[made.pair]],
    )
    if pair.min() < 0:
        raise InputError(
            "These fits have different MDPs, so one cannot be fitted to the decisions of another."
        )
    bound = None if made.destination is None else theirs.in_task(label[made.destination], task)
    subject = (
        numbers_among(made.subjects, seen.subjects)[made.subject]
        if made.subjects and seen.subjects
        else 0 * made.subject
    )
    own = {
        "pair": pair,
        "subject": subject,
        "subjects": seen.subjects,
        "destination": bound,
        "experience": None,
    }
    moved = replace(made, n_pairs=theirs.dynamics.n_pairs, **own)  # type: ignore[arg-type]
    if not onto.learns:
        return moved
    if made.independent or len(made.firsts) != len(seen.firsts):
        raise InputError(
            "A learner cannot be fitted to another fit's decisions, unless both have the same episodes."
        )
    arrival = made.experience.arrival if made.experience else _arrivals(made, ours, rng)
    return relived(seen, moved, np.arange(len(seen.firsts)), theirs.in_task(label[arrival], task))


def _arrivals(made: Decisions, mdp: MDP, rng: np.random.Generator) -> Ints:
    """Of a planner's episodes, one after another. The last step of each leads to an ending, if it can."""
    dynamics, last = mdp.dynamics, made.pair[made.lasts]
    ends = endings(dynamics)[last]
    steps = (ends + dynamics.continuing[last].multiply(ends.sum(axis=1)[:, None] == 0)).tocsr()
    steps.eliminate_zeros()
    total, arrival = np.r_[0, np.cumsum(steps.data)], np.roll(dynamics.state[made.pair], -1)
    entry = np.searchsorted(total, rng.uniform(total[steps.indptr[:-1]], total[steps.indptr[1:]])) - 1
    arrival[made.lasts] = steps.indices[entry.clip(steps.indptr[:-1], steps.indptr[1:] - 1)]
    return arrival


def _refitted(fit: Fit, origin: Study, data: Simulation, seed: int, threads: int | None) -> Fit:
    study, mdp = fit.study, fit.study.mdp
    seen = (
        _moved(data.made, origin, study, np.random.default_rng(seed))
        if data.made
        else as_given(mdp, study.decisions)
    )
    if mdp.remembered and not np.isin(openings_of(mdp.given, mdp.memory, seen), mdp.openings).all():
        raise InputError("A simulated episode begins where a fit with memory has no rewards.")
    study = replace(study, mdp=mdp.root, decisions=seen, holdout=None, comparisons=data.compared, notes=())
    study = unrolled_study(study, mdp.horizon, bool(mdp.routes), mdp.totals and mdp.totals.rule)
    recipe = replace(recipe_of(fit), seed=seed)
    return assemble(study, recipe, *estimate(study, recipe, threads, lambda *_: None), None, lambda *_: None)


def _in_order_of(truth: Values, fit: Fit, draws: Values) -> Values:
    """With each type under the label of the true one that is nearest."""
    if not fit.belief.variation.types:
        return draws
    weights = draws["weights"]
    gaps = (truth["weights"][:, None] - weights.mean(axis=0)) / (weights.std(axis=(0, 1)) + 1e-300)
    order = scipy.optimize.linear_sum_assignment(np.sum(gaps**2, axis=2))[1]
    return relabelled(fit.belief.variation, draws, np.tile(order, (len(weights), 1)))


def run(fits: Mapping[str, Fit], source: str, seed: int, threads: int | None) -> Record:
    with threadpool_limits(1, "blas"), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        belief = fits[source].belief
        data = simulated(belief, Sampling(seed=seed, episodes=None, length=None, subjects=None), anew=True)
        again = {name: _refitted(fit, belief.study, data, seed, threads) for name, fit in fits.items()}
        winner = compare(again, threads=threads)["fit"][0] if len(fits) > 1 else source
    truth = data.values | ({} if data.own is None else {SUBJECT_WEIGHTS: data.own})
    own = again[source].belief
    rows = []
    draws = _in_order_of(truth, again[source], own.draws(DRAWS))
    best = draws if own.sampled else one_draw(own.estimate)
    for true, drawn, centre in zip(*(judged(belief, x) for x in (one_draw(truth), draws, best)), strict=True):
        low, high = np.quantile(drawn.draws, [0.05, 0.95], axis=0) + (0 if own.uncertain else np.nan)
        figures = {"truth": true.draws[0], "mean": centre.draws.mean(axis=0), "q05": low, "q95": high}
        rows.append(
            pd.DataFrame(figures).assign(parameter=true.parameter, level=true.level, scale=true.scale)
        )
    unconverged = [name for name, fit in again.items() if fit.converged is False]
    return {
        "winner": list(fits).index(winner),
        "unconverged": len(unconverged),
        "estimates": pd.concat(rows).to_dict("list"),
    }
