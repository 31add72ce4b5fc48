"""What the checks add to a default fit, in one warm process, and their cost at 100,000 states and ten million rows.

The regret bound reuses the plans that a fit makes anyway. The large case is checked on 40 draws round the truth.
"""

import time
import tracemalloc
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import irlx
from irlx.analysis.checks import check
from irlx.data.decisions import Decisions
from irlx.data.mdp import MDP
from irlx.data.study import Study
from irlx.envs.scenario import Scenario
from irlx.fitting import assemble
from irlx.fitting.simulate import simulate
from irlx.model.generative import GenerativeModel
from irlx.model.problem import Model, Problem
from scripts.bench.measure import DATA, table


def _scenario(env: str, states: int, reward: str, length: int) -> Scenario:
    config = {
        "env": {"name": env, "n_states": states},
        "reward": reward,
        "gamma": 0.95,
        "demo": {"length": length},
    }
    return Scenario.from_config(config)


def _fits() -> Iterator[tuple[str, dict[str, Any]]]:
    for env, states, reward, length in (
        ("random_mdp", 8, "state_action", 100),
        ("random_maze", 25, "state", 2000),
        ("random_maze", 400, "state_action", 1_000_000),
    ):
        tables = simulate(_scenario(env, states, reward, length), 0)
        keys = {"transitions": tables["transitions"], "demos": tables["demos"], "reward": reward}
        yield f"{env}, {states} states, {length:,} rows", keys
    if (folder := DATA / "rust_bus").is_dir():
        files = {name: pd.read_csv(folder / f"{name}.csv") for name in ("transitions", "demos", "features")}
        yield "bus engines", files | {"gamma": 0.9999}


def _share(keys: dict[str, Any]) -> list[str]:
    spent = []

    def timed(*arguments: Any, **named: Any) -> Any:
        began = time.process_time()
        found = check(*arguments, **named)
        spent.append(time.process_time() - began)
        return found

    with patch.object(assemble, "check", timed):
        for _ in range(2):  # the first loads the kernels
            began = time.process_time()
            irlx.fit(**keys, threads=1)
            rest = time.process_time() - began - spent[-1]
    return [f"{rest:.2f}", f"{spent[-1]:.3f}", f"{spent[-1] / rest:.0%}"]


def _large(rows: int = 10_000_000) -> str:
    truth, rng = _scenario("random_maze", 100_000, "state_action", rows).realise(0), np.random.default_rng(0)
    dynamics, pairs = truth.world.dynamics, truth.demonstration().pairs
    zero, one = np.broadcast_to(np.int32(0), rows), np.broadcast_to(1.0, rows)
    decisions = Decisions(dynamics.n_pairs, pairs, zero, np.arange(rows, dtype=np.int32), zero, one)
    problem = Problem(truth.planner, truth.basis, decisions.counts(), Model(), (), decisions)
    draws = {"weights": truth.reward + rng.normal(0, 0.01, (40, len(truth.reward))), "eta": np.full(40, 4.0)}
    policy = np.exp(problem.log_policy(truth.reward, 4.0))
    tracemalloc.start()
    began = time.process_time()
    check(
        GenerativeModel(problem),
        Study(MDP.numbered(dynamics), None, decisions),
        draws,
        {},
        np.tile(policy, (2, 1, 1)),
        rng,
    )
    seconds, peak = time.process_time() - began, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"At 100,000 states and {rows:,} rows they take {seconds:.0f} CPU seconds and {peak / 1e9:.2f} GB."


def report() -> str:
    rows = [[name, *_share(keys)] for name, keys in _fits()]
    return f"{table(['Fit', 'The rest, CPU seconds', 'Checks', 'Added'], rows)}\n\n{_large()}"
