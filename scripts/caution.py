"""What `recommend --caution` gains and costs in random mazes, and how long it takes at 1,000 states."""

import time
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import typer
from threadpoolctl import threadpool_limits

import irlx
from irlx.envs.scenario import Scenario
from irlx.mdp.cautious import tail_mean

LEVEL = 0.95


class Found(NamedTuple):
    """Regrets under the draws of a second fit, which `recommend` never saw, and the tail that it reported."""

    greedy_mean: float
    cautious_mean: float
    greedy_tail: float
    cautious_tail: float
    reported_tail: float


def fits(env: dict[str, object], reward: Any, length: int, seed: int, count: int) -> list[irlx.Fit]:
    """Of one demonstration, with other random numbers."""
    config = {"env": env, "reward": reward, "gamma": 0.95, "demo": {"length": length}}
    truth = Scenario.from_config(config).realise(seed)
    mdp = irlx.MDP.numbered(truth.planner.dynamics)
    demos = mdp.pair_table(truth.demonstration().pairs)
    with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
        return [irlx.fit(mdp, demos, reward=reward, seed=i, threads=1) for i in range(count)]


def in_a_maze(seed: int) -> Found:
    first, second = fits({"name": "random_maze"}, "state", 40, seed, 2)
    cautious = first.recommend(caution=LEVEL)
    regrets = second.recommend(policy={"a": first.recommend().policy, "b": cautious.policy}).regrets[
        ["a", "b"]
    ]
    reported = cautious.policies["tail_regret"][0]
    return Found(*np.r_[regrets.mean(), tail_mean(regrets.to_numpy(), LEVEL), reported])


def main(seeds: int = 50) -> None:
    with threadpool_limits(1):
        table = pd.DataFrame(map(in_a_maze, range(seeds)))
        print(table.mean().round(2).to_string())
        ratio = table["cautious_tail"] / table["greedy_tail"]
        print(f"The tail fell in {np.sum(ratio < 1)} of {seeds} mazes, and rose in {np.sum(ratio > 1)}.")
        for name in ("random_maze", "random_mdp"):
            (fit,) = fits({"name": name, "n_states": 1000}, "state_action", 3000, 0, 1)
            for level in (None, LEVEL):
                begun = time.process_time()
                fit.recommend(caution=level)
                print(f"{name}, 1,000 states, caution {level}: {time.process_time() - begun:.1f} CPU seconds")


if __name__ == "__main__":
    typer.run(main)
