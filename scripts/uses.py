"""Do a fit's checks, bounds, predictions and comparisons keep their promises? On random problems with known truths.

Each problem is a random MDP or maze. Its reward comes from the prior that the fit is then given, and its data from the
assumed agent: one long path, many episodes that may end or be cut off, or independent decisions, by several subjects.
The true regret and the true counterfactual are computed densely here, with nothing of irlx's but the MDP.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any, Final, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax
from threadpoolctl import threadpool_limits

import irlx
from irlx.arrays import Floats

AXES: Final = "state,action,next_state"
GAMMA = 0.9


class Case(NamedTuple):
    p: Floats  # (S, A, S) with a last state that is terminal, or not
    terminal: list[int]
    features: Floats  # (S, A, k)
    reward: Floats  # (S, A)
    eta: float
    keys: dict[str, Any]


def random_transitions(states: int, actions: int, rng: np.random.Generator) -> Floats:
    p = np.zeros((states, actions, states))
    for s, a in np.ndindex(states, actions):
        p[s, a, rng.choice(states, 3, replace=False)] = rng.dirichlet([2, 2, 2])
    p[np.arange(states), 0] *= 0.9
    p[np.arange(states), 0, (np.arange(states) + 1) % states] += 0.1  # so that every state can be reached
    return p


def optimal_q(case: Case, p: Floats, soft: bool = False) -> Floats:
    q = np.zeros_like(case.reward)
    for _ in range(400):
        v = logsumexp(case.eta * q, axis=1) / case.eta if soft else q.max(axis=1)
        v[case.terminal] = 0
        q = case.reward + GAMMA * p @ v
    return q


def draw_case(seed: int) -> tuple[Case, np.random.Generator]:
    """Features with eta 1 for even seeds, and rewards by pair with an unknown eta for odd ones."""
    rng = np.random.default_rng(seed)
    states, actions = int(rng.integers(5, 13)), int(rng.integers(2, 4))
    p, terminal = random_transitions(states, actions, rng), [states - 1] if seed % 4 < 2 else []
    features = rng.normal(size=(states, actions, 3))
    if seed % 2:
        return Case(p, terminal, features, rng.normal(size=(states, actions)), rng.gamma(1), {}), rng
    keys = {"features": features, "prior": {"name": "normal", "scale": 1}}
    return Case(p, terminal, features, features @ rng.normal(size=3), 1.0, keys), rng


def demonstrate(
    case: Case, policy: Callable[[int, int], Floats], cuts: Any, rng: np.random.Generator
) -> pd.DataFrame:
    """An episode from state 0 for each of `cuts`. `policy` takes the episode and the previous action."""
    rows = []
    for episode, cut in enumerate(cuts):
        state, action = 0, -1
        for _ in range(cut):
            if state in case.terminal:
                break
            action = int(np.searchsorted(np.cumsum(policy(episode, action)[state])[:-1], rng.random()))
            rows.append((episode % 8, episode, state, action))
            state = int(np.searchsorted(np.cumsum(case.p[state, action])[:-1], rng.random()))
    return pd.DataFrame(rows, columns=["subject", "episode", "state", "action"])


def fit_case(case: Case, demos: pd.DataFrame, **keys: Any) -> irlx.Fit:
    mdp = irlx.from_arrays(case.p, axes=AXES, terminal=case.terminal)
    with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
        return irlx.fit(mdp, demos, gamma=GAMMA, threads=1, population="pooled", **case.keys | keys)


def _chain(case: Case, p: Floats, policy: Floats) -> Floats:
    chain = np.einsum("sa,sat->st", policy, p)
    chain[case.terminal] = 0
    return chain


def true_regret(case: Case, policy: Floats) -> float:
    paid = np.sum(policy * case.reward, axis=1)
    paid[case.terminal] = 0
    value = np.linalg.solve(np.eye(len(paid)) - GAMMA * _chain(case, case.p, policy), paid)
    return optimal_q(case, case.p)[0].max() - value[0]


def true_actions(case: Case, p: Floats) -> Floats:
    """(A,) counts in an episode from state 0, or long-run shares."""
    policy = softmax(case.eta * optimal_q(case, p), axis=1)
    chain, start = _chain(case, p, policy), np.eye(len(p))[0]
    if not case.terminal:
        return start @ np.linalg.matrix_power((np.eye(len(p)) + chain) / 2, 2**24) @ policy
    visits = np.linalg.solve(np.eye(len(p)) - chain.T, start)
    visits[case.terminal] = 0
    return visits @ policy


class Outcome(NamedTuple):
    alarm: bool
    bound: float
    regret: float
    covered: bool


def outcome(seed: int, method: str = "hmc") -> Outcome:
    case, rng = draw_case(seed)
    soft = method == "maxent"
    case = case._replace(eta=1.0, keys={"features": case.features} if case.keys else {}) if soft else case
    policy = softmax(case.eta * optimal_q(case, case.p, soft), axis=1)
    cuts = [[int(rng.integers(20, 600))], [20] * int(rng.integers(3, 60)), rng.integers(1, 40, 30)][seed % 3]
    fit = fit_case(case, demonstrate(case, lambda *_: policy, cuts, rng), method=method, seed=seed)
    alarm = not all(check["passed"] for check in fit.summary["checks"])
    if soft:
        return Outcome(alarm, np.nan, np.nan, False)
    plan = np.full(policy.shape, 0.0)
    plan[fit.policy["state"].astype(int), fit.policy["action"].astype(int)] = fit.policy["probability"]
    other = random_transitions(len(policy), policy.shape[1], rng)
    with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
        first = fit.predict(irlx.from_arrays(other, axes=AXES, terminal=case.terminal)).actions.iloc[0]
    covered = first["q05"] <= true_actions(case, other)[0] <= first["q95"]
    return Outcome(alarm, fit.summary["regret_bound"], true_regret(case, plan), covered)


def picks_true_agent(seed: int, episodes: int = 400) -> bool:
    """Softmax for even seeds, and soft Bellman for odd ones."""
    case, rng = draw_case(4 * seed)
    agents = ["softmax", "soft_bellman"]
    policy = softmax(optimal_q(case, case.p, bool(seed % 2)), axis=1)
    demos = demonstrate(case, lambda *_: policy, [30] * episodes, rng).drop(columns="subject")
    fits = {agent: fit_case(case, demos, agent=agent, prior=None) for agent in agents}
    return irlx.compare(fits, threads=1)["fit"][0] == agents[seed % 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.problems)
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
        found = pd.DataFrame(pool.map(outcome, seeds))
        maxent = pd.DataFrame(pool.map(partial(outcome, method="maxent"), seeds))
        picked = pd.Series(pool.map(picks_true_agent, seeds[: len(seeds) // 5]))
    bounded = found[~found["alarm"]]  # a fit that fails a check gives no bound
    holds = bounded["regret"] <= bounded["bound"] + 1e-9
    results = [
        ("hmc fits that raise an alarm", found["alarm"], 0, 0.05),
        ("maxent fits that raise an alarm", maxent["alarm"], 0, 0.05),
        ("95% regret bounds that hold", holds, 0.93, 1),
        ("the same, of those above 0", holds[bounded["bound"] > 0], 0, 0.98),
        ("90% counterfactual intervals that cover", found["covered"], 0.87, 0.93),
        ("comparisons that pick the true agent", picked, 0.9, 1),
    ]
    for what, hits, low, high in results:
        print(f"{what}: {hits.sum()} of {len(hits)}, {hits.mean():.1%}; wanted {low:.0%} to {high:.0%}")
    sys.exit(not all(low <= hits.mean() <= high for _, hits, low, high in results))


if __name__ == "__main__":
    main()
