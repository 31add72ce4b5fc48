"""A study's comparisons as evidence, and how well a fit accounts for them."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit

from irlx.analysis.belief import spread_out, tabular_keys
from irlx.analysis.checks import verdicts
from irlx.analysis.levels import Levels, indicators
from irlx.analysis.statistics import MOST_FEATURES, Statistic
from irlx.arrays import Floats
from irlx.data.features import by_pair, needed_rows, rows_for
from irlx.data.memory import recalled_paths
from irlx.data.paths import Paths, Returns, gaps_between, pair_visits, state_visits, through
from irlx.data.study import Compared, Study
from irlx.errors import InputError
from irlx.mcmc.posterior import Values
from irlx.model.comparisons import OWN_NOISE, Comparisons, sharpness
from irlx.model.population import SUBJECT_ETA, SUBJECT_WEIGHTS
from irlx.model.rewards import Family

MOST_VALUES = 20_000_000  # comparisons times features
REPLICATES = 200


def returns_in(study: Study, gamma: float, family: Family) -> Returns:
    """Of paths in the MDP as it was given, in the user's units."""
    root, features = study.mdp.root, study.features
    keys, dynamics = features.keys if features else tabular_keys(root, family), root.dynamics
    needed, mixture = needed_rows(root, keys)

    def returns(paths: Paths) -> sparse.csr_array:
        paths = recalled_paths(root, paths)
        if "next_state" in keys:  # a step whose arrival is shown pays for that one
            shown = ~paths.last
            steps = rows_for(root, keys, paths.state[shown], paths.pair[shown], paths.state[1:][shown[:-1]])
            visits = paths.tally(shown, needed.get_indexer(steps), len(needed), gamma)
            visits = visits + pair_visits(paths, dynamics, gamma, paths.last) @ mixture
        else:
            visits = (pair_visits if by_pair(keys) else state_visits)(paths, dynamics, gamma) @ mixture
        return sparse.csr_array(visits @ features.given if features else visits)

    return returns


def evidence_of(study: Study, gamma: float, family: Family) -> tuple[Comparisons, ...]:
    """Its comparisons, if it has any."""
    if (compared := study.comparisons) is None:
        return ()
    if (
        study.features
        and max(len(compared.count), compared.paths.size) * len(study.features.names) > MOST_VALUES
    ):
        raise InputError(f"The comparisons, or the paths, times the features may be at most {MOST_VALUES:,}.")
    gaps = gaps_between(returns_in(study, gamma, family)(compared.paths), compared.better, compared.worse)
    blocks = (OWN_NOISE,) if len(study.decisions.pair) else ()
    return (Comparisons(gaps, compared.count, compared.subject, blocks),)


def _leads(evidence: Comparisons, values: Values) -> tuple[Floats, Floats]:
    """(m,) each: the better path's lead in return at one value, under its subject's own weights, and the log-odds."""
    if SUBJECT_WEIGHTS not in values:
        lead = through(evidence.gaps, values["weights"])
        return lead, sharpness(values) * lead
    gaps = evidence.gaps.tocoo()
    terms = gaps.data * values[SUBJECT_WEIGHTS][evidence.subject[gaps.row], gaps.col]
    lead = np.bincount(gaps.row, terms, gaps.shape[0]).astype(float)
    return lead, lead * (
        values[SUBJECT_ETA][evidence.subject] if SUBJECT_ETA in values else sharpness(values)
    )


def account(evidence: Comparisons, estimate: Values) -> dict[str, Any]:
    """The comparisons' part of a summary. A tie agrees with half."""
    counts, (lead, odds) = evidence.counts, _leads(evidence, estimate)
    return {
        "count": int(counts.sum()),
        "log_likelihood": counts @ log_expit(odds),
        "agreement": counts @ (np.sign(lead) + 1) / 2 / counts.sum(),
        "alike": int(counts[abs(evidence.gaps).sum(axis=1) == 0].sum()),
    }


def levels_of(study: Study, gamma: float, evidence: Comparisons, estimate: Values) -> Levels | None:
    """Of the 2 m outcomes: that each better path wins, and then that it loses."""
    if not ((features := study.features) and (compared := study.comparisons)):
        return None
    columns, owner = indicators(features, max(2 * len(evidence.counts), len(features.given)))
    if owner.max() < 0:
        return None
    returns = returns_in(replace(study, features=features._replace(given=columns)), gamma, "features")
    gaps = gaps_between(returns(compared.paths), compared.better, compared.worse)
    won = expit(_leads(evidence, estimate)[1])
    residual = np.r_[1 - won, -won][:, None]
    own, fitted = (residual * np.tile(x.toarray(), (2, 1)) for x in (gaps, evidence.gaps[:, :MOST_FEATURES]))
    levels = Levels(features.names, own, owner, fitted, _outcomes(evidence, evidence.counts * won))
    return levels if levels.names else None


def _outcomes(evidence: Comparisons, wins: Floats) -> Floats:
    return np.r_[wins, evidence.counts - wins]


def check_comparisons(
    evidence: Comparisons, draws: Values, rng: np.random.Generator, levels: Levels | None = None
) -> list[dict[str, Any]]:
    """Whether the path with the higher return wins as often as in replicates, and whether `levels` beat a slope."""
    draws, counts = spread_out(draws, REPLICATES), evidence.counts
    size = len(draws["weights"])
    figures, typical = np.empty((2, size, 1 + bool(levels))), np.zeros(2 * len(counts))
    for i in range(size):
        lead, odds = _leads(evidence, {name: x[i] for name, x in draws.items()})
        wins = np.array([counts, rng.binomial(counts.astype(np.int64), expit(odds))])
        figures[:, i, 0] = (1 + (2 * wins - counts) @ np.sign(lead) / counts.sum()) / 2
        if levels:
            typical += (expected := _outcomes(evidence, counts * expit(odds))) / size
            figures[:, i, 1] = [levels.worst(_outcomes(evidence, x), expected) for x in wins]
    what = "share won by the path with the higher return"
    wanted = [Statistic("comparisons", what, lambda *_: 0.0, 1 / counts.sum(), True)]
    if levels:
        what = f"{levels.what(_outcomes(evidence, counts), typical)} in comparisons"
        wanted.append(Statistic.z_score("levels", what, lambda *_: 0.0))
    return verdicts(wanted, figures[0], figures[1])


def answered_again(
    compared: Compared, evidence: Comparisons, values: Values, rng: np.random.Generator
) -> Compared:
    """New answers to the same questions, at one value of the parameters."""
    kept = rng.binomial(compared.count.astype(np.int64), expit(_leads(evidence, values)[1]))
    sides = np.r_[compared.better, compared.worse], np.r_[compared.worse, compared.better]
    counts = np.r_[kept, compared.count - kept]
    return Compared.tallied(compared.paths, compared.labels, *sides, np.tile(compared.subject, 2), counts)
