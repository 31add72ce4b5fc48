"""Learners, on data from `scripts.plain_learner`.

calibrate   Ranks of true values from the priors, as in `scripts.combinations`, and how often a check fails. The control
            has its data twice.
large       1,000 subjects with 200 trials of a bandit, and the time of a gradient against the decisions.
"""

import argparse
import logging
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

import irlx
from irlx.arrays import Floats
from irlx.model.each_subject import SubjectLikelihood, Subjects
from scripts.combinations import DRAWS, LEVEL, Ranked, pools, ranks_among, report
from scripts.plain_learner import Moves, PlainLearner, Step

BANDIT: dict[str, Any] = {"model": {"extends": "delta", "utility": "reward"}}
LOC, SCALE = np.array([0.0, 1.0]), np.array([1.5, 1.0])  # of that model's logit of the rate, and log of eta
HIDDEN: dict[str, Any] = {"agent": "learner", "gamma": 0.8, "reward": "state"}
HIDDEN["model"] = {"parameters": {"rate": "logitnormal(0, 1)", "eta": "lognormal(0.5, 0.5)"}}


def bandits(rng: np.random.Generator, rate: Floats, eta: Floats, trials: int) -> pd.DataFrame:
    """Two arms that pay with the chances 0.7 and 0.3, and swap them every 50 trials."""
    q, who, rows = np.zeros((len(rate), 2)), np.arange(len(rate)), []
    for trial in range(trials):
        arm = np.argmax(eta[:, None] * q + rng.gumbel(size=q.shape), axis=1)
        reward = 1 * (rng.random(len(arm)) < np.where(arm == trial // 50 % 2, 0.7, 0.3))
        q[who, arm] += rate * (reward - q[who, arm])
        rows.append((who, arm, reward))
    return pd.DataFrame(np.transpose(rows, (2, 0, 1)).reshape(-1, 3), columns=["subject", "action", "reward"])


def ring(states: int) -> Moves:
    sides = {"left": -1, "right": 1}
    return {s: {a: {(s + x) % states: 0.8, s: 0.2} for a, x in sides.items()} for s in range(states)}


def tables(moves: Moves, episodes: list[list[Step]]) -> dict[str, pd.DataFrame]:
    steps = [(s, a, onto, p) for s, own in moves.items() for a, row in own.items() for onto, p in row.items()]
    rows = [(i, step.state, step.action, step.onto) for i, own in enumerate(episodes) for step in own]
    return {
        "transitions": pd.DataFrame(steps, columns=["state", "action", "next_state", "probability"]),
        "demos": pd.DataFrame(rows, columns=["episode", "state", "action", "next_state"]),
    }


def ranked(kind: str, copies: int, seed: int) -> tuple[Ranked, bool]:
    """And whether a check failed."""
    logging.disable(logging.WARNING)
    rng, began = np.random.default_rng([seed, len(kind)]), time.process_time()
    if kind == "bandits":
        mean, spread = rng.normal(LOC, SCALE), np.abs(rng.normal(0, SCALE))
        own = rng.normal(mean, spread, (8, 2))
        study = BANDIT | {"demos": bandits(rng, expit(own[:, 0]), np.exp(own[:, 1]), 60)}
        truth: dict[str, Any] = {"means": mean, "spreads": spread, "subjects": own.ravel()}
    else:
        reward, rate, eta = rng.normal(size=5), rng.normal(0, 1), rng.normal(0.5, 0.5)
        learner = PlainLearner(ring(5), gamma=HIDDEN["gamma"], rate=expit(rate), eta=np.exp(eta))
        episodes = [learner.play(i % 5, 10, lambda s, *_: reward[s], rng) for i in range(15)]
        study, truth = HIDDEN | tables(ring(5), episodes), {"rewards": reward, "rate": rate, "eta": eta}
    study["demos"] = pd.concat(study["demos"].assign(block=i) for i in range(copies))
    with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
        fit = irlx.fit(**study, method={"chains": 2, "max_samples": 3000}, seed=seed, threads=1)
    x = fit.belief.draws(DRAWS)
    found = {"rewards": x["weights"][:, :5], "rate": logit(fit.belief.written.value("rate", x["weights"]))}  # type: ignore[union-attr]
    found["eta"] = 0.5 + 0.5 * x["weights"][:, -1]
    if kind == "bandits":
        found = {"means": LOC + SCALE * x["weights"], "spreads": SCALE * x["spread"]}
        found["subjects"] = LOC + SCALE * x["subject_weights"]
    ranks = {
        name: ranks_among(np.vstack([truth[name], x.reshape(DRAWS, -1)]), rng) for name, x in found.items()
    }
    failure = "" if fit.converged else fit.text.splitlines()[0]
    return Ranked(seed, (kind,), failure, time.process_time() - began, ranks), bool(fit.failed_checks)


def calibrate(pool: ProcessPoolExecutor, seeds: range) -> bool:
    kinds = "bandits", "hidden rewards"
    found, alarms = zip(
        *(one for kind in kinds for one in pool.map(partial(ranked, kind, 1), seeds)), strict=True
    )
    passed = report(list(found))
    print(f"A check failed in {sum(alarms)} of the {len(alarms)} fits.")
    control = pools([one for one, _ in pool.map(partial(ranked, kinds[1], 2), seeds)])
    p_value = min(each.p_value for each in control)
    print(f"The control has a coverage of {control[0].coverage:.1%} and a corrected p of {p_value:.2g}.")
    return passed and p_value <= LEVEL and np.mean(alarms) <= 0.05


def large(*_: object) -> bool:
    rng, began = np.random.default_rng(0), time.perf_counter()
    demos = bandits(rng, expit(rng.normal(-0.7, 1, 1000)), rng.lognormal(1.2, 0.5, 1000), 200)
    fit = irlx.fit(demos=demos, model="delta")
    seconds, memory = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{fit}\n\nIt took {seconds:.0f} seconds and {memory:.2f} GB.")
    for size in 10, 100, 1000:
        likelihood = SubjectLikelihood(Subjects(fit.belief.problem.of_subjects(np.arange(size))))
        began = time.process_time()
        for weights in np.zeros((10_000 // size, size, 2)):
            likelihood(weights, np.ones(1))
        print(f"{200 * size:,} decisions: {(time.process_time() - began) * 500:.1f} ns each, in a gradient")
    return bool(fit.converged) and seconds < 300 and memory < 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("calibrate", "large"))
    parser.add_argument("--problems", type=int, default=100)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
        return int(not (large if options.part == "large" else calibrate)(pool, range(options.problems)))


if __name__ == "__main__":
    sys.exit(main())
