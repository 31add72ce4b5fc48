"""Intervals and predictions from an estimate, in bounded time and memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, ndtri

from irlx.arrays import Bools, Floats
from irlx.fitting.unknowns import Unknowns
from irlx.mcmc.posterior import Draws
from irlx.methods import Estimate
from irlx.model.priors import Beta, Fixed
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


def pooled(draws: Draws) -> Draws:
    """(chain, draw, ...) to (chain * draw, ...)."""
    return Draws(*(x.reshape(-1, *x.shape[2:]) for x in draws))


def weight_summary(estimate: Estimate, unknowns: Unknowns, identified: Bools | None) -> pd.DataFrame:
    """COLUMNS for each weight, in the user's units. What a method does not give is NaN."""
    unknown = np.full(unknowns.basis.n_weights, np.nan)
    if posterior := estimate.posterior:
        table = _summary(posterior.mean.weights, posterior.sd.weights, pooled(posterior.draws).weights)
        if estimate.model and isinstance(estimate.model.prior, Beta):
            table = table.clip(0, 1)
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
    weights = pooled(estimate.posterior.draws).weights
    weights = weights[:: max(1, min(len(weights) // 1000, len(weights) * len(features) // 10**8))]
    step, parts = max(1, VALUES_AT_ONCE // len(weights)), []
    for i in range(0, len(features), step):
        draws = weights @ features[i : i + step].T
        parts.append(_summary(mean[i : i + step], draws.std(axis=0), draws))
    return pd.concat(parts, ignore_index=True)


def scalar_summary(estimate: Estimate) -> pd.DataFrame:
    """COLUMNS for eta (or epsilon) and the present bias, where they were inferred, indexed by name."""
    model, posterior, rows = estimate.model, estimate.posterior, {}
    if model and posterior:
        scalars = (
            (model.agent.noise_name, "noise", model.noise_prior),
            ("present_bias",) * 2 + (model.bias_prior,),
        )
        for name, field, prior in scalars:
            if not isinstance(prior, Fixed):
                mean, sd, draws = (getattr(x, field) for x in (posterior.mean, posterior.sd, posterior.draws))
                found = _summary(np.ravel(mean), np.ravel(sd), draws.reshape(-1, 1))
                rows[name] = found.iloc[0].clip(0, None if name == "eta" else 1)
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=COLUMNS, dtype=float)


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
    if estimate.model is None or estimate.weights is None or estimate.noise is None:
        return Prediction(unknown, unknown, None, 0)
    problem = replace(problem, model=estimate.model)
    planner, posterior, covariance = problem.planner, estimate.posterior, estimate.covariance
    log_policy = problem.log_policy(estimate.weights, estimate.noise, estimate.present_bias)
    log_likelihood = score(log_policy, problem.counts)
    most = int(np.clip(PLANNED_TRANSITIONS // problem.dynamics.size.transitions, FEWEST_PLANS, MOST_PLANS))
    if posterior:
        draws = pooled(posterior.draws)
        chosen = np.linspace(0, len(draws.noise) - 1, min(most, len(draws.noise))).astype(int)
        weights, noise, bias = draws.weights[chosen], draws.noise[chosen], draws.present_bias[chosen]
        log_policy = np.full(len(unknown), -np.inf)
    elif covariance is not None and np.isfinite(covariance).all():
        weights = rng.multivariate_normal(
            estimate.weights, covariance, most, check_valid="ignore", method="eigh"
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
            each = problem.log_policy(weights[part], noise[part], bias[part])
            log_policy = np.logaddexp(log_policy, logsumexp(each, axis=0) - np.log(len(weights)))
    return Prediction(
        log_policy, best / len(weights) if counted is None else counted, log_likelihood, len(weights)
    )


def score(log_policy: Floats, counts: Floats) -> float:
    """The log-likelihood of the decisions `counts`, in nats."""
    return float(log_policy[counts > 0] @ counts[counts > 0])
