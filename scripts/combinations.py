"""Simulation-based calibration of `irlx.fit`, over random combinations of two to four of `scripts.features`.

Each problem draws the truth from the priors and tiny data from the oracle, and ranks the truth among 99 evenly spaced
posterior draws. Types are put in the order of their first weight, so that no rank depends on their labels. The ranks
are pooled overall, by feature and by parameter, and tested for their place and their width. If the fits are right, the
truth is exchangeable with the draws. So putting a random draw in its place gives the null distribution of the worst
of all the tests, whose chance of a false alarm is then 1% together.

The control fits as many problems of one agent to their data twice over, which squares the likelihood. It must fail.
"""

import argparse
import logging
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

import irlx
from irlx.arrays import Floats
from scripts.features import FEATURES, POPULATIONS, TYPES, Case, compatible, refusal
from scripts.oracle import Values
from scripts.tiny_study import NORMAL, TinyStudy, draws_of

DRAWS, LEVEL, NULLS = 99, 0.01, 20_000
# Only approximately; with no posterior; with no bearing on it; with a model that follows the data;
# and by `scripts.written` and `scripts.preferences`, as their priors differ.
UNCALIBRATED = (
    "logs",
    "maxent",
    "holdout",
    "ties",
    "written model",
    "total",
    "hyperbolic",
    "sophisticated",
    "epsilon_greedy",
)
SLOW = (*POPULATIONS, *TYPES, "covariates")  # which the control does without
MOST_UNCONVERGED = 0.25  # of the fits, whose two chains have a twentieth of the usual budget
SUBJECTS, EPISODES = 4, 3  # the latter for each subject
TYPE_AXES = {"weights": [0], "eta": [0], "shares": [0], "switching": [0, 1], "share_effects": [1]}


class Ranked(NamedTuple):
    seed: int
    names: tuple[str, ...]
    failure: str  # why it did not converge, if so
    seconds: float
    ranks: dict[str, Floats]  # each (1 + DRAWS, elements), from 0 to 1, with the truth's first


def combination(seed: int, without: tuple[str, ...] = UNCALIBRATED) -> tuple[str, ...]:
    """Each feature is in turn the one that must be there, or else those that go with few would seldom come up."""
    rng, pool = np.random.default_rng([seed, 1]), [name for name in FEATURES if name not in without]
    size = rng.integers(2, 5)
    while True:
        names = tuple(pool[i] for i in np.sort(rng.choice(len(pool), size, replace=False)))
        if pool[seed % len(pool)] in names and compatible(names) and not refusal(names):
            return names


def without_labels(values: Values) -> Values:
    if "shares" not in values:
        return values
    order, found = np.argsort(values["weights"][:, 0]), dict(values)
    for name in (name for name in TYPE_AXES if name in values and values[name].ndim):
        for axis in TYPE_AXES[name]:
            found[name] = found[name].take(order, axis)
    if "subject_type" in values:
        found["subject_type"] = np.argsort(order)[values["subject_type"].astype(int)].astype(float)
    # Chances sum to 1, so over all of them a fault in the ranks' place would cancel.
    found["shares"] = found["shares"][:1]
    return found | ({"switching": found["switching"].diagonal()} if "switching" in found else {})


def ranked(control: bool, max_samples: int, seed: int, names: tuple[str, ...] = ()) -> Ranked:
    """A fit counts whether or not it converged."""
    logging.disable(logging.WARNING)
    names = names or combination(seed, UNCALIBRATED + SLOW * control)
    began, rng = time.process_time(), np.random.default_rng([seed, 2])
    study = TinyStudy.of(Case.of(names, prior=NORMAL), seed, SUBJECTS, EPISODES)
    study = replace(study, items=study.items * (2 if control else 1))
    with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
        try:
            fit = irlx.fit(**study.arguments(chains=2, max_samples=max_samples), seed=seed)
        except Exception as error:
            error.add_note(f"In the problem of seed {seed}: {', '.join(names)}.")
            raise
    draws = draws_of(fit, study.oracle)
    truth = study.truth | {"log_likelihood": np.array(study.oracle.log_likelihood(study.truth, study.items))}
    chosen = np.linspace(0, len(draws["weights"]) - 1, DRAWS).astype(int)
    members = [
        without_labels(x) for x in (truth, *({name: draws[name][i] for name in truth} for i in chosen))
    ]
    ranks = {}
    for name in truth.keys() - ({"weights"} if study.oracle.case.population == "separate" else set()):
        ranks[name] = ranks_among(np.array([np.ravel(member[name]) for member in members]), rng)
    said = [
        f"R-hat {fit.summary['rhat_max'] or np.nan:.2f}, ESS {fit.summary['ess_min'] or 0:.0f}.",
        *fit.summary["objections"],
    ]
    failure = "" if fit.converged else " ".join(said)
    return Ranked(seed, names, failure, time.process_time() - began, ranks)


def ranks_among(members: Floats, rng: np.random.Generator) -> Floats:
    """Within each column. Ties fall at random."""
    order = np.lexsort((rng.random(members.shape), members.round(9)), axis=0)
    return (order.argsort(axis=0) + 0.5) / len(members)


class Pool(NamedTuple):
    name: str
    problems: int
    coverage: float  # of central 90% intervals
    p_value: float  # corrected for all the pools


def pools(found: list[Ranked]) -> list[Pool]:
    """Each parameter of a problem counts once in a pool, however many elements it has."""
    parts: dict[str, dict[int, list[Floats]]] = {}
    for i, one in enumerate(found):
        for parameter, u in one.ranks.items():
            figures = np.array([u - 0.5, np.abs(u - 0.5) - 0.25, np.abs(u - 0.5) < 0.45]).mean(axis=2)
            alone = [f"{name}: log_likelihood" for name in one.names if parameter == "log_likelihood"]
            for pool in ("all", f"parameter {parameter}", *one.names, *alone):
                parts.setdefault(pool, {}).setdefault(i, []).append(figures)
    # The first row has the truth for each problem, and the others a random member.
    picks = np.random.default_rng(0).integers(1 + DRAWS, size=(1 + NULLS, len(found)))
    picks[0], z = 0, {}
    for pool, problems in parts.items():
        totals = sum(np.sum(figures, axis=0)[:2, picks[:, i]] for i, figures in problems.items())
        z[pool] = np.abs(stats.zscore(totals, axis=1)).max(axis=0)
    worst = np.max(list(z.values()), axis=0)
    return [
        Pool(
            pool,
            len(parts[pool]),
            float(np.mean([figures[2, 0] for each in parts[pool].values() for figures in each])),
            float(np.mean(worst >= z[pool][0])),
        )
        for pool in sorted(parts, key=lambda pool: (pool != "all", pool.startswith("parameter"), pool))
    ]


def report(found: list[Ranked]) -> bool:
    tested, failed = pools(found), [one for one in found if one.failure]
    print("| Pool | Problems | Coverage | Corrected p |", "| --- " * 4 + "|", sep="\n")
    for pool in (pool for pool in tested if ":" not in pool.name or pool.p_value <= LEVEL):
        print(f"| {pool.name} | {pool.problems} | {pool.coverage:.1%} | {pool.p_value:.2g} |")
    worst, seconds = min(tested, key=lambda pool: pool.p_value), [one.seconds for one in found]
    print(
        f"\nThe worst of {2 * len(tested)} tests is of {worst.name}, with a corrected p of {worst.p_value:.2g}."
    )
    print(f"{len({one.names for one in found})} combinations took {sum(seconds):.0f} CPU seconds.")
    print(f"{len(found) - len(failed)} of {len(found)} fits converged. The ranks of the others count too.")
    for one in failed:
        print(f"  seed {one.seed}: {', '.join(one.names)}. {one.failure}")
    return worst.p_value > LEVEL and len(failed) <= MOST_UNCONVERGED * len(found)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in {"problems": 70, "seed": 0, "max-samples": 1000, "jobs": None}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.problems)
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
        passed = report(list(pool.map(partial(ranked, False, options.max_samples), seeds)))
        control = pools(list(pool.map(partial(ranked, True, 0), seeds)))
    p_value = min(each.p_value for each in control)
    print(
        f"The control, on {control[0].problems} problems, has a coverage of {control[0].coverage:.1%} and a "
        f"corrected p of {p_value:.2g}: it {'fails, as it must' if p_value <= LEVEL else 'was not caught'}."
    )
    print("The fits pass." if passed else "The fits fail.")
    return int(not passed or p_value > LEVEL)


if __name__ == "__main__":
    sys.exit(main())
