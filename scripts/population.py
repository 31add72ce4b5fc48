"""The hierarchy at full size.

calibrate  Ranks of the true mean, spread, group effect and subjects' weights, in a maze at gamma 0.95.
scale      A step's time and a chain's memory, from 300 to 3,000 subjects.
large      A default fit of 1,000 subjects with 8 features in a maze of 100 states.
"""

import argparse
import resource
import sys
import time
import timeit
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

import irlx
from irlx.data.mdp import MDP
from irlx.methods import METHODS, Context, run_method
from irlx.methods.hierarchy.chain import PopulationChain
from irlx.model.each_subject import Subjects
from irlx.model.problem import Problem
from scripts.panels import maze_panel, menu_panel

DRAWS, LEVEL = 99, 0.01
NAMES = ("weights", "spread", "effects", "subject_weights")


def ranks(length: int, settings: dict[str, Any], seed: int) -> tuple[bool, dict[str, Any]]:
    """Whether the fit converged, and each true value's rank among DRAWS draws. Every fit counts."""
    problem, truth = maze_panel(seed, 12, length)
    with threadpool_limits(1):
        found = run_method(
            METHODS.build("hmc", settings), problem, np.random.default_rng(seed), Context(check_worst=0)
        )
    assert found.posterior
    draws = found.posterior.pooled
    chosen = np.linspace(0, len(draws["weights"]) - 1, DRAWS).astype(int)
    return bool(found.converged), {
        name: np.sum(draws[name][chosen] < truth[name], axis=0).ravel() for name in NAMES
    }


def verdict(found: np.ndarray) -> tuple[float, float]:
    """Of ranks (replication, m): the coverage of 90% intervals, and a p-value that treats a replication as the unit.

    It is the least, Bonferroni-corrected, of t tests of the ranks' mean, their spread, and the coverage.
    """
    u, inside = (found + 0.5) / (DRAWS + 1), (found >= 5) & (found <= DRAWS - 5)
    figures = (u, 0.5), (np.abs(u - 0.5), 0.25), (inside, 0.9)
    return inside.mean(), min(
        1, 3 * min(stats.ttest_1samp(x.mean(axis=1), mean).pvalue for x, mean in figures)
    )


def calibrate(options: argparse.Namespace) -> bool:
    settings, passed = {"chains": options.chains, "max_samples": options.max_samples}, True
    for length in options.lengths:
        with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
            found = list(pool.map(partial(ranks, length, settings), range(100, 100 + options.replications)))
        print(f"{length} decisions a subject: {sum(ok for ok, _ in found)} of {len(found)} fits converged")
        for name in NAMES:
            coverage, p = verdict(np.array([each[name] for _, each in found]))
            passed &= p > LEVEL / len(NAMES)
            print(f"  {name}: coverage {coverage:.1%}, p {p:.2g}", flush=True)
    return passed


def _cost(problem: Problem) -> tuple[float, float]:
    """Milliseconds a step of one chain, with two leaps of each kind, and its megabytes."""
    tracemalloc.start()
    chain = PopulationChain(Subjects(problem), np.random.default_rng(0))
    chain.advance(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    for steps in (chain.steps, chain.sampler.steps):
        steps.step[:], steps.max_leaps, steps.tuned = 0.3, 2, None
    with threadpool_limits(1):
        seconds = min(timeit.repeat(lambda: chain.advance(10), timer=time.process_time, repeat=5, number=1))
    return seconds * 100, peak / 1e6


def scale(_: argparse.Namespace) -> bool:
    kinds = {
        "one maze of 25 states": lambda n: maze_panel(0, n, 50, 25, 4).problem,
        "own menus, gamma 0": lambda n: menu_panel(0, n, 12),
        "own menus, gamma 0.9": lambda n: menu_panel(0, n, 12, gamma=0.9),
    }
    passed = True
    for name, make in kinds.items():
        _cost(make(10))  # which loads the kernels
        small, large = (np.array(_cost(make(n))) for n in (300, 3000))
        print(f"{name}: {small[0]:.1f} to {large[0]:.1f} ms, {small[1]:.0f} to {large[1]:.0f} MB", flush=True)
        passed &= bool(np.all(large < 15 * small))  # a square would give 100, and the caches cost a little
    return passed


def large(options: argparse.Namespace) -> bool:
    problem, truth = maze_panel(0, options.subjects, 100, 100, 8, spread=0.5)
    seen, dynamics = problem.decisions, problem.dynamics
    assert seen
    demos = pd.DataFrame(
        {"subject": seen.subject, "state": dynamics.state[seen.pair], "action": dynamics.action[seen.pair]}
    )
    groups = pd.DataFrame(
        {"subject": range(options.subjects), "group": np.resize(["a", "b"], options.subjects)}
    )
    features, began = problem.basis.matrix[dynamics.first_pair[:-1]].toarray(), time.monotonic()
    fit = irlx.fit(
        MDP.numbered(dynamics),
        demos,
        features=features,
        gamma=0.95,
        subjects=groups,
        threads=options.jobs,
        progress=True,
    )
    seconds, peak = time.monotonic() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    assert fit.weights is not None
    gap = np.max(np.abs(fit.weights["mean"] - truth["weights"]) / fit.weights["sd"])
    print(str(fit).partition("\n\n")[0], f"The mean is within {gap:.1f} sd of the truth.", sep="\n")
    print(f"{fit.summary['steps']} steps, {seconds:.0f} s, {time.process_time():.0f} CPU s, {peak:.2f} GB")
    return bool(fit.converged) and peak < 2


def main() -> None:
    parts = {part.__name__: part for part in (calibrate, scale, large)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    for name, default in {
        "replications": 100,
        "chains": 4,
        "max-samples": 2000,
        "subjects": 1000,
        "jobs": None,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--lengths", type=int, nargs="+", default=[5, 500])
    options = parser.parse_args()
    sys.exit(not parts[options.part](options))


if __name__ == "__main__":
    main()
