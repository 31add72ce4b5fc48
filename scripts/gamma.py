"""An inferred gamma, at full size, against simulated truths."""

import argparse
import sys
import time
from concurrent.futures import Executor, ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

import irlx
from irlx.arrays import Ints
from scripts.discounts import DESIGNS
from scripts.tasks import covered, quiet_fit
from scripts.worlds import World, delays, random_moves

DRAWS = 99


def gamma_ranks(seed: int, assumed: Any = "infer") -> Ints:
    """Of two true weights and gamma among DRAWS draws, when all come from the prior."""
    rng, soft = np.random.default_rng(seed), bool(seed % 2)
    world, gamma = (
        World(random_moves(8, 2, 2, rng), rng.normal(size=(8, 2, 2)), rng.normal(size=2)),
        rng.random(),
    )
    demos = world.walk(world.policy(gamma, soft), rng.integers(8, size=20), 15, rng)
    keys = {
        "agent": "soft_bellman" if soft else "softmax",
        "prior": {"name": "normal", "scale": 1},
        "seed": seed,
    }
    draws = quiet_fit(world.transitions(), demos, features=world.features(), gamma=assumed, **keys).draws
    table = np.concatenate(
        np.dstack([draws["weights"], draws.get("gamma", 0 * draws["log_likelihood"] + 0.5)])
    )
    return np.sum(
        table[np.linspace(0, len(table) - 1, DRAWS).astype(int)] < np.r_[world.weights, gamma], axis=0
    )


def patient(seed: int) -> irlx.Fit:
    """1,200 choices between a sum now and one later, by an agent with gamma 0.8."""
    rng = np.random.default_rng(seed)
    world = delays(rng)
    demos = world.walk(world.policy(0.8, False), np.tile(np.arange(0, 60, 5), 100), 1, rng)
    return quiet_fit(
        world.transitions(), demos, features=world.features(), terminal=[60], gamma="infer", seed=seed
    )


def holds_gamma(seed: int) -> bool:
    found = patient(seed).summary["inferred"]["gamma"]
    return bool(found["q05"] <= 0.8 <= found["q95"] < found["q05"] + 0.15)


def by_default(seed: int) -> dict[str, Any]:
    """A fresh problem, fitted with no gamma."""
    rng, design = np.random.default_rng(seed), list(DESIGNS)[seed % len(DESIGNS)]
    case, began = DESIGNS[design](rng), time.process_time()
    fit = quiet_fit(demos=case.demos(False, rng), **case.tables(), seed=seed)
    found = fit.summary["inferred"]["gamma"]
    row = {
        "gamma held": float(found["q05"] <= case.gamma <= found["q95"]),
        "weights held": covered(fit, case.world.weights),
        "converged": float(bool(fit.converged)),
        "identified": float(fit.summary["gamma_identified"]),
        "seconds": time.process_time() - began,
    }
    said = f"{seed} {design}: gamma {case.gamma:.3f}, found {found['q05']:.3f} to {found['q95']:.3f}"
    print(said, *(f"{what} {x:.2g}" for what, x in row.items()), sep="  ", flush=True)
    return {"design": design} | row


def coverage(pool: Executor, seeds: range) -> bool:
    table = pd.DataFrame(pool.map(by_default, seeds))
    found = table.drop(columns="design").mean()
    print(pd.concat([table.groupby("design").mean(), found.to_frame("all").T]).round(3).to_string())
    return all(0.85 <= found[what] <= 0.95 for what in ("gamma held", "weights held"))


def calibration(pool: Executor, seeds: range) -> bool:
    ranks, passed = np.array(list(pool.map(gamma_ranks, seeds))), []
    for what, column in zip(("first weight", "second weight", "gamma"), ranks.T, strict=True):
        p = stats.chisquare(np.bincount(column // 10, minlength=10)).pvalue
        print(
            f"{what}: 90% intervals cover {np.mean(abs(column - 49.5) < 45):.1%}; uniform ranks have p {p:.3f}"
        )
        passed.append(p > 0.01 / 3)
    hits = sum(pool.map(holds_gamma, seeds[:20]))
    print(f"An interval narrower than 0.15 holds a true 0.8 in {hits} of 20 seeds; wanted 16.")
    return all(passed) and hits >= 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["coverage", "calibration"])
    parser.add_argument("--problems", type=int, default=200)
    parser.add_argument("--first", type=int, default=1000, help="seed")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
        part = coverage if options.part == "coverage" else calibration
        sys.exit(not part(pool, range(options.first, options.first + options.problems)))


if __name__ == "__main__":
    main()
