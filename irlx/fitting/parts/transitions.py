"""Transitions that were estimated from the demonstrations, and what rests on those that were never seen."""

import numpy as np

from irlx.files.transitions import transitions_table
from irlx.fitting.describe import Findings, Fitting

FILES: tuple[str, ...] = ("transitions.csv",)


def add(work: Fitting, found: Findings) -> None:
    """Each pair gains its steps seen, and the discounted chance that it, or later the policy, takes one with none."""
    study, found.said["estimated_transitions"] = work.study, None
    if study.observed is None:
        return
    given, real, observed = study.mdp.given, study.mdp.dynamics.real, study.observed.astype(np.int64)
    unseen = (observed[study.mdp.origin.pair] == 0) & real
    for one in found.each:
        planner, policy = work.setup.problem.task.at(one.estimate.values or {}).planner, one.estimate.policy
        ahead = planner.solve(policy * ~unseen, planner.dynamics.sum_by_state(policy * unseen))
        chance = np.where(unseen, 1, planner.gamma * (planner.dynamics.continuing @ ahead)).clip(0, 1)
        one.tables["policy"]["observed"] = observed[study.mdp.origin.pair][real]
        one.tables["policy"]["rests_on_unseen"] = chance[real]
    outcomes, steps = np.diff(given.dynamics.continuing.indptr), observed[given.dynamics.real]
    found.tables["transitions"] = transitions_table(given).assign(observed=observed.repeat(outcomes))
    counts = {"steps": steps.sum(), "pairs": len(steps), "unseen": np.sum(steps == 0)}
    found.said["estimated_transitions"] = counts
    said = f"estimated from {steps.sum():,} steps, and written to transitions.csv. "
    said += "The intervals include their uncertainty. " * bool(found.estimate.shifts)
    if study.features and study.features.by_pair:
        found.said["assumptions"]["transitions"] = said + "The features say which actions exist"
    else:
        found.said["assumptions"]["transitions"] = (
            said + "Every action is assumed to be available in every state"
        )
