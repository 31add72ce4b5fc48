"""Utilities of a total, hyperbolic agents and epsilon-greedy ones, mostly on data from independent simulators.

calibrate   Ranks of true values from the priors, as in `scripts.combinations`. The control has its data twice.
compare     How often `irlx.compare` picks the true utility, and the true discount.
greedy      Fits to an epsilon-greedy demonstrator in mazes: how many converge and pass their checks, and their losses.
scale       The time of a gradient in coin mazes, against the transitions that their totals need.
"""

import argparse
import logging
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import irlx
from irlx.arrays import Floats
from irlx.envs.scenario import Scenario
from irlx.fitting.simulate import simulate
from irlx.model.density import PosteriorDensity
from scripts import combinations
from scripts.combinations import DRAWS, LEVEL, Ranked, pools, ranks_among, report

Study = dict[str, Any]  # the arguments of `irlx.fit`
STAKES, WINS, COINS, ROUNDS = (0.0, 0.25, 0.5, 0.75), 0.75, 16, 3
BETS = {"total": "total * change", "total_start": COINS}
BETTOR = BETS | {
    "utility": "total**rho / rho",
    "parameters": {"rho": "lognormal(-1, 0.5)", "eta": "lognormal(1, 0.5)"},
}
PROCRASTINATOR = {
    "utility": "-cost",
    "parameters": {"k": "lognormal(-0.5, 0.7)", "eta": "lognormal(0.5, 0.5)"},
}
DISCOUNTS: dict[str, Study] = {
    "exponential": {"gamma": "infer"},
    "naive": {"discount": "hyperbolic"},
    "sophisticated": {"discount": "hyperbolic", "sophisticated": True},
}


def bet_values(utility: Callable[[float], float]) -> Callable[[float, int], Floats]:
    """From the coins and the rounds left, the expected final utility of each stake."""

    @cache
    def values(coins: float, left: int) -> Floats:
        def after(coins: float) -> float:
            return values(coins, left - 1).max() if left > 1 else utility(coins)

        return np.array([WINS * after(coins * (1 + x)) + (1 - WINS) * after(coins * (1 - x)) for x in STAKES])

    return values


def bets(rng: np.random.Generator, utility: Callable[[float], float], eta: float, games: int) -> Study:
    values, rows = bet_values(utility), []
    for game in range(games):
        state, coins = "start", float(COINS)
        for left in range(ROUNDS, 0, -1):
            stake = STAKES[np.argmax(eta * values(coins, left) + rng.gumbel(size=len(STAKES)))]
            rows.append((game, state, stake))
            state, coins = (
                ("won", coins * (1 + stake)) if rng.random() < WINS else ("lost", coins * (1 - stake))
            )
    outcomes = ("won", WINS, 1), ("lost", 1 - WINS, -1)
    steps = [
        (s, x, onto, p, sign * x)
        for s in ("start", "won", "lost")
        for x in STAKES
        for onto, p, sign in outcomes
    ]
    table = pd.DataFrame(steps, columns=["state", "action", "next_state", "probability", "change"])
    tables = {"transitions": table.drop(columns="change"), "features": table.drop(columns="probability")}
    return tables | {"demos": pd.DataFrame(rows, columns=["episode", "state", "action"]), "horizon": ROUNDS}


def chore_leads(costs: Floats, weights: Floats, sophisticated: bool) -> Floats:
    """(days - 1,) the value of doing it on each day, less that of waiting. `weights` are those of each lag."""
    leads, done = np.empty(len(costs) - 1), len(costs) - 1
    for day in reversed(range(len(leads))):
        later = costs[day + 1 :] * weights[1 : len(costs) - day]
        leads[day] = (later[done - day - 1] if sophisticated else later.min()) - costs[day]
        done = day if leads[day] > 0 else done
    return leads


def chores(
    rng: np.random.Generator, costs: Floats, each: int, agents: list[tuple[Floats, bool, float]]
) -> Study:
    """`costs` (chores, days). Each agent has the weights of its lags, whether it is sophisticated, and an eta."""
    rows, last = [], costs.shape[1] - 1
    for subject, (weights, sophisticated, eta) in enumerate(agents):
        for chore, own in enumerate(costs):
            acts = eta * chore_leads(own, weights, sophisticated) > rng.logistic(size=(each, last))
            for i, done in enumerate(np.c_[acts, np.ones(each)].argmax(axis=1)):
                days = ((f"{chore}.{day}", "do" if day == done else "wait") for day in range(done + 1))
                rows += [(subject, f"{chore}.{i}", *day) for day in days]
    steps: list[Any] = [(f"{c}.{d}", "do", "done", costs[c, d]) for c, d in np.ndindex(costs.shape)]
    steps += [(f"{c}.{d}", "wait", f"{c}.{d + 1}", 0) for c, d in np.ndindex(len(costs), last)]
    table = pd.DataFrame(steps, columns=["state", "action", "next_state", "cost"])
    demos = pd.DataFrame(rows, columns=["subject", "episode", "state", "action"])
    return {
        "transitions": table.drop(columns="cost").assign(probability=1),
        "features": table.drop(columns="next_state"),
        "demos": demos if len(agents) > 1 else demos.drop(columns="subject"),
        "terminal": ["done"],
    }


def rising_costs(rng: np.random.Generator, chores: int, days: int = 6) -> Floats:
    return 2 * np.cumprod(rng.uniform(1, 1.7, (chores, days)), axis=1).round(2)


def hyperbola(k: float) -> Floats:
    return 1 / (1 + k * np.arange(20))


def _quietly(**arguments: Any) -> irlx.Fit:
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
        return irlx.fit(**arguments, threads=1)


def ranked(kind: str, copies: int, seed: int) -> Ranked:
    """`kind` is `bettor`, a hyperbolic discount, or that and ` subjects`."""
    rng, began, n = np.random.default_rng([seed, len(kind)]), time.process_time(), 5 if " " in kind else 1
    priors = (
        {"rho": (-1, 0.5), "eta": (1, 0.5)} if kind == "bettor" else {"k": (-0.5, 0.7), "eta": (0.5, 0.5)}
    )
    loc, scale = np.transpose(list(priors.values()))
    mean, spread = rng.normal(loc, scale), np.abs(rng.normal(0, scale)) * (n > 1)
    own = np.exp(rng.normal(mean, spread, (n, 2)))
    if kind == "bettor":
        study = bets(rng, lambda coins: coins ** own[0, 0] / own[0, 0], own[0, 1], 15) | {"model": BETTOR}
    else:
        agents = [(hyperbola(k), kind.startswith("sophisticated"), eta) for k, eta in own]
        study = (
            chores(rng, rising_costs(rng, 6), 3, agents)
            | DISCOUNTS[kind.split()[0]]
            | {"model": PROCRASTINATOR}
        )
    demos: Any = study.pop("demos")
    demos = pd.concat(demos.assign(episode=demos["episode"].astype(str) + f" {i}") for i in range(copies))
    fit = _quietly(**study, demos=demos, method={"chains": 2, "max_samples": 3000}, seed=seed)
    draws = fit.draws["population"] if n > 1 else np.log(fit.draws["parameters"])
    draws = draws.reshape(-1, draws.shape[-1])
    members = np.vstack(
        [
            np.c_[mean, spread][:, : 1 + (n > 1)].ravel(),
            draws[np.linspace(0, len(draws) - 1, DRAWS).astype(int)],
        ]
    )
    names = [f"{name}{', spread' * wide} of {kind}" for name in priors for wide in range(1 + (n > 1))]
    ranks = {name: ranks_among(x[:, None], rng) for name, x in zip(names, members.T, strict=True)}
    return Ranked(
        seed, (kind,), "" if fit.converged else fit.text.splitlines()[0], time.process_time() - began, ranks
    )


def calibrate(pool: ProcessPoolExecutor, seeds: range) -> bool:
    kinds = "bettor", "naive", "sophisticated", "sophisticated subjects"
    found = [one for kind in kinds for one in pool.map(partial(ranked, kind, 1), seeds)]
    for rewards in (), ("rewards by state",), ("rewards by pair",):
        found += pool.map(
            partial(combinations.ranked, False, 3000, names=("epsilon_greedy", *rewards)), seeds
        )
    passed = report(found)
    control = pools([one for kind in kinds[:2] for one in pool.map(partial(ranked, kind, 2), seeds)])
    p_value = min(each.p_value for each in control)
    print(f"The control has a coverage of {control[0].coverage:.1%} and a corrected p of {p_value:.2g}.")
    return passed and p_value <= LEVEL


def winner(true: str, seed: int) -> str:
    rng = np.random.default_rng([seed, len(true)])
    if true in DISCOUNTS:
        weights = 0.7 ** np.arange(20) if true == "exponential" else hyperbola(0.7)
        study = chores(rng, rising_costs(rng, 30), 100, [(weights, true == "sophisticated", 2.0)])
        rivals = {name: study | keys for name, keys in DISCOUNTS.items()}
    else:
        study = bets(rng, np.log, 8, 200) if true == "log" else bets(rng, float, 0.4, 200)
        utilities = {"linear": "total", "log": "log(total)"}
        eta = {"parameters": {"eta": "lognormal(0, 2)"}}
        rivals = {name: study | {"model": BETS | eta | {"utility": text}} for name, text in utilities.items()}
    return irlx.compare({name: _quietly(**keys, seed=seed) for name, keys in rivals.items()}, threads=1)[
        "fit"
    ][0]


def compare(pool: ProcessPoolExecutor, seeds: range) -> bool:
    right = {
        true: list(pool.map(partial(winner, true), seeds)).count(true)
        for true in ("linear", "log", *DISCOUNTS)
    }
    print("\n".join(f"{true}: picked in {count} of {len(seeds)}" for true, count in right.items()))
    return min(right.values()) >= 0.9 * len(seeds)


def in_a_maze(reward: str, seed: int) -> list[dict[str, Any]]:
    """Each fit's row, under its defaults."""
    keys = {"env": "random_maze", "reward": reward, "gamma": 0.95, "demo": {"agent": "epsilon_greedy"}}
    truth, tables = (scenario := Scenario.from_config(keys)).realise(seed), simulate(scenario, seed)
    rows: list[dict[str, Any]] = [{"fit": "demonstrator", "loss": truth.loss(truth.policy)}]
    rivals = {"epsilon_greedy": "agent", "optimality": "method", "softmax": "agent", "cloning": "method"}
    for name, key in rivals.items():
        fit = _quietly(
            transitions=tables["transitions"], demos=tables["demos"], reward=reward, seed=seed, **{key: name}
        )
        loss = truth.loss(tables["true_rewards"].merge(fit.policy, "left")["probability"].to_numpy())
        rows.append({"fit": name, "loss": loss, "converged": fit.converged, "passed": not fit.failed_checks})
    return [row | {"reward": reward} for row in rows]


def greedy(pool: ProcessPoolExecutor, seeds: range) -> bool:
    each = (
        rows for reward in ("state_action", "state") for rows in pool.map(partial(in_a_maze, reward), seeds)
    )
    table = pd.DataFrame([row for rows in each for row in rows]).astype({"converged": float, "passed": float})
    table = table.groupby(["reward", "fit"], sort=False).agg(
        loss=("loss", "mean"), se=("loss", "sem"), converged=("converged", "mean"), passed=("passed", "mean")
    )
    print(table.round(2).to_string())
    return bool(table.xs("epsilon_greedy", level="fit")[["converged", "passed"]].min(axis=None) >= 0.95)


def scale(*_: object) -> bool:
    rates = []
    for states, horizon in (12, 8), (50, 8), (12, 30), (50, 30):
        env = {"name": "coins", "n_states": states, "horizon": horizon}
        tables = simulate(Scenario.from_config({"env": env, "reward": None, "gamma": 1}), 0)
        given = {name: tables[name] for name in ("transitions", "features", "demos")}
        quick = {"chains": 1, "samples": 2, "burn_in": 0, "max_samples": 0}
        problem = _quietly(**given, model="log_total", horizon=horizon, method=quick).belief.problem
        evaluate, began = PosteriorDensity(problem).evaluator(), time.process_time()
        evaluate.each(np.zeros((50, 1)), np.zeros((50, 8)))
        seconds, size = (time.process_time() - began) / 50, problem.dynamics.size
        print(
            f"{states} squares, {horizon} steps: {size.states:,} states, {1000 * seconds:.3g} ms a gradient"
        )
        rates.append(seconds / size.transitions)
    return rates[-1] < 2 * rates[0]


def main() -> int:
    parts: dict[str, Callable[..., bool]] = {
        part.__name__: part for part in (calibrate, compare, greedy, scale)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--problems", type=int, default=100)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
        return int(not parts[options.part](pool, range(options.problems)))


if __name__ == "__main__":
    sys.exit(main())
