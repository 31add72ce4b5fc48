"""Estimated transitions, at full size, against simulated truths."""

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
from threadpoolctl import threadpool_limits

import irlx
from irlx.arrays import Bools, Floats
from scripts.worlds import World, clinic, machine, shop, slippery_grid, tangle

# Each world, its episodes, their length, and how many of the first states they start in.
LOGS: dict[str, tuple[Callable[[np.random.Generator], World], int, int, int]] = {
    "machine": (machine, 20, 50, 5),
    "grid": (slippery_grid, 30, 20, 64),
    "tangle": (tangle, 30, 20, 40),
    "clinic": (clinic, 150, 20, 12),
    "shop": (shop, 20, 30, 16),  # held out: no method was developed on it
}
GAMMA = 0.9


def quiet_fit(*tables: Any, **keys: Any) -> irlx.Fit:
    with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
        return irlx.fit(*tables, **keys, threads=1)


def held(fit: irlx.Fit, truth: Floats) -> Bools:
    """Whether each 90% interval holds its weight. One that is missing does not."""
    assert fit.weights is not None
    return ((fit.weights["q05"] <= truth) & (truth <= fit.weights["q95"])).to_numpy()


def covered(fit: irlx.Fit, truth: Floats) -> float:
    return float(held(fit, truth).mean())


def logs_of(name: str, method: str, seed: int) -> tuple[World, pd.DataFrame, dict[str, Any]]:
    """A world, the logs of the agent that `method` assumes, and the keys of their fit."""
    (make, episodes, length, starts), rng = LOGS[name], np.random.default_rng(seed)
    world = make(rng)
    policy = world.policy(GAMMA, method == "maxent")
    demos = world.walk(policy, rng.integers(starts, size=episodes), length, rng)
    keys = {"features": world.features(), "gamma": GAMMA, "method": method, "seed": seed}
    return world, demos, keys | {"terminal": world.label(np.flatnonzero(~world.p.any(axis=(1, 2)))).tolist()}


def from_logs(name: str, method: str, seed: int) -> dict[str, float]:
    world, demos, keys = logs_of(name, method, seed)
    fit = quiet_fit(None, demos, **keys)
    counts = fit.summary["estimated_transitions"]
    failed = [check["name"] for check in fit.summary["checks"] if not check["passed"]]
    print(name, method, seed, held(fit, world.weights).astype(int), fit.converged, *failed, file=sys.stderr)
    return {
        "unseen": counts["unseen"] / counts["pairs"],
        "covered": covered(fit, world.weights),
        "alarms": bool(failed),
        "converged": bool(fit.converged),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["logs"])
    parser.add_argument("--problems", type=int, default=100)
    parser.add_argument("--worlds", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--jobs", type=int)
    options, passed = parser.parse_args(), []
    seeds = range(1000, 1000 + options.problems)
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
        for name in options.worlds:
            for method in ("maxent", "hmc"):
                found = pd.DataFrame(pool.map(partial(from_logs, name, method), seeds)).mean()
                print(
                    f"{name}, {method}:",
                    ", ".join(f"{what} {x:.1%}" for what, x in found.items()),
                    flush=True,
                )
                passed.append(0.85 <= found["covered"] <= 0.95)
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
