"""Comparisons of paths: how well a fit accounts for them, and what they leave open."""

from dataclasses import replace

import numpy as np

from irlx.analysis.comparisons import account, check_comparisons
from irlx.fitting.describe import Findings, Work
from irlx.mcmc.posterior import LOG_LIKELIHOOD, one_draw
from irlx.mdp.planner import Planner
from irlx.model.geometry.pooled import pooled_peak
from irlx.model.geometry.sensitivity import blind, generic_effects
from irlx.model.geometry.shift import level_is_free
from irlx.model.problem import Problem

FILES: tuple[str, ...] = ()
CLEARLY = 3.0  # nats
OPEN_LEVEL = (
    "The comparisons leave the rewards' level open, yet it decides whether the policy seeks or shuns the end of an "
    "episode. So the recommendation rests on the prior. Compare some paths of unequal length."
)
LOOPS_PAY = (
    "The comparisons favour rewards for which a loop pays, by {:.0f} nats. At gamma 1 those are ruled out, so the "
    "estimate is pressed against that limit and may have the wrong signs. Use a gamma below 1, or a horizon."
)


def add(work: Work, found: Findings) -> None:
    model, said, rng = work.model, found.said, np.random.default_rng(work.recipe.seed)
    said["comparisons"] = None
    if not ((evidence := model.problem.comparisons) and (posterior := found.estimate.posterior)):
        return
    said["comparisons"] = figures = account(model, found.point)
    noise = "eta_ratio times eta" if evidence.blocks else "eta"
    said["assumptions"]["comparisons"] = (
        f"a path wins with log-odds of {noise} times its lead in discounted return"
    )
    if alike := figures["alike"]:
        said["notes"].append(
            f"In {alike:,} comparisons both paths have the same return for any reward of this kind, so those "
            "say nothing."
        )
    if not evidence.blocks:
        said["notes"].append("No choice was seen, so predicted choices are as noisy as the comparisons.")
    said["warnings"] += _doubts(model.problem.at(found.point), figures["log_likelihood"], rng)
    said["checks"] += check_comparisons(model, work.study, posterior.pooled, found.point, rng)


def _level_matters(problem: Problem) -> bool:
    """Whether adding one number to every reward moves any choice. It cannot if no choice alters what is left to go."""
    ones = problem.basis.reward(np.ones((1, problem.basis.n_weights)))
    return not blind(generic_effects(problem.planner, ones, 1.0)).involved[0]


def _doubts(problem: Problem, log_likelihood: float, rng: np.random.Generator) -> list[str]:
    planner, said = problem.planner, []
    ends = planner.gamma > 0 and problem.dynamics.can_end and problem.basis.family != "features"
    if ends and level_is_free(problem) and _level_matters(problem):
        said.append(OPEN_LEVEL)
    if planner.loops.any():
        uncut = replace(problem, planner=Planner(problem.dynamics, 0), counts=0 * problem.counts)
        peak = pooled_peak(uncut, 1, rng)[1]
        gain = peak[LOG_LIKELIHOOD] - log_likelihood
        if gain > CLEARLY and not problem.finite(one_draw(peak))[0]:
            said.append(LOOPS_PAY.format(gain))
    return said
