"""Intervals and predictions from an estimate, in bounded time and memory."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from irlx.analysis.draws import (
    DRAWS_FOR_QUANTILES,
    batches,
    draws_around,
    from_draws,
    from_errors,
    normal_draws,
    spread_out,
)
from irlx.arrays import Bools, Floats
from irlx.data.study import Study
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Posterior, Values
from irlx.mdp.planner import Planner
from irlx.mdp.routes.layout import ranges
from irlx.mdp.routes.planner import RoutePlanner
from irlx.methods import Estimate
from irlx.model.one_step import is_one_step, summed_up
from irlx.model.parameters import TRANSITIONS, Block
from irlx.model.population import mean_agent
from irlx.model.problem import Problem
from irlx.model.transition_uncertainty import GAIN, added_covariance, rescaled
from irlx.model.written.basis import shown_rows
from irlx.model.written.problem import WrittenProblem

MOST_PLANS, FEWEST_PLANS = 2000, 40
PLANNED_TRANSITIONS = 40_000_000  # over all the draws that are planned for
VALUES_AT_ONCE = 2_000_000
SIMULATED = 20_000  # draws behind the intervals of a maximum, under estimated transitions
Regret = Callable[[Planner, Floats, Floats, Bools], Floats]


def simulated_weights(estimate: Estimate) -> Floats | None:
    """(draw, k) round a maximum, where estimated transitions make it far from normal. Unknown weights do not vary."""
    if estimate.covariance is None or estimate.weights is None or not (shifts := estimate.shifts):
        return None
    mean, own = estimate.weights, np.nan_to_num(estimate.covariance - added_covariance(shifts["weights"]))
    size = min(SIMULATED, 5 * VALUES_AT_ONCE // (own.size if GAIN in shifts else len(own)))
    weights = normal_draws(mean, own, estimate.df, size // 2, np.random.default_rng(0))
    which = np.tile(np.resize(np.arange(1, len(shifts["weights"])), size // 2), 2)
    return rescaled(np.r_[weights, 2 * mean - weights], mean, own, shifts, which) - shifts["weights"][which]


def linear_summary(estimate: Estimate, contrasts: Floats, sd: Floats) -> pd.DataFrame:
    """COLUMNS for `contrasts` (rows, k) times a maximum's weights, whose standard errors are `sd` (rows,)."""
    assert estimate.weights is not None and estimate.covariance is not None
    if (df := estimate.df) is not None:  # the harmonic mean of the weights' own, by their variances
        shares = contrasts**2 * np.nan_to_num(estimate.covariance.diagonal()) + 1e-300
        df = shares.sum(axis=1) / (shares / df).sum(axis=1)
    table = from_errors(contrasts @ estimate.weights, sd, df)
    if (draws := simulated_weights(estimate)) is not None:
        draws = draws[:: max(1, len(draws) * len(contrasts) // (10 * VALUES_AT_ONCE)) | 1]
        parts = np.array_split(contrasts, 1 + len(draws) * len(contrasts) // VALUES_AT_ONCE)
        ends = np.hstack([np.quantile(part @ draws.T, [0.05, 0.95], axis=1) for part in parts])
        table[["q05", "q95"]] = np.where(np.isnan(sd), np.nan, ends).T
    return table


def summary_of(posterior: Posterior, name: str) -> pd.DataFrame:
    """COLUMNS for each element of that parameter."""
    return from_draws(posterior.pooled[name], posterior.mean[name], posterior.sd[name])


def weight_summary(estimate: Estimate, scale: Floats, identified: Bools | None) -> pd.DataFrame:
    """COLUMNS for each weight, in the user's units. What a method does not give is NaN."""
    if estimate.posterior:
        table = summary_of(estimate.posterior, "weights").clip(
            *estimate.model.prior.support if estimate.model else ()
        )
    elif estimate.covariance is None:
        table = from_errors(np.nan * scale if estimate.weights is None else estimate.weights)
    else:
        sd = np.where(identified is None or identified, np.sqrt(estimate.covariance.diagonal()), np.nan)
        table = linear_summary(estimate, np.eye(len(sd)), sd)
        if (limits := estimate.limits) is not None:
            table[["q05", "q95"]] = np.where(np.isnan(limits), table[["q05", "q95"]], limits)
    return table.div(scale, axis=0)


def feature_reward_summary(estimate: Estimate, features: Floats, scale: Floats, known: Bools) -> pd.DataFrame:
    """COLUMNS for the reward of each row of `features` (rows, k). `known` (k,) weights have a spread."""
    mean = (
        np.full(len(features), np.nan) if estimate.weights is None else features @ (estimate.weights / scale)
    )
    if estimate.posterior is None:
        if estimate.covariance is None:
            return from_errors(mean)
        features = features / scale
        part, covariance = features[:, known], estimate.covariance[np.ix_(known, known)]
        sd = np.sqrt(np.maximum(np.sum(part @ covariance * part, axis=1), 0))
        return linear_summary(estimate, features, np.where(features[:, ~known].any(axis=1), np.nan, sd))
    weights = estimate.posterior.pooled["weights"] / scale
    weights = weights[:: max(1, min(len(weights) // 1000, len(weights) * len(features) // 10**7))]
    assert estimate.weights is not None
    apart, step = weights - estimate.weights / scale, max(1, VALUES_AT_ONCE // 2 // len(weights))
    root = np.linalg.qr(weights - weights.mean(axis=0)).R
    parts = (slice(i, i + step) for i in range(0, len(features), step))
    tables = []
    for at in parts:  # single precision sorts twice as fast, and serves for distances from the mean
        sd = np.linalg.norm(features[at] @ root.T, axis=1) / len(weights) ** 0.5
        unit = np.where(sd > 0, sd, 1)
        z = (features[at] / unit[:, None] @ apart.T).astype(np.float32)
        table = from_draws(z.T, 0 * sd, sd / unit).mul(unit, axis=0)
        tables.append(table.add(np.c_[mean[at], 0 * sd, mean[at], mean[at]]))
    return pd.concat(tables, ignore_index=True)


def written_rewards(problem: WrittenProblem, study: Study, estimate: Estimate, draws: Values) -> pd.DataFrame:
    """COLUMNS for each of `shown_rows`, from `Averages.draws`. The mean is that of the rewards."""
    assert estimate.weights is not None
    mixture = shown_rows(study.mdp, problem.basis.written.keys)[1]

    def rewards(weights: Floats) -> Floats:
        found = problem.basis.utilities(weights)
        return found if mixture is None else found @ mixture.T

    best = None if estimate.posterior else rewards(estimate.weights)
    if not draws:
        return from_errors(rewards(estimate.weights))
    size = max(FEWEST_PLANS, min(DRAWS_FOR_QUANTILES, 12 * VALUES_AT_ONCE // len(problem.basis.row_design)))
    return from_draws(rewards(spread_out(draws, size)["weights"]), best)


def scalar_summary(posterior: Posterior, blocks: Sequence[Block]) -> dict[str, Any]:
    """COLUMNS for each of the agent's numbers that was inferred."""
    tables = {b.name: summary_of(posterior, b.name).clip(*b.prior.support) for b in blocks if b.free}
    return {
        name + f" of type {j}" * (len(table) > 1): row
        for name, table in tables.items()
        for j, row in enumerate(table.to_dict("records"), 1)
    }


class Averages(NamedTuple):
    log_policy: Floats  # (n,) the assumed agent's, averaged over the posterior; NaN if there is no agent
    p_optimal: Floats  # (n,) NaN if the method has no uncertainty
    draws: Values  # (draw, ...) those behind the averages
    regret: Floats | None = None  # (draw, 2) of the recommended policy and of the uniform one


def _occupancy(policy: Floats, start: Floats, planner: Planner) -> Floats:
    """(n, 2) of that policy, and of the uniform one."""
    policies = policy, planner.dynamics.normalise(np.ones(len(policy)))
    return np.column_stack([planner.occupancy(one, start) for one in policies]).clip(0)


def _regret(
    planner: Planner, estimated: Floats, occupancy: Callable[[Planner], Floats], start: Floats
) -> Regret:
    """From a planner with its rewards, Q and best pairs (draw, n) to `Averages.regret` from `start` (S,).

    A policy's regret is its discounted occupancy times the gaps V* - Q*. On a shared network, where the gaps are
    not all listed, it is V* less the policy's return, and the uniform policy is left out.
    """
    dynamics = planner.dynamics
    if isinstance(planner, RoutePlanner):
        flows, origins = planner.flows(estimated, False, start), dynamics.first_pair[np.flatnonzero(start)]
        pairs, origin = ranges(origins, dynamics.first_pair[np.flatnonzero(start) + 1])

        def by_return(_: Planner, reward: Floats, q: Floats, is_best: Bools) -> Floats:
            top = np.maximum.reduceat(q[:, pairs], np.flatnonzero(np.diff(origin, prepend=-1)), axis=1)
            lost = top @ start[start > 0] - reward @ flows
            return np.c_[np.where(lost > 1e-9 * np.abs(top).max(axis=1), lost, 0), np.full(len(q), np.nan)]

        return by_return

    return lambda known, _, q, is_best: (
        np.where(is_best, 0, dynamics.max_by_state(q)[:, dynamics.state] - q) @ occupancy(known)
    )


def _by_transitions(problem: Problem, draws: Values) -> Values:
    """With those that share their transitions together, so that one planner serves them."""
    if TRANSITIONS not in draws or not problem.dynamics.uncertainty:
        return draws
    row = draws[TRANSITIONS]
    draw = np.where(row > 0, 1 + (row - 1) % (len(problem.dynamics.uncertainty.draws) - 1), 0)
    return {name: x[np.argsort(draw, kind="stable")] for name, x in (draws | {TRANSITIONS: draw}).items()}


def average(
    problem: Problem, estimate: Estimate, start: Floats, rng: np.random.Generator, progress: Progress
) -> Averages:
    """Plan for a bounded number of draws: evenly spaced ones, or those of the normal approximation.

    A learner has no one policy, and its likelihood does not show how uncertain any estimated transitions are.
    """
    learns, problem = problem.model.learns, problem.task
    unknown = np.full(problem.dynamics.n_pairs, np.nan)
    planner, posterior, covariance = problem.planner, estimate.posterior, estimate.covariance
    size = int(np.clip(PLANNED_TRANSITIONS // planner.cost, FEWEST_PLANS, MOST_PLANS))
    occupancy = lru_cache(maxsize=1)(partial(_occupancy, estimate.policy, start))
    if estimate.model is None or estimate.values is None:
        if not posterior:
            return Averages(unknown, unknown, {})
        regret_of = _regret(planner, problem.basis.reward(posterior.mean["weights"]), occupancy, start)
        return _planned(problem, spread_out(posterior.pooled, size), regret_of, False, progress)._replace(
            log_policy=unknown
        )
    log_policy = unknown if learns else problem.log_policy(**estimate.values)
    if one_step := is_one_step(problem):
        size = int(np.clip(PLANNED_TRANSITIONS // 2 // planner.cost, 2 * DRAWS_FOR_QUANTILES, MOST_PLANS))
    if (
        problem.model.gamma or problem.model.written or estimate.shifts
    ):  # each draw may need a planner of its own
        size = min(size, 2 * DRAWS_FOR_QUANTILES)
    if posterior:
        draws = spread_out(mean_agent(posterior.pooled), size)
    elif covariance is not None and np.isfinite(covariance).all():
        mean = estimate.values["weights"]
        draws = draws_around(problem, mean, covariance, estimate.df, estimate.shifts, size, rng)
    else:
        return Averages(log_policy, unknown, {})
    if learns and problem.dynamics.uncertainty:
        draws[TRANSITIONS] = 1.0 + np.arange(len(draws["weights"]))
    if one_step:
        progress(0, 1, "summarising")
        size, eta = len(draws["weights"]), draws.get("eta", estimate.values["eta"])
        best, mass, regret = summed_up(problem, draws["weights"], eta * np.ones(size), occupancy(planner))
        found = Averages(np.log(mass / size), best / size, draws, regret.T)
    else:
        regret_of = _regret(planner, problem.basis.reward(estimate.values["weights"]), occupancy, start)
        found = _planned(problem, draws, regret_of, bool(posterior) and not learns, progress)
    if learns or not posterior:
        return found._replace(log_policy=log_policy)
    return found if posterior.p_optimal is None else found._replace(p_optimal=posterior.p_optimal)


def _planned(problem: Problem, draws: Values, regret_of: Regret, acts: bool, progress: Progress) -> Averages:
    """Its `log_policy` is wanted only if the agent `acts` in each draw."""
    size, n, regret = len(draws["weights"]), problem.dynamics.n_pairs, []
    best, top, mass = np.zeros(n), np.full(n, -1e300), np.zeros(n)  # the policies sum to mass * e^top
    for batch in batches(_by_transitions(problem, draws), n, progress, "summarising"):
        for known, own in problem.by_planner(batch):
            reward = problem.basis.reward(own["weights"])
            q = known.planner.optimal_q(reward)
            best += (is_best := known.planner.best_pairs(q, reward)).sum(axis=0)
            regret.append(regret_of(known.planner, reward, q, is_best))
            if acts:
                rows = known.log_policy(**own)
                before, top = top, np.maximum(top, rows.max(axis=0))
                mass = mass * np.exp(before - top) + np.exp(rows - top).sum(axis=0)
    with np.errstate(divide="ignore"):
        return Averages(top + np.log(mass / size), best / size, draws, np.concatenate(regret))
