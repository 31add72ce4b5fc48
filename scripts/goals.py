"""Changing goals at full size: simulated mazes, the mice of the labyrinth, and ten times their decisions."""

import argparse
import os
import resource
import sys
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax
from threadpoolctl import threadpool_limits

import irlx
from irlx.arrays import Floats, Ints
from irlx.methods.forest import types
from scripts.tasks import quiet_fit
from scripts.worlds import World, optimal_q, slippery_grid

GAMMA, ETA, LASTS = 0.95, 2.0, 20


class Wanderer(NamedTuple):
    world: World
    policies: Floats  # (K, S, A)
    switching: Floats
    demos: pd.DataFrame
    goal: Ints  # (episodes, steps)

    def true_chances(self) -> Floats:
        """(rows, K) by the textbook forward and backward passes, with the true parameters."""
        state, action = (
            self.demos[name].to_numpy().reshape(self.goal.shape).T for name in ("state", "action")
        )
        odds = self.policies.transpose(1, 2, 0)[state, action]
        ahead, behind = odds.copy(), np.ones(odds.shape)
        for t in range(1, len(odds)):
            ahead[t] *= ahead[t - 1] @ self.switching / ahead[t - 1].sum(axis=1, keepdims=True)
            behind[-t - 1] = (
                (behind[-t] * odds[-t]) @ self.switching.T / behind[-t].sum(axis=1, keepdims=True)
            )
        return (ahead * behind).transpose(1, 0, 2).reshape(self.goal.size, -1)

    def labelled(self, chances: Floats) -> float:
        """The share of the steps whose likeliest type is the true one, with the labels matched."""
        both = np.zeros(self.switching.shape)
        np.add.at(both, (self.goal.ravel(), chances.argmax(axis=1)), 1 / self.goal.size)
        return float(both[linear_sum_assignment(both, maximize=True)].sum())


def maze(side: int, rng: np.random.Generator) -> World:
    """The largest open part of a slippery grid in which a fifth of the cells are walls."""
    p, free = slippery_grid(rng, side).p, rng.random(side * side) > 0.2
    part = connected_components(p.sum(axis=1) * np.outer(free, free))[1]
    kept = np.flatnonzero(part == np.bincount(part).argmax())
    p = p[kept][..., kept]
    p[np.arange(len(p)), :, np.arange(len(p))] += np.round(1 - p.sum(axis=2), 12)
    return World(p, np.empty(0), np.empty(0))


def wander(seed: int, side: int = 6, goals: int = 3, episodes: int = 30, steps: int = 100) -> Wanderer:
    """Each goal pays 1 in a cell of its own, and lasts LASTS steps on average."""
    rng = np.random.default_rng(seed)
    world = maze(side, rng)
    n = len(world.p)
    reward = np.repeat(np.eye(n)[rng.choice(n, goals, replace=False), :, None], 4, axis=2)
    policies = softmax(ETA * optimal_q(world.p, reward, GAMMA, False), axis=2)
    switching = np.where(np.eye(goals), 1 - 1 / LASTS, 1 / LASTS / (goals - 1))

    def draw(chances: Floats) -> Any:
        return np.sum(rng.random((episodes, 1)) > np.cumsum(chances[:, :-1], axis=1), axis=1)

    state, goal, rows = rng.integers(n, size=episodes), rng.integers(goals, size=episodes), []
    for _ in range(steps):
        rows.append((state, action := draw(policies[goal, state]), goal))
        state, goal = draw(world.p[state, action]), draw(switching[goal])
    state, action, goal = np.transpose(rows, (1, 2, 0))
    columns = {
        "episode": np.repeat(np.arange(episodes), steps),
        "state": state.ravel(),
        "action": action.ravel(),
    }
    return Wanderer(world, policies, switching, pd.DataFrame(columns), goal)


def _goals(count: int) -> dict[str, Any]:
    return {"types": count, "types_per": "step"} if count > 1 else {}


def in_maze(compared: int, seed: int) -> dict[str, float]:
    """Seeds below `compared` are fitted with fewer goals too."""
    one, began = wander(seed), time.process_time()
    fit = partial(quiet_fit, one.world.transitions(), one.demos, gamma=GAMMA, reward="state", seed=seed)
    three = fit(**_goals(3))
    assert three.types is not None
    found = {
        "converged": float(bool(three.converged)),
        "labelled": one.labelled(three.types["probability"].to_numpy().reshape(-1, 3)),
        "by the truth": one.labelled(one.true_chances()),
        "seconds": time.process_time() - began,
    }
    if seed < compared:
        with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
            table = irlx.compare({"1": fit(), "2": fit(**_goals(2)), "3": three}, threads=1)
        found["prefers 3"] = float(table["fit"][0] == "3")
    print(seed, *(f"{what} {x:.3g}" for what, x in found.items()), sep="  ", flush=True)
    return found


def mice(count: int, seed: int, folder: Path, **keys: Any) -> irlx.Fit:
    tables: dict[str, Any] = {"demos": folder / "train.parquet", "memory": "state"} | keys
    with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
        return irlx.fit(folder / "transitions.csv", **tables, **_goals(count), seed=seed)


def choose_goals(folder: Path, threads: int | None) -> int:
    """By every fourth stretch of the training file, under fits of the others."""
    rows = pd.read_parquet(folder / "train.parquet")
    apart, scores = pd.factorize(rows["episode"])[0] % 4 == 3, {}
    for count in (1, 2, 3, 4):
        fit = mice(count, 0, folder, demos=rows[~apart], holdout=rows[apart], threads=threads)
        scores[count] = fit.arrays["holdout"].mean()
        print(f"{count} goals, within the training file: {scores[count]:.4f}", flush=True)
    return max(scores, key=scores.__getitem__)


def held_out(count: int, seed: int, folder: Path, threads: int | None) -> bool:
    clock = time.process_time if threads == 1 else time.monotonic  # the former ignores other programs
    began = clock()
    fit = mice(count, seed, folder, holdout=folder / "test.parquet", threads=threads)
    assert fit.study.holdout
    score = fit.arrays["holdout"][fit.study.holdout.step > 0].mean()  # as the published scores are
    seconds, memory = clock() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{count} goals, seed {seed}: {score:.4f} in {seconds:.0f} s, {memory:.2f} GB;",
        fit.summary["types"],
        flush=True,
    )
    return bool(score > -0.66 and seconds < 900 and memory < 2)


def step_cost(times: int, folder: Path) -> Floats:
    """The CPU seconds of one step of a chain, and the bytes that the chain takes, with each stretch so many times."""
    rows = pd.read_parquet(folder / "train.parquet")
    rows = pd.concat(rows.assign(episode=rows["episode"].astype(str) + f" {i}") for i in range(times))
    chain = types.MixtureChain

    def measure(*given: Any) -> None:
        chain(*given).advance(1)  # which compiles
        tracemalloc.start()
        (one := chain(*given)).advance(1)
        peak, clock = tracemalloc.get_traced_memory()[1], []
        tracemalloc.stop()
        for _ in range(20):
            clock.append(time.process_time())
            one.advance(1)
        raise StopIteration(np.diff(clock).min(), peak)

    with (
        patch.object(types, "MixtureChain", measure),
        patch.multiple(
            "irlx.methods.mixture.optima", FEWEST_STARTS=1, MOST_STARTS=1, MOST_HOPS=0, MOST_STEPS=20
        ),
    ):
        try:
            mice(4, 0, folder, demos=rows, threads=1)
        except StopIteration as found:
            return np.array(found.args)
    raise AssertionError("no chain was made")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["mazes", "labyrinth", "scale"])
    parser.add_argument("--problems", type=int, default=100)
    parser.add_argument(
        "--compared", type=int, default=10, help="mazes that are fitted with 1 and 2 goals too"
    )
    parser.add_argument("--goals", type=int, help="in the labyrinth, in place of choosing them")
    parser.add_argument("--jobs", type=int)
    options, folder = parser.parse_args(), Path(os.environ.get("IRLX_TEST_DATA", ""), "labyrinth")
    if options.part == "mazes":
        with ProcessPoolExecutor(options.jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
            table = pd.DataFrame(pool.map(partial(in_maze, options.compared), range(options.problems)))
        table["behind"] = table["by the truth"] - table["labelled"]
        print(table.describe().round(3).to_string())
        found = table.mean()
        sys.exit(
            not (found["converged"] >= 0.95 and found["behind"] < 0.03 and found.get("prefers 3", 1) >= 0.9)
        )
    if not folder.is_dir():
        sys.exit("Set IRLX_TEST_DATA to the folder that holds `labyrinth`.")
    if options.part == "labyrinth":
        count = options.goals or choose_goals(folder, options.jobs)
        sys.exit(not all([held_out(count, seed, folder, options.jobs) for seed in range(3)]))
    small, large = step_cost(1, folder), step_cost(10, folder)
    for what, a, b in zip(("CPU seconds of a step", "bytes of a chain"), small, large, strict=True):
        print(f"{what}: {a:.3g}, and {b:.3g} with ten times the decisions: {b / a:.1f} times")
    sys.exit(bool(np.any(large > 12 * small)))


if __name__ == "__main__":
    main()
