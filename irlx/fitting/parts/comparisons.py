"""Comparisons of paths: how well a fit accounts for them, and what they leave open."""

from dataclasses import replace
from typing import Any

import numpy as np

from irlx.analysis.checks import FEWEST, verdicts
from irlx.analysis.draws import spread_out
from irlx.analysis.levels import Levels, indicators
from irlx.analysis.statistics import MOST_FEATURES, Statistic
from irlx.arrays import Floats
from irlx.data.study import Study
from irlx.fitting.describe import Findings, Fitting
from irlx.fitting.weighting import as_sampled
from irlx.mcmc.posterior import LOG_LIKELIHOOD, Values, one_draw
from irlx.mdp.planner import Planner
from irlx.model.comparisons import OWN_NOISE, Comparisons
from irlx.model.generative import GenerativeModel
from irlx.model.geometry.pooled import pooled_peak
from irlx.model.geometry.sensitivity import blind, generic_effects
from irlx.model.geometry.shift import level_is_free
from irlx.model.problem import Problem
from irlx.model.utility import evidence_of

FILES: tuple[str, ...] = ()
REPLICATES, WORK = 200, 2_000_000  # the latter in comparisons, over all of them
CLEARLY = 3.0  # nats
OPEN_LEVEL = (
    "The comparisons leave the rewards' level open, yet it decides whether the policy seeks or shuns the end of an "
    "episode. So the recommendation rests on the prior. Compare some paths of unequal length."
)
LOOPS_PAY = (
    "The comparisons favour rewards for which a loop pays, by {:.0f} nats. At gamma 1 those are ruled out, so the "
    "estimate is pressed against that limit and may have the wrong signs. Use a gamma below 1, or a horizon."
)


def add(work: Fitting, found: Findings) -> None:
    model, said, rng = work.model, found.said, np.random.default_rng(work.recipe.seed)
    said["comparisons"] = None
    if not ((evidence := model.problem.comparisons) and found.point):
        return
    said["comparisons"] = figures = _account(model, found.point)
    noise = "eta_ratio times eta" if OWN_NOISE in evidence.blocks else "eta"
    said["assumptions"]["comparisons"] = (
        f"a path wins with log-odds of {noise} times its lead in discounted return"
    )
    if work.study.items:
        said["assumptions"]["comparisons"] = (
            "an item wins with log-odds of its lead in utility (Bradley and Terry)"
        )
    if evidence.has_ties:
        said["assumptions"]["ties"] = (
            "nu times as likely as the geometric mean of the two wins' chances (Davidson)"
        )
    if alike := figures["alike"]:
        said["notes"].append(
            f"In {alike:,} comparisons both paths have the same return for any reward of this kind, so those "
            "say nothing."
        )
    if not (OWN_NOISE in evidence.blocks or work.study.items):
        said["notes"].append("No choice was seen, so predicted choices are as noisy as the comparisons.")
    said["warnings"] += _doubts(model.problem.at(found.point), figures["log_likelihood"], rng)
    draws = posterior.pooled if (posterior := found.estimate.posterior) else one_draw(found.point)
    said["checks"] += _checks(as_sampled(work), draws, found.point, rng)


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


def _side(won: Floats) -> Floats:
    """1 where the better path is the likelier to win, and 0 at a tie."""
    return np.sign(np.round(won - 0.5, 14))


def _account(model: GenerativeModel, estimate: Values) -> dict[str, Any]:
    """The comparisons' part of a summary, each under the types that it is likely to have. Even odds agree with half."""
    (evidence,), log_chances = model.agent.owned, model.log_chances(estimate)
    counts = model.attribute(estimate, log_chances).counts[:, model.n_pairs :]
    log_p, decided = (
        log_chances[:, model.n_pairs :],
        counts * (True if evidence.tie is None else ~evidence.tie),
    )
    won = np.exp(log_p)
    if evidence.has_ties:
        won /= 1 - np.exp(model.answering(True).log_chances(estimate)[:, model.n_pairs :])
    differs = abs(evidence.gaps).sum(axis=1).reshape(-1, evidence.depth).any(axis=1)
    return {
        "count": round(evidence.counts.sum()),
        "ties": round(evidence.counts.sum() - evidence.decided.sum()),
        "log_likelihood": np.sum(counts * log_p),
        "agreement": np.sum(decided * (_side(won) + 1) / 2) / decided.sum(),
        "alike": round(evidence.counts[~differs].sum()),
    }


def _outcomes(evidence: Comparisons, wins: Floats) -> Floats:
    return np.r_[wins, evidence.decided - wins]


def _levels(study: Study, problem: Problem, won: Floats) -> Levels | None:
    """Of the 2 m outcomes: that each better path wins, and then that it loses."""
    (evidence,), features = problem.owned, study.features
    if not features:
        return None
    columns, owner = indicators(features, max(2 * len(evidence.counts), len(features.given)))
    if owner.max() < 0:
        return None
    study = replace(study, features=features._replace(given=columns))
    (coded,) = evidence_of(study, problem.planner.gamma, "features")
    residual = np.r_[1 - won, -won][:, None]
    gaps = coded.gaps, evidence.gaps[:, :MOST_FEATURES]
    own, fitted = (residual * np.tile(x.toarray(), (2, 1)) for x in gaps)
    levels = Levels(features.names, own, owner, fitted, _outcomes(evidence, evidence.decided * won))
    return levels if levels.names else None


def _checks(work: Fitting, draws: Values, estimate: Values, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Whether the path with the higher return wins as often as in replicates, and whether `levels` beat a slope."""
    model, (evidence,) = work.model, work.model.agent.owned
    size = int(np.clip(WORK // evidence.size, FEWEST, REPLICATES))
    draws = spread_out(draws, size)
    counts, size = evidence.decided, size if len(draws["weights"]) == 1 else len(draws["weights"])
    winning, tying = model.answering(False), model.answering(True)

    def chances(values: Values) -> Floats:
        """(2, m) as `win_chances`, given that there was no tie."""
        drawn = model.draw_types(values, rng)
        level = np.array(tying.win_chances(values, drawn)) if evidence.has_ties else 0
        return np.minimum(np.array(winning.win_chances(values, drawn)) / (1 - level + 1e-300), 1)

    won = chances(estimate)[0]
    levels = _levels(work.study, model.problem.tangent(estimate)[0].at(estimate), won)
    figures, typical = np.empty((2, size, 1 + bool(levels))), np.zeros(2 * len(counts))
    for i in range(size):
        won, acting = chances({name: x[i % len(x)] for name, x in draws.items()})
        wins = np.array([counts, rng.binomial(counts.astype(np.int64), acting)])
        figures[:, i, 0] = (1 + (2 * wins - counts) @ _side(won) / counts.sum()) / 2
        if levels:
            typical += (expected := _outcomes(evidence, counts * won)) / size
            figures[:, i, 1] = [levels.worst(_outcomes(evidence, x), expected) for x in wins]
    what = f"share won by the {'favourite' if work.study.items else 'path with the higher return'}"
    wanted = [Statistic("comparisons", what, lambda *_: 0.0, 1 / counts.sum(), True)]
    if levels:
        what = f"{levels.what(_outcomes(evidence, counts), typical)} in comparisons"
        wanted.append(Statistic.z_score("levels", what, lambda *_: 0.0))
    return verdicts(wanted, figures[0], figures[1])
