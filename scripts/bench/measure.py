"""The benchmark's problems, its clock and its tables."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from irlx.envs import ENVIRONMENTS
from irlx.envs.scenario import Scenario, TabularFamily
from irlx.methods import METHODS, Context, Estimate, run_method
from irlx.model.demonstrator import Demonstrator
from irlx.model.problem import Model, Problem

T = TypeVar("T")
DATA = Path(os.environ.get("IRLX_TEST_DATA", "no-data"))
CASES = {
    "MDP, 16 states": ("random_mdp", 16),
    "MDP, 64 states": ("random_mdp", 64),
    "Maze, 25 states": ("random_maze", 25),
}


def problem_of(
    env: str, n_states: int, seed: int = 0, family: TabularFamily = "state_action", **demo: Any
) -> Problem:
    """The reproduction's problem, by default at eta 4 and T 500."""
    model, world = Model(), ENVIRONMENTS.build(env, {"n_states": n_states})
    truth = Scenario(world, family, 0.95, model.prior, Demonstrator(**demo)).realise(seed)
    return Problem(truth.planner, truth.basis, truth.counts(), model)


def timed(work: Callable[..., T], *args: Any) -> tuple[T, float]:
    """The result and its CPU seconds."""
    began = time.process_time()
    return work(*args), time.process_time() - began


def run_warm(name: str, problem: Problem, **settings: Any) -> Estimate:
    """Run a method after an untimed rehearsal."""
    method = METHODS.build(name, settings)
    run_method(method.rehearsal(), problem, np.random.default_rng(0))
    return run_method(method, problem, np.random.default_rng(1), Context(kept_draws=10_000))


def figure(x: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{x:,.0f}" if x >= 100 else f"{x:.3g}"


def spread(values: Sequence[float]) -> str:
    """The median, with the least and the largest."""
    return f"{figure(float(np.median(values)))} ({figure(min(values))} to {figure(max(values))})"


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    return "\n".join("| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows))


def by_case(measure: Callable[[Problem], dict[str, float]], seeds: int) -> str:
    """A table of each named figure over the first `seeds` problems of each case."""
    found = [[measure(problem_of(*case, seed)) for seed in range(seeds)] for case in CASES.values()]
    rows = ([name, *(spread([one[name] for one in case]) for case in found)] for name in found[0][0])
    return table([f"Median (range) over {seeds} problems", *CASES], rows)
