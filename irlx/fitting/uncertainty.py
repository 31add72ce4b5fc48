"""Intervals and predictions from an estimate, in bounded time and memory."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, ndtri

from irlx.arrays import Bools, Floats
from irlx.fitting.unknowns import Unknowns
from irlx.mcmc.posterior import Posterior
from irlx.methods import Estimate
from irlx.model.parameters import Block
from irlx.model.problem import Problem

COLUMNS = ["mean", "sd", "q05", "q95"]
DRAWS_FOR_QUANTILES = 400
MOST_PLANS, FEWEST_PLANS = 2000, 40
PLANNED_TRANSITIONS = 40_000_000  # over all the draws that are planned for
VALUES_AT_ONCE = 2_000_000


def _summary(mean: Floats, sd: Floats, draws: Floats | None = None) -> pd.DataFrame:
    """Quantiles come from `draws` (draw, m) if there are enough, and else from a normal approximation."""
    if draws is not None and len(draws) >= DRAWS_FOR_QUANTILES:
        low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    else:
        low, high = mean + ndtri(0.05) * sd, mean + ndtri(0.95) * sd
    return pd.DataFrame(dict(zip(COLUMNS, (mean, sd, low, high), strict=True)))


def _block_summary(posterior: Posterior, block: Block) -> pd.DataFrame:
    mean, sd = (np.ravel(x[block.name]) for x in (posterior.mean, posterior.sd))
    return _summary(mean, sd, posterior.pooled[block.name].reshape(-1, len(mean))).clip(*block.prior.support)


def weight_summary(estimate: Estimate, unknowns: Unknowns, identified: Bools | None) -> pd.DataFrame:
    """COLUMNS for each weight, in the user's units. What a method does not give is NaN."""
    unknown = np.full(unknowns.basis.n_weights, np.nan)
    if posterior := estimate.posterior:
        assert estimate.model
        table = _block_summary(posterior, Block("weights", estimate.model.prior))
    else:
        sd = unknown if estimate.covariance is None else np.sqrt(np.diag(estimate.covariance))
        mean = unknown if estimate.weights is None else estimate.weights
        table = _summary(mean, sd if identified is None else np.where(identified, sd, np.nan))
    return table if unknowns.scale is None else table.div(unknowns.scale, axis=0)


def feature_reward_summary(estimate: Estimate, features: Floats, known: Bools) -> pd.DataFrame:
    """COLUMNS for the reward of each row of `features` (rows, k). `known` (k,) weights have a spread."""
    mean = np.full(len(features), np.nan) if estimate.weights is None else features @ estimate.weights
    if estimate.posterior is None:
        sd = np.full(len(features), np.nan)
        if estimate.covariance is not None:
            part, covariance = features[:, known], estimate.covariance[np.ix_(known, known)]
            variance = np.maximum(np.sum(part @ covariance * part, axis=1), 0)
            sd = np.where(features[:, ~known].any(axis=1), np.nan, np.sqrt(variance))
        return _summary(mean, sd)
    weights = estimate.posterior.pooled["weights"]
    weights = weights[:: max(1, min(len(weights) // 1000, len(weights) * len(features) // 10**8))]
    step, parts = max(1, VALUES_AT_ONCE // len(weights)), []
    for i in range(0, len(features), step):
        draws = weights @ features[i : i + step].T
        parts.append(_summary(mean[i : i + step], draws.std(axis=0), draws))
    return pd.concat(parts, ignore_index=True)


def scalar_summary(posterior: Posterior | None, blocks: Sequence[Block]) -> dict[str, dict[str, float]]:
    """COLUMNS for each block of one number that was inferred."""
    free = (block for block in blocks if block.free and not block.shape)
    return (
        {block.name: _block_summary(posterior, block).iloc[0].to_dict() for block in free}
        if posterior
        else {}
    )


class Prediction(NamedTuple):
    log_policy: Floats  # (n,) the assumed agent's, averaged over the posterior; NaN if there is no agent
    p_optimal: Floats  # (n,) NaN if the method has no uncertainty
    log_likelihood: float | None  # at the estimate
    n_draws: int  # behind the averages


def predict(
    problem: Problem, estimate: Estimate, rng: np.random.Generator, progress: Callable[[int, int, str], None]
) -> Prediction:
    """Plan for a bounded number of draws: evenly spaced ones, or those of the normal approximation."""
    unknown = np.full(problem.dynamics.n_pairs, np.nan)
    if estimate.model is None or estimate.values is None:
        return Prediction(unknown, unknown, None, 0)
    problem = replace(problem, model=estimate.model)
    planner, posterior, covariance = problem.planner, estimate.posterior, estimate.covariance
    log_policy = problem.log_policy(**estimate.values)
    log_likelihood = score(log_policy, problem.counts)
    most = int(np.clip(PLANNED_TRANSITIONS // problem.dynamics.size.transitions, FEWEST_PLANS, MOST_PLANS))
    if posterior:
        kept = len(posterior.pooled["weights"])
        chosen = np.linspace(0, kept - 1, min(most, kept)).astype(int)
        draws = {name: x[chosen] for name, x in posterior.pooled.items()}
        weights = draws["weights"]
        log_policy = np.full(len(unknown), -np.inf)
    elif covariance is not None and np.isfinite(covariance).all():
        weights = rng.multivariate_normal(
            estimate.values["weights"], covariance, most, check_valid="ignore", method="eigh"
        )
    else:
        return Prediction(log_policy, unknown, log_likelihood, 0)
    counted = posterior.p_optimal if posterior else None
    best, step = np.zeros(len(unknown)), int(np.clip(100_000 // len(unknown), 1, 100))
    for begin in range(0, len(weights), step):
        progress(begin, len(weights), "summarising")
        part = slice(begin, begin + step)
        if counted is None:
            reward = problem.basis.reward(weights[part])
            best += planner.best_pairs(planner.optimal_q(reward), reward).sum(axis=0)
        if posterior:
            each = problem.log_policy(**{name: x[part] for name, x in draws.items()})
            log_policy = np.logaddexp(log_policy, logsumexp(each, axis=0) - np.log(len(weights)))
    return Prediction(
        log_policy, best / len(weights) if counted is None else counted, log_likelihood, len(weights)
    )


def score(log_policy: Floats, counts: Floats) -> float:
    """The log-likelihood of the decisions `counts`, in nats."""
    return float(log_policy[counts > 0] @ counts[counts > 0])
