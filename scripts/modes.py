"""Does `irlx.fit` find every mode? Small feature problems, against posteriors found in other ways.

With 2 features the reference is exact, from a polar grid. With more it is a long run of sequential Monte Carlo with
differential-evolution moves, which shares only the likelihood with `hmc`. A converged fit is wrong if a mean is off
by 0.3 sd, or if a 90% interval holds under 80% of the reference's mass. With 20 features two runs of the reference
can themselves be 0.7 sd apart, so a fit that one run calls wrong is judged by RUNS of them, pooled.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax
from threadpoolctl import threadpool_limits

import irlx
from irlx.arrays import Floats
from irlx.mcmc.hamiltonian import tuning
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.model.problem import Model, Problem
from irlx.model.rewards import pair_features
from scripts.polar import LogPrior, Small, exact_posterior, small_problem

NORMAL = {"name": "normal", "scale": 10}
STATES = {2: 6, 6: 10, 20: 20}  # by the number of features
MOST_GAP, LEAST_MASS, MOST_FAILURES = 0.3, 0.8, 0.01
RUNS = 6


class Outcome(NamedTuple):
    converged: bool
    gap: float  # the largest between means, in the reference's sd
    mass: float  # the least in a 90% interval
    seconds: float

    @property
    def wrong(self) -> bool:
        return self.converged and (self.gap > MOST_GAP or self.mass < LEAST_MASS)


def as_problem(small: Small, model: Model) -> Problem:
    dynamics = Dynamics.from_dense(small.p)
    pairs = dynamics.state, dynamics.action
    basis = pair_features(dynamics, small.features[pairs])
    return Problem(Planner(dynamics, small.gamma), basis, small.counts[pairs], model)


def tempered(
    log_likelihood: Callable[[Floats], Floats],
    log_prior: LogPrior,
    x: Floats,
    moves: int,
    rng: np.random.Generator,
) -> Floats:
    """Posterior points from the prior's points `x` (n, k), by steps that keep 80% of the effective sample size."""
    (n, k), log_density, heat = x.shape, log_likelihood(x), 0.0
    size = 2.38 / np.sqrt(2 * k)

    def surplus(rise: float) -> float:
        return 1 / np.sum(softmax(rise * log_density) ** 2) - 0.8 * n

    while heat < 1:
        rise = 1 - heat if surplus(1 - heat) > 0 else brentq(surplus, 0, 1 - heat)
        kept = np.searchsorted(np.cumsum(softmax(rise * log_density)), (rng.random() + np.arange(n)) / n)
        x, log_density, heat = x[kept % n], log_density[kept % n], heat + rise + 1e-15
        for _ in range(moves):
            trial = x + size * 10 ** rng.uniform(-1, 0.5, (n, 1)) * (rng.permutation(x) - rng.permutation(x))
            proposed = log_likelihood(trial)
            taken = heat * (proposed - log_density) + log_prior(trial) - log_prior(
                x
            ) > -rng.standard_exponential(n)
            x[taken], log_density[taken] = trial[taken], proposed[taken]
            size *= np.exp(taken.mean() - 0.3)
    return x


def check(
    seed: int, n_features: int = 2, default_prior: bool = False, moves: int = 0, climb: bool = False
) -> Outcome:
    """The default prior's scales are taken from the fit, and held fixed for the reference."""
    small, began = small_problem(seed, n_features, STATES[n_features]), time.process_time()
    mdp = irlx.from_arrays(small.p, axes="state,action,next_state", terminal=small.terminal)
    cheap = patch.object(tuning, "CHEAP", 0 if climb else tuning.CHEAP)
    with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning), cheap:
        prior = None if default_prior else NORMAL
        fit = irlx.fit(
            mdp,
            counts=small.counts,
            features=small.features,
            gamma=small.gamma,
            prior=prior,
            seed=seed,
            threads=1,
        )
    seconds, rng = time.process_time() - began, np.random.default_rng(seed)
    scale = (
        np.array(list(fit.summary["prior_scale"].values())) if default_prior else np.full(n_features, 10.0)
    )

    def log_prior(w: Floats) -> Floats:
        squares = (w / scale) ** 2
        return (-2.5 * np.log1p(squares / 4) if default_prior else -squares / 2) @ np.ones(n_features)

    assert fit.weights is not None
    found, low, high = fit.weights[["mean", "q05", "q95"]].to_numpy().T

    def against(points: Floats, mass: Floats | None = None) -> Outcome:
        mass = np.full(len(points), 1 / len(points)) if mass is None else mass
        mean, inside = mass @ points, mass @ ((low < points) & (points < high))
        gap = np.abs(found - mean) / np.sqrt(mass @ (points - mean) ** 2)
        return Outcome(bool(fit.converged), gap.max(), inside.min(), seconds)

    if n_features == 2:
        return against(*exact_posterior(small, log_prior, scale.max() * (100 if default_prior else 7)))
    size, problem = (5000, n_features), as_problem(small, Model())

    def reference() -> Floats:
        start = scale * (rng.standard_t(4, size) if default_prior else rng.standard_normal(size))
        return tempered(
            lambda w: problem.log_likelihood(w, 1.0), log_prior, start, moves or 4 * n_features, rng
        )

    outcome = against(first := reference())
    return against(np.vstack([first, *(reference() for _ in range(RUNS - 1))])) if outcome.wrong else outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--features", type=int, choices=STATES, default=2)
    parser.add_argument("--default-prior", action="store_true", help="in place of Normal(0, 10)")
    parser.add_argument(
        "--moves", type=int, default=0, help="of the reference at each step; 4 a feature by default"
    )
    parser.add_argument("--climb", action="store_true", help="try climbs first, as in a larger problem")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    one = partial(
        check,
        n_features=options.features,
        default_prior=options.default_prior,
        moves=options.moves,
        climb=options.climb,
    )
    return report(one, range(options.first_seed, options.first_seed + options.problems), options.jobs)


def report(
    one: Callable[[int], Outcome], seeds: range, jobs: int | None, failures: float = MOST_FAILURES
) -> int:
    """Print the outcomes. The status is 1 if any is wrong, or if over that share of the fits did not converge."""
    found = []
    with ProcessPoolExecutor(jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
        for seed, outcome in zip(seeds, pool.map(one, seeds), strict=True):
            found.append(outcome)
            if outcome.wrong or not outcome.converged:
                print(f"Seed {seed}: {outcome}", flush=True)
    good, wrong = [outcome for outcome in found if outcome.converged], sum(outcome.wrong for outcome in found)
    print(f"Of {len(found):,} fits, {wrong} are wrong and {len(found) - len(good)} did not converge.")
    print(
        f"Largest gap {max(x.gap for x in good):.2f} sd; least mass in an interval {min(x.mass for x in good):.1%}."
    )
    print(f"The median fit took {np.median([outcome.seconds for outcome in found]):.3f} CPU seconds.")
    return int(wrong > 0 or len(good) < (1 - failures) * len(found))


if __name__ == "__main__":
    sys.exit(main())
