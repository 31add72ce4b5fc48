"""Leave-one-out scores by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017), from arviz-stats.

Draws from q are weighted by p(theta | data) / q(theta) / p(unit | theta). For a sampler q is the posterior. For
`maxent` it is the normal approximation, and the posterior is that under a flat prior, or under its penalty.
"""

from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy import sparse
from scipy.special import logsumexp

from irlx.analysis.belief import Belief
from irlx.analysis.draws import batches, normal_draws
from irlx.arrays import Bools, Floats
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Values
from irlx.model.generative import GenerativeModel

MOST_DRAWS, FEWEST_DRAWS = 4000, 100
PLANNED_TRANSITIONS, KEPT_VALUES = 200_000_000, 50_000_000  # over all draws
VALUES_AT_ONCE = 100_000
EVEN = 1.0  # log weights that span less than this need no smoothing
HEAVIEST = 0.05  # the share of the weight that one draw may have
TAILS = 8  # degrees of freedom of the draws round an estimate, so that they reach the likelihood's tails


class Scores(NamedTuple):
    elpd: Floats  # (units,)
    trusted: Bools  # (units,) whether the Pareto check passed


def _draws(belief: Belief, size: int) -> tuple[Values, Floats | None]:
    """And the log of prior over q at each, unless q is the posterior."""
    if belief.sampled:
        return belief.draws(size), None
    assert belief.covariance is not None and belief.model
    mean, sd = belief.estimate["weights"], np.sqrt(belief.covariance.diagonal())
    df = max(TAILS, 4 * len(mean))
    weights = normal_draws(mean, belief.covariance, df, size, np.random.default_rng(belief.seed))
    z = (weights - mean) / sd
    distance = np.sum(z @ np.linalg.pinv(belief.covariance / sd / sd[:, None], hermitian=True) * z, axis=1)
    inside = belief.problem.finite({"weights": weights}) if belief.gamma == 1 else slice(None)
    weights, distance = weights[inside], distance[inside]
    centre, scale = belief.model.prior.moments()
    penalty = 0 if belief.family == "features" else np.sum(((weights - centre) / scale) ** 2, axis=1) / 2
    return {"weights": weights}, (df + len(mean)) / 2 * np.log1p(distance / df) - penalty


def _usable(belief: Belief) -> bool:
    """Draws must exist, and round an estimate they must reach every direction."""
    if belief.sampled or belief.covariance is None or not belief.uncertain:
        return belief.uncertain
    sd = np.sqrt(belief.covariance.diagonal())
    return bool(sd.all() and np.linalg.eigvalsh(belief.covariance / sd / sd[:, None])[0] > 1e-12)


def leave_one_out(
    belief: Belief, model: GenerativeModel, units: sparse.csr_array, progress: Progress
) -> Scores:
    """`units` (units, terms) holds each thing that is left out, in the terms of `model.pointwise`."""
    scores = Scores(np.full(units.shape[0], np.nan), np.zeros(units.shape[0], bool))
    used = np.unique(units.indices)
    size = min(PLANNED_TRANSITIONS // model.cost, KEPT_VALUES // len(used), MOST_DRAWS)
    if not _usable(belief) or size < FEWEST_DRAWS:
        return scores
    draws, ratio = _draws(belief, size)
    if (size := len(draws["weights"])) < FEWEST_DRAWS:
        return scores
    parts = batches(draws, len(model.origin), progress, "scoring")
    terms, units = np.hstack([model.pointwise(part)[:, used].T for part in parts]), units[:, used]
    ratio = np.zeros(size) if ratio is None else ratio + model.observations.counts()[used] @ terms
    for begin in range(0, units.shape[0], step := 1 + VALUES_AT_ONCE // size):
        progress(begin, units.shape[0], "leaving out")
        at = slice(begin, begin + step)
        scores.elpd[at], scores.trusted[at] = scores_of(units[at] @ terms, ratio)
    return scores


def scores_of(log_likelihood: Floats, ratio: Floats | float = 0.0) -> Scores:
    """From each unit's (units, draw), and the log of the posterior over q."""
    log_weights, shapes = _smoothed(ratio - log_likelihood)
    return Scores(_log_sum(log_weights + log_likelihood), shapes <= _limit(log_likelihood.shape[1]))


def leave_subjects_out(log_p: Floats) -> Scores:
    """From two estimates (2, draw, subjects) of each subject's marginal likelihood.

    One weighs the draws and the other scores them, as the noise of a single estimate would bias the score down.
    """
    elpd, shapes = np.empty((2, 2, log_p.shape[2]))
    log_p = np.maximum(log_p, -1e30)  # in a truncated population, an estimate can be 0
    for half in range(2):
        log_weights, shapes[half] = _smoothed(-log_p[half].T)
        elpd[half] = _log_sum(log_weights + log_p[1 - half].T)
    return Scores(logsumexp(elpd, axis=0) - np.log(2), shapes.mean(axis=0) <= _limit(log_p.shape[1]))


def _limit(draws: int) -> float:
    return min(0.7, 1 - 1 / np.log10(draws))


def _log_sum(x: Floats) -> Floats:
    """Of each row's exponentials. SciPy's takes several times as long."""
    top = np.nan_to_num(x.max(axis=1))
    with np.errstate(divide="ignore", over="ignore"):
        return top + np.log(np.exp(x - top[:, None]).sum(axis=1))


def _smoothed(log_weights: Floats) -> tuple[Floats, Floats]:
    """Each row normalised, and the shape k of its tail."""
    top, shapes = log_weights.max(axis=1, keepdims=True), np.zeros(len(log_weights))
    with np.errstate(all="ignore"):
        smoothed = log_weights - _log_sum(log_weights)[:, None]
        for row in np.flatnonzero(np.mean(top - log_weights < EVEN, axis=1) <= 0.5):
            try:
                smoothed[row], shapes[row] = array_stats.psislw(
                    -log_weights[row]
                )  # it takes a log-likelihood
            except ValueError:  # a chain that stood still fills the tail with one value
                shapes[row] = np.inf
    # The estimate of k is noisy, so it can pass weights that rest on a few draws.
    shapes[smoothed.max(axis=1) > np.log(max(HEAVIEST, 50 / smoothed.shape[1]))] = np.inf
    return smoothed, shapes
