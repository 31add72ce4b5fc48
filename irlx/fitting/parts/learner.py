"""A learner: each decision's value and prediction error, its curves, and their checks."""

from typing import Any

import numpy as np
import pandas as pd

from irlx.analysis import learning
from irlx.analysis.draws import COLUMNS, intervals
from irlx.arrays import Floats
from irlx.data.study import Study
from irlx.fitting.describe import Description, Findings, Fitting
from irlx.mcmc.posterior import one_draw
from irlx.model.learning.problem import LearnerProblem

FILES: tuple[str, ...] = ("trials.csv", "learning.csv", "figures/learning.png")
UPDATES = {
    "q_learning": "learner, by Q-learning: it looks to the best next action",
    "sarsa": "learner, by SARSA: it looks to the next action that it takes",
}


def add(work: Fitting, found: Findings) -> None:
    model, problem, study, said = work.model, work.model.problem, work.study, found.said
    said["learns"], said["logged_outcomes"] = study.learns, False
    if not isinstance(problem, LearnerProblem):
        return
    timeline = problem.basis.timeline
    basis = problem.basis
    estimate = found.estimate
    task = study.mdp.dynamics
    draws = estimate.posterior.pooled if estimate.posterior else one_draw(estimate.values or {})
    draws, fitted = learning.affordable(model, draws), timeline.place[: len(study.decisions.pair)]
    signals, expected = learning.averaged(model, draws, work.progress)
    said["logged_outcomes"] = logged = basis.has_logged_outcomes
    for one, counts in zip(found.each, expected, strict=True):
        one.tables["policy"]["predicted"] = task.normalise(problem.in_task(counts))[task.real]
        if logged:
            _without_recommendation(one)
    merit = (
        learning.best_in_hindsight(timeline, signals) if logged else _recommended(found, expected, problem)
    )
    shown = {
        "curve": learning.curve(timeline, merit, fitted),
        "staying": learning.staying(timeline, signals, fitted),
    }
    work.progress(0, 1, "checking")
    checks, copies = learning.check(model, timeline, signals, draws, list(shown.values()), work.rng)
    said["checks"] += checks
    found.tables["trials"] = _trials(study, signals, basis.learnt)
    found.tables["learning"] = _curves(shown, problem.counts, copies)
    afresh = " and ".join(
        ["subject"] * bool(study.decisions.subjects) + ["block"] * ("block" in found.tables["trials"])
    )
    said["assumptions"]["agent"] = UPDATES[dict(problem.model.agent)["update"]]
    said["assumptions"]["agent"] += f". It starts afresh with each {afresh}" * bool(afresh)
    if lost := np.sum(~basis.learnt & ~timeline.closes):
        said["notes"].append(f"Nothing was learnt from {lost:,} steps, as no row says where they led.")
    if study.holdout:
        held = np.unique(timeline.record[timeline.place[len(fitted) :]])
        said["notes"].append(
            f"Each held-out decision is scored from what came before it. Of the holdout's {len(held):,} subjects or "
            f"blocks, {np.isin(held, timeline.record[fitted]).sum():,} go on from the end of their demonstrations, and "
            "the rest start afresh."
        )


def _recommended(found: Findings, expected: Floats, problem: LearnerProblem) -> Floats:
    """(options,) their chances under the policy that is best for the step's likeliest type."""
    timeline, policies = problem.basis.timeline, np.array([one.estimate.policy for one in found.each])
    kind = timeline.apart.dynamics.sum_by_state(expected).argmax(axis=0)
    return policies[kind[timeline.apart.dynamics.state], timeline.option]


def _without_recommendation(one: Description) -> None:
    """Its rewards are means of whatever outcomes were logged, which may drift or differ between subjects."""
    one.tables["policy"]["p_optimal"] = np.nan
    one.said.update(regret_bound=None, uniform_regret=None)
    rewards = one.tables["rewards"]
    rewards.loc[(rewards[COLUMNS] == 0).all(axis=1) & ~_was_seen(rewards, one.tables["policy"]), COLUMNS] = (
        np.nan
    )


def _was_seen(rewards: pd.DataFrame, policy: pd.DataFrame) -> Any:
    keys = ["state", "action"] if (rewards["action"] != "").any() else ["state"]
    return pd.MultiIndex.from_frame(rewards[keys]).isin(
        pd.MultiIndex.from_frame(policy[policy["visits"] > 0][keys])
    )


def _trials(study: Study, signals: learning.Signals, learnt: Any) -> pd.DataFrame:
    """In the order of the demonstrations' rows."""
    seen, timeline = study.decisions, study.timeline
    assert seen.experience
    step = timeline.place[: len(seen.pair)]
    labelled = {
        "subject": (seen.subjects, seen.subject),
        "block": (seen.experience.blocks, seen.experience.block),
    }
    labelled |= {"episode": (seen.episodes, seen.episode)}
    table = pd.DataFrame(
        {name: np.array(labels, object)[codes] for name, (labels, codes) in labelled.items() if labels}
    )
    table = table.assign(trial=seen.experience.trial.astype(np.int64) + 1).join(
        study.mdp.pair_table(seen.pair)
    )
    chance, value, utility, error = (x[timeline.chosen[step]] for x in signals)
    return table.assign(
        utility=np.where(learnt[step], utility, np.nan),
        value=value,
        prediction_error=np.where(learnt[step], error, np.nan),
        probability=chance,
    )


def _curves(shown: dict[str, learning.Counted], counts: Floats, copies: Floats) -> pd.DataFrame:
    """Each group's observed `share`, and COLUMNS for that of the replicates."""
    rows = [(name, label) for name, one in shown.items() for label in one.labels]
    sizes, taken = (
        np.concatenate([one.summed(x) for one in shown.values()]) for x in (1 + 0 * counts, counts)
    )
    shares, some = copies / np.maximum(sizes, 1), sizes > 0
    table = pd.DataFrame(rows, columns=["figure", "group"]).assign(decisions=sizes.astype(np.int64))
    table = table.assign(share=taken / np.maximum(sizes, 1))
    table = table.join(
        intervals(shares.mean(axis=0), shares.std(axis=0), *np.quantile(shares, [0.05, 0.95], axis=0))
    )
    return table[some].reset_index(drop=True)
