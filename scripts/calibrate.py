"""Simulation-based calibration: is the truth's rank among a sampler's draws uniform?

Each replication draws the reward and eta from the prior, simulates 500 decisions in a random MDP of 16 states, and
ranks the truth among 99 evenly spaced posterior draws. A right sampler makes all 100 ranks equally likely. The
reward `features` has 3 weights in an MDP of 8 states, one of them terminal, under the default prior of a fit.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import cast

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

from irlx.arrays import Floats, Ints
from irlx.envs import ENVIRONMENTS
from irlx.envs.scenario import Scenario, Stream, TabularFamily
from irlx.figures.style import GREY, METHOD_LOOKS, drawing
from irlx.methods import METHODS, Context, Method, run_method
from irlx.model.default_prior import default_scale, with_default_prior
from irlx.model.demonstrator import Demonstrator
from irlx.model.problem import Model, Problem
from irlx.model.rewards import Family
from irlx.model.specification import FEATURE_MODEL
from scripts.modes import as_problem
from scripts.polar import small_problem

DRAWS, BINS = 99, 10
LEVEL = 0.01  # of the rank tests together, and of the test of eta's coverage


def _tabular(family: TabularFamily, seed: int) -> tuple[Problem, Floats, float]:
    model, rng = Model(), np.random.default_rng(seed)
    eta = float(model.eta_prior.sample(rng, ()))
    demo = Demonstrator.parse({"eta": eta})
    truth = Scenario(ENVIRONMENTS.build("random_mdp"), family, 0.95, model.prior, demo).realise(seed)
    weights = np.empty(truth.basis.n_weights)
    weights[truth.basis.owner] = truth.reward
    return Problem(truth.planner, truth.basis, truth.counts(), model), weights, eta


def _linear(seed: int) -> tuple[Problem, Floats, float]:
    """The prior's scales come from other decisions than those that are fitted, so they are fixed."""
    small = small_problem(seed, n_features=3, n_states=8)
    small.p[-1] = 0
    problem, rng = as_problem(small, FEATURE_MODEL), Stream.REWARD.of(seed)
    problem = with_default_prior(problem, default_scale(problem))
    weights, dynamics = problem.model.prior.sample(rng, (3,)), problem.dynamics
    policy = np.exp(problem.log_policy(weights, 1.0))
    counts = Demonstrator.parse({}).counts(dynamics, np.ones(8), policy, rng)
    return replace(problem, counts=counts), weights, 1.0


def ranks(method: Method, family: Family, seed: int) -> Ints:
    """(k + 2,) the ranks of the true weights, eta and log-likelihood. Ties, as for a fixed eta, fall at random."""
    problem, weights, eta = _linear(seed) if family == "features" else _tabular(family, seed)
    posterior = run_method(method, problem, Stream.METHOD.of(seed), Context()).posterior
    assert posterior is not None
    draws = np.concatenate(
        np.dstack([posterior.draws["weights"], posterior.draws["eta"], posterior.draws["log_likelihood"]])
    )
    draws = draws[np.linspace(0, len(draws) - 1, DRAWS).astype(int)]
    gaps = draws - np.r_[weights, eta, problem.log_likelihood(weights, eta)]
    ties = np.sum(np.abs(gaps) <= 1e-9, axis=0)
    return np.sum(gaps < -1e-9, axis=0) + np.random.default_rng(seed).integers(ties + 1)


@dataclass(frozen=True)
class Calibration:
    ranks: Ints  # (replication, k + 2)

    def coverage(self, columns: slice) -> float:
        """How often the central 90% interval holds the truth."""
        return float(np.mean((self.ranks[:, columns] >= 5) & (self.ranks[:, columns] < 95)))

    @property
    def rewards(self) -> float:
        return self.coverage(slice(0, -2))

    @property
    def eta(self) -> float:
        return self.coverage(slice(-2, -1))

    @property
    def p_value(self) -> float:
        """The least chi-squared p-value over the quantities, times their number (Bonferroni)."""
        counts = [np.bincount(column * BINS // (DRAWS + 1), minlength=BINS) for column in self.ranks.T]
        return min(1.0, len(counts) * float(stats.chisquare(counts, axis=1).pvalue.min()))

    @property
    def passes(self) -> bool:
        n = len(self.ranks)
        eta_covered = stats.binomtest(round(self.eta * n), n, 0.9).pvalue > LEVEL
        return bool(0.87 <= self.rewards <= 0.93 and eta_covered and self.p_value > LEVEL)


def draw(results: dict[tuple[str, str], Calibration], path: Path) -> None:
    with drawing(path, 9, 0.6 + 1.7 * len(results)) as figure:
        grid = figure.subplots(len(results), 3, squeeze=False, sharex=True)
        for row, ((name, family), result) in zip(grid, results.items(), strict=True):
            parts = {"rewards, pooled": result.ranks[:, :-2], "eta": result.ranks[:, -2]}
            for axes, (title, part) in zip(
                row, (parts | {"log-likelihood": result.ranks[:, -1]}).items(), strict=True
            ):
                if (family, title) == ("features", "eta"):
                    axes.set_axis_off()
                    continue
                share = np.bincount(part.ravel() // 5, minlength=20) / part.size
                axes.bar(np.arange(0, 100, 5), 20 * share, 5, align="edge", color=METHOD_LOOKS[name].colour)
                axes.axhline(1, color=GREY, linestyle="--")
                axes.set_title(f"{name}, {family}: {title}", fontsize=9)
        figure.supxlabel("Rank of the truth among 99 draws", fontsize=10)
        figure.supylabel("Frequency (1 is uniform)", fontsize=10)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases",
        nargs="*",
        metavar="METHOD[:REWARD]",
        default=["hmc", "hmc:state", "hmc:features", "forest", "mh"],
    )
    parser.add_argument("--replications", type=int, default=500)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", type=Path, default=Path("results/calibration"))
    options = parser.parse_args()
    results = {}
    lines = [
        "| Method | Reward | Replications | Reward coverage | Eta coverage | Corrected p | Verdict |",
        "| --- " * 7 + "|",
    ]
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
        for case in options.cases:
            name, family = [*case.split(":"), "state_action"][:2]
            replicate = partial(ranks, METHODS.build(name), cast(Family, family))
            found = Calibration(
                np.array(list(pool.map(replicate, range(options.replications), chunksize=10)))
            )
            results[name, family] = found
            eta = "fixed" if family == "features" else f"{found.eta:.1%}"
            figures = f"{found.rewards:.1%} | {eta} | {found.p_value:.2g}"
            lines.append(
                f"| {name} | {family} | {len(found.ranks)} | {figures} | {'passes' if found.passes else 'fails'} |"
            )
    draw(results, options.out / "ranks.png")
    (options.out / "calibration.md").write_text("\n".join(lines) + "\n")
    print(*lines, sep="\n")
    return int(any(not found.passes for (name, _), found in results.items() if name in ("hmc", "forest")))


if __name__ == "__main__":
    sys.exit(main())
