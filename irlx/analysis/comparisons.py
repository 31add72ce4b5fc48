"""How well a fit accounts for comparisons."""

from dataclasses import replace
from typing import Any

import numpy as np

from irlx.analysis.checks import verdicts
from irlx.analysis.draws import spread_out
from irlx.analysis.levels import Levels, indicators
from irlx.analysis.statistics import MOST_FEATURES, Statistic
from irlx.arrays import Floats
from irlx.data.study import Study
from irlx.mcmc.posterior import Values
from irlx.model.comparisons import Comparisons
from irlx.model.generative import GenerativeModel
from irlx.model.problem import Problem
from irlx.model.utility import evidence_of

REPLICATES = 200


def _side(won: Floats) -> Floats:
    """1 where the better path is the likelier to win, and 0 at a tie."""
    return np.sign(np.round(won - 0.5, 14))


def account(model: GenerativeModel, estimate: Values) -> dict[str, Any]:
    """The comparisons' part of a summary, each under the types that it is likely to have. A tie agrees with half."""
    (evidence,), log_chances = model.agent.owned, model.log_chances(estimate)
    counts = model.attribute(estimate, log_chances).counts[:, model.n_pairs :]
    log_won = log_chances[:, model.n_pairs :]
    differs = abs(evidence.gaps).sum(axis=1).reshape(-1, evidence.depth).any(axis=1)
    return {
        "count": int(evidence.counts.sum()),
        "log_likelihood": np.sum(counts * log_won),
        "agreement": np.sum(counts * (_side(np.exp(log_won)) + 1) / 2) / counts.sum(),
        "alike": int(evidence.counts[~differs].sum()),
    }


def _outcomes(evidence: Comparisons, wins: Floats) -> Floats:
    return np.r_[wins, evidence.counts - wins]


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
    own, fitted = (
        residual * np.tile(x.toarray(), (2, 1)) for x in (coded.gaps, evidence.gaps[:, :MOST_FEATURES])
    )
    levels = Levels(features.names, own, owner, fitted, _outcomes(evidence, evidence.counts * won))
    return levels if levels.names else None


def check_comparisons(
    model: GenerativeModel, study: Study, draws: Values, estimate: Values, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """Whether the path with the higher return wins as often as in replicates, and whether `levels` beat a slope."""
    (evidence,), draws = model.agent.owned, spread_out(draws, REPLICATES)
    counts, size = evidence.counts, len(draws["weights"])
    won = model.win_chances(estimate, model.draw_types(estimate, rng))[0]
    levels = _levels(study, model.problem.at(estimate), won)
    figures, typical = np.empty((2, size, 1 + bool(levels))), np.zeros(2 * len(counts))
    for i in range(size):
        values = {name: x[i] for name, x in draws.items()}
        won, acting = model.win_chances(values, model.draw_types(values, rng))
        wins = np.array([counts, rng.binomial(counts.astype(np.int64), acting)])
        figures[:, i, 0] = (1 + (2 * wins - counts) @ _side(won) / counts.sum()) / 2
        if levels:
            typical += (expected := _outcomes(evidence, counts * won)) / size
            figures[:, i, 1] = [levels.worst(_outcomes(evidence, x), expected) for x in wins]
    what = "share won by the path with the higher return"
    wanted = [Statistic("comparisons", what, lambda *_: 0.0, 1 / counts.sum(), True)]
    if levels:
        what = f"{levels.what(_outcomes(evidence, counts), typical)} in comparisons"
        wanted.append(Statistic.z_score("levels", what, lambda *_: 0.0))
    return verdicts(wanted, figures[0], figures[1])
