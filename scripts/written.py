"""Written models on data from simulators that share no code with irlx.

calibrate   Ranks of true values from the priors, as in `scripts.combinations`. `planners` have a curvature, an eta and
            a gamma each. `gamblers` have an effect within subjects, and two groups. The control has its data twice.
scale       The time of a population's step, from 50 to 5,000 subjects.
"""

import argparse
import logging
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import irlx
from irlx.arrays import Floats
from irlx.mcmc.context import Context
from irlx.mcmc.driver import Driver
from irlx.methods.hierarchy.chain import PopulationChain
from irlx.methods.hierarchy.warm_up import WarmUp
from irlx.model.each_subject import Subjects
from scripts.combinations import DRAWS, LEVEL, Ranked, pools, ranks_among, report

GAMBLERS = {
    "utility": "p * (gain**rho - aversion * loss**rho)",
    "parameters": {
        "rho": {"prior": "lognormal(-0.2, 0.3)", "by": "(1 | subject)"},
        "aversion": {"prior": "lognormal(0.3, 0.5)", "by": "group + condition + (1 + condition | subject)"},
        "eta": {"prior": "lognormal(0, 0.5)", "by": "1"},
    },
}
PLANNERS = {
    "utility": "prize**rho - cost",
    "parameters": {"rho": "lognormal(-0.2, 0.3)", "eta": "lognormal(0, 0.5)", "gamma": "logitnormal(1, 0.7)"},
}
STATES, ACTIONS = 6, 3


class Study(NamedTuple):
    arguments: dict[str, Any]  # of `irlx.fit`
    truth: dict[str, float]  # by "parameter: term" of population.csv
    own: Floats  # (subjects,) each one's rho


def gamblers(rng: np.random.Generator, subjects: int = 10, each: int = 30) -> Study:
    """Even gambles against a sure sum, half of them under each condition."""
    sizes = {
        "rho: mean": 0.3,
        "rho: spread": 0.3,
        "eta: mean": 0.5,
        "aversion: mean": 0.5,
        "aversion: spread": 0.5,
    }
    sizes |= {f"aversion: {term}": 0.5 for term in ("group=y", "condition=hot", "spread of condition=hot")}
    true = {
        name: size * (abs(x) if "spread" in name else x)
        for (name, size), x in zip(sizes.items(), rng.normal(size=len(sizes)), strict=True)
    }
    true |= {"rho: mean": true["rho: mean"] - 0.2, "aversion: mean": true["aversion: mean"] + 0.3}
    group, z = np.arange(subjects) % 2, rng.normal(size=(3, subjects))
    rho = np.exp(true["rho: mean"] + true["rho: spread"] * z[0])
    base = (
        true["aversion: mean"]
        + true["aversion: group=y"] * (group - group.mean())
        + true["aversion: spread"] * z[1]
    )
    change = true["aversion: condition=hot"] + true["aversion: spread of condition=hot"] * z[2]
    who, hot = np.arange(subjects).repeat(each), np.arange(subjects * each) % 2
    gain, loss, sure = rng.integers([[1], [0], [0]], [[13], [9], [3]], (3, len(who)))
    lead = (
        0.5 * (gain ** rho[who] - np.exp(base[who] + hot * change[who]) * loss ** rho[who]) - sure ** rho[who]
    )
    took = rng.random(len(who)) < expit(np.exp(true["eta: mean"]) * lead)
    rows = pd.DataFrame(
        {"subject": who, "state": np.arange(len(who)), "condition": np.where(hot, "hot", "cold")}
    )
    options = (
        rows.assign(action="gamble", chosen=took, p=0.5, gain=gain, loss=loss),
        rows.assign(action="safe", chosen=~took, p=1.0, gain=sure, loss=0),
    )
    people = pd.DataFrame({"subject": range(subjects), "group": np.where(group, "y", "x")})
    return Study(
        {"choices": pd.concat(options).sort_values("state"), "subjects": people, "model": GAMBLERS}, true, rho
    )


def planners(rng: np.random.Generator, subjects: int = 6, each: int = 40) -> Study:
    """Independent decisions in a random MDP."""
    p, prize, cost = (
        rng.dirichlet(np.full(STATES, 0.3), (STATES, ACTIONS)),
        *rng.gamma(1, [[[2]], [[1]]], (2, STATES, ACTIONS)),
    )
    true, linked = dict[str, float](), []
    for name, loc, scale in ("rho", -0.2, 0.3), ("eta", 0, 0.5), ("gamma", 1, 0.7):
        true |= {f"{name}: mean": rng.normal(loc, scale), f"{name}: spread": abs(rng.normal(0, scale))}
        linked.append(rng.normal(true[f"{name}: mean"], true[f"{name}: spread"], subjects))
    rows = []
    for i, (rho, eta, gamma) in enumerate(
        zip(np.exp(linked[0]), np.exp(linked[1]), expit(linked[2]), strict=True)
    ):
        reward, best = prize**rho - cost, np.zeros(STATES, int)
        for _ in range(30):  # policy iteration
            chosen = np.arange(STATES), best
            q = reward + gamma * p @ np.linalg.solve(np.eye(STATES) - gamma * p[chosen], reward[chosen])
            best = q.argmax(axis=1)
        state = rng.integers(STATES, size=each)
        action = np.argmax(eta * q[state] + rng.gumbel(size=(each, ACTIONS)), axis=1)
        rows.append(pd.DataFrame({"subject": i, "state": state, "action": action}))
    state, action = np.indices(prize.shape).reshape(2, -1)
    features = pd.DataFrame({"state": state, "action": action, "prize": prize.ravel(), "cost": cost.ravel()})
    mdp = irlx.from_arrays(p, axes="state,action,next_state")
    tables = {"transitions": mdp, "demos": pd.concat(rows), "features": features}
    return Study(tables | {"independent": True, "model": PLANNERS}, true, np.exp(linked[0]))


def ranked(kind: str, copies: int, method: dict[str, Any], seed: int) -> Ranked:
    """A fit counts whether or not it converged."""
    logging.disable(logging.WARNING)
    rng, began = np.random.default_rng([seed, len(kind)]), time.process_time()
    arguments, truth, own = {"gamblers": gamblers, "planners": planners}[kind](rng)
    role = "choices" if "choices" in arguments else "demos"
    arguments[role] = arguments[role].assign(count=copies)
    with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
        fit = irlx.fit(**arguments, method=method, seed=seed, threads=1)
    names, written = (
        fit.tables["population"]["parameter"] + ": " + fit.tables["population"]["term"],
        fit.belief.written,
    )
    assert written and set(names) == set(truth)
    draws = {name: x.reshape(-1, *x.shape[2:]) for name, x in fit.draws.items()}
    chosen = np.linspace(0, len(draws["weights"]) - 1, DRAWS).astype(int)
    members = {
        name: np.r_[truth[name], x][:, None]
        for name, x in zip(names, draws["population"][chosen].T, strict=True)
    }
    members["each subject's rho"] = np.vstack([own, written.value("rho", draws["subject_weights"][chosen])])
    ranks = {f"{name.replace(':', ',')} of {kind}": ranks_among(x, rng) for name, x in members.items()}
    return Ranked(
        seed, (kind,), "" if fit.converged else fit.text.splitlines()[0], time.process_time() - began, ranks
    )


def calibrate(options: argparse.Namespace) -> bool:
    seeds, method = range(options.problems), {"chains": 2, "max_samples": 3000}
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
        found = [
            one
            for kind in ("gamblers", "planners")
            for one in pool.map(partial(ranked, kind, 1, method), seeds)
        ]
        passed = report(found)
        control = pools(list(pool.map(partial(ranked, "gamblers", 2, method | {"max_samples": 0}), seeds)))
    p_value = min(each.p_value for each in control)
    print(f"The control has a coverage of {control[0].coverage:.1%} and a corrected p of {p_value:.2g}.")
    return passed and p_value <= LEVEL


def scale(_: argparse.Namespace) -> bool:
    logging.disable(logging.WARNING)
    seconds, quick = [], {"chains": 1, "samples": 3, "burn_in": 0, "max_samples": 0}
    for subjects in (50, 500, 5000):
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            problem = irlx.fit(
                **gamblers(np.random.default_rng(0), subjects, 60).arguments, method=quick
            ).belief.problem
            chain = PopulationChain(Subjects(problem), np.random.default_rng(0))
            WarmUp([chain])(Driver([chain], Context()), 150)
            began = time.process_time()
            chain.advance(50)
        seconds.append((time.process_time() - began) / 50)
        print(f"{subjects:,} subjects: {1000 * seconds[-1]:.3g} ms a step", flush=True)
    return seconds[2] < 15 * seconds[1]


def main() -> int:
    parts = {"calibrate": calibrate, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--problems", type=int, default=80)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    return int(not parts[options.part](options))


if __name__ == "__main__":
    sys.exit(main())
