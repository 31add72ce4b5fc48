"""Estimated transitions and an inferred gamma, at full size, against simulated truths."""

import argparse
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

import irlx
from irlx.arrays import Floats, Ints
from scripts.worlds import World, delays, machine, random_moves, slippery_grid, tangle

# Each world, its episodes and their length.
LOGS: dict[str, tuple[Callable[[np.random.Generator], World], int, int]] = {
    "machine": (machine, 20, 50),
    "grid": (slippery_grid, 30, 20),
    "tangle": (tangle, 30, 20),
}
DRAWS = 99


def quiet_fit(*tables: Any, **keys: Any) -> irlx.Fit:
    with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
        return irlx.fit(*tables, **keys, threads=1)


def covered(fit: irlx.Fit, truth: Floats) -> float:
    assert fit.weights is not None
    return float(np.mean((fit.weights["q05"] <= truth) & (truth <= fit.weights["q95"])))


def from_logs(name: str, method: str, seed: int, widen: bool = True) -> dict[str, float]:
    """With `widen` false, the estimated transitions are taken for known."""
    (make, episodes, length), rng = LOGS[name], np.random.default_rng(seed)
    world, soft = make(rng), method == "maxent"
    starts = rng.integers(5 if name == "machine" else len(world.p), size=episodes)
    demos = world.walk(world.policy(0.9, soft), starts, length, rng)
    keys = {"features": world.features(), "gamma": 0.9, "method": method, "seed": seed}
    fit = quiet_fit(None, demos, **keys)
    counts = fit.summary["estimated_transitions"]
    fit = fit if widen else quiet_fit(fit.transitions, demos, **keys)
    return {
        "unseen": counts["unseen"] / counts["pairs"],
        "covered": covered(fit, world.weights),
        "alarms": not all(check["passed"] for check in fit.summary["checks"]),
        "converged": bool(fit.converged),
    }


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["logs", "gamma"])
    parser.add_argument("--problems", type=int, default=100)
    parser.add_argument("--jobs", type=int)
    options, passed = parser.parse_args(), []
    seeds = range(1000, 1000 + options.problems * (4 if options.part == "gamma" else 1))
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
        for name in LOGS if options.part == "logs" else ():
            for method in ("maxent", "hmc"):
                found = pd.DataFrame(pool.map(partial(from_logs, name, method), seeds)).mean()
                print(
                    f"{name}, {method}:",
                    ", ".join(f"{what} {x:.1%}" for what, x in found.items()),
                    flush=True,
                )
                passed.append(0.85 <= found["covered"] <= 0.95)
        if options.part == "gamma":
            ranks = np.array(list(pool.map(gamma_ranks, seeds)))
            for what, column in zip(("first weight", "second weight", "gamma"), ranks.T, strict=True):
                p, share = (
                    stats.chisquare(np.bincount(column // 10, minlength=10)).pvalue,
                    np.mean(abs(column - 49.5) < 45),
                )
                print(f"{what}: 90% intervals cover {share:.1%}; uniform ranks have p {p:.3f}")
                passed.append(p > 0.01 / 3)
            hits = sum(pool.map(holds_gamma, seeds[:20]))
            print(f"An interval narrower than 0.15 holds a true 0.8 in {hits} of 20 seeds; wanted 16.")
            passed.append(hits >= 16)
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
