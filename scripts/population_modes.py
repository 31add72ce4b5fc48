"""Does the hierarchy find and weigh every mode? Default fits, against grids.

doors   The problems of `scripts.doors`, each of which has several modes.
random  Five subjects in each of the problems of `scripts.polar`. Many have subjects who never err. Each subject's
        likelihood is held as points from their exact posterior under a wide prior. The population's posterior is then
        a product of sums over those points, on a grid of both means and both spreads.
"""

import argparse
import sys
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import irlx
from irlx.arrays import Floats
from scripts import doors
from scripts.modes import NORMAL, Outcome, report
from scripts.polar import Small, exact_posterior, observe, small_problem

SUBJECTS, POINTS, SCALE = 5, 3000, 10.0
SPREADS = np.r_[0, np.geomspace(0.03, 100, 30)]  # edges of the grid


def subjects_of(seed: int) -> list[Small]:
    small, rng = small_problem(seed), np.random.default_rng([seed, 1])
    size, seen = rng.choice([1, 3, 10]), np.flatnonzero(small.counts.any(axis=1))
    weights = size * rng.normal(rng.normal(size=2), rng.choice([0.2, 0.5, 1]), (SUBJECTS, 2))
    return [observe(small, own, seen, rng) for own in weights]


def _wide(weights: Floats) -> Floats:
    return -1.5 * np.log1p(np.sum((weights / SCALE) ** 2, axis=-1))


def marginals(subjects: list[Small], rng: np.random.Generator) -> list[tuple[Floats, Floats]]:
    """The edges of the cells and their probabilities, for the two means and then the two spreads."""
    exact = [exact_posterior(small, _wide, 50 * SCALE) for small in subjects]
    points = np.array([x[rng.choice(len(x), POINTS, p=mass)] for x, mass in exact])
    levels, even = np.linspace(0.01, 0.99, 45), np.linspace(-4, 4, 33) * SCALE
    edges = [np.unique(np.r_[np.quantile(points[..., j], levels), even]) for j in range(2)]
    spread = (SPREADS[1:] + SPREADS[:-1])[:, None] / 2
    priors = [
        np.outer(np.diff(stats.norm.cdf(e / SCALE)), np.diff(stats.t.cdf(SPREADS / SCALE, 4))) for e in edges
    ]
    joint = np.outer(*priors)
    for own in points:
        first, second = (
            (np.exp(-0.5 * ((x - (e[1:] + e[:-1])[:, None, None] / 2) / spread) ** 2) / spread).reshape(
                -1, POINTS
            )
            for x, e in zip(own.T, edges, strict=True)
        )
        joint *= (first * np.exp(-_wide(own))).astype(np.float32) @ second.T.astype(np.float32)
    joint = joint.reshape(*priors[0].shape, *priors[1].shape) / joint.sum()
    grids = zip([*edges, SPREADS, SPREADS], "acbd", strict=True)
    return [(e, np.einsum(f"abcd->{axis}", joint)) for e, axis in grids]


def check(seed: int) -> Outcome:
    subjects, began = subjects_of(seed), time.process_time()
    small, counts = subjects[0], np.array([each.counts for each in subjects])
    demos = pd.DataFrame(np.argwhere(counts), columns=["subject", "state", "action"]).assign(
        count=counts[counts > 0]
    )
    mdp = irlx.from_arrays(small.p, axes="state,action,next_state", terminal=small.terminal)
    with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
        fit = irlx.fit(
            mdp, demos, features=small.features, gamma=small.gamma, prior=NORMAL, seed=seed, threads=1
        )
    seconds, gaps, masses = time.process_time() - began, [], []
    assert fit.weights is not None and fit.population is not None
    found = pd.concat([fit.weights, fit.population])[["mean", "q05", "q95"]].to_numpy()
    for (mean, *interval), (edges, mass) in zip(
        found, marginals(subjects, np.random.default_rng(seed)), strict=True
    ):
        middle = (edges[1:] + edges[:-1]) / 2
        gaps.append(abs(mean - mass @ middle) / np.sqrt(mass @ (middle - mass @ middle) ** 2))
        masses.append(np.diff(np.interp(interval, edges, np.r_[0, np.cumsum(mass)]))[0])
    return Outcome(bool(fit.converged), max(gaps), min(masses), seconds)


def check_doors(seed: int) -> Outcome:
    (problem, exact), began = doors.doors_problem(seed), time.process_time()
    keys: dict[str, Any] = {"gamma": "infer" if problem.kind == "gamma inferred" else problem.gamma}
    keys |= {"prior": {"name": "normal", "scale": doors.SCALE}, "terminal": ["end"], **problem.tables()}
    with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
        fit = irlx.fit(**keys, seed=seed, threads=1)
    seconds, gaps, masses = time.process_time() - began, [], []
    assert fit.weights is not None and fit.population is not None
    found = fit.summary["inferred"] | {row["feature"]: row for row in fit.weights.to_dict("records")}
    found |= {f"{row['term']} of {row['feature']}": row for row in fit.population.to_dict("records")}
    for name, (x, mass) in exact.marginals.items():
        gaps.append(abs(found[name]["mean"] - mass @ x) / np.sqrt(mass @ (x - mass @ x) ** 2))
        masses.append(
            np.diff(np.interp([found[name]["q05"], found[name]["q95"]], x, mass.cumsum() - mass / 2))[0]
        )
    outcome = Outcome(bool(fit.converged), float(max(gaps)), float(min(masses)), seconds)
    print(
        f"{seed}: {problem.kind}, {len(problem.counts)} subjects, modes {exact.modes[exact.modes > 0.01].round(2)}, "
        f"{fit.summary['steps']} steps, converged {outcome.converged}, gap {outcome.gap:.2f}, {seconds:.1f} s",
        flush=True,
    )
    return outcome


def main() -> int:
    parts = {"doors": (check_doors, 1000, 100), "random": (check, 100, 40)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts, nargs="?", help="both by default")
    for name in ("--problems", "--first-seed", "--jobs"):
        parser.add_argument(name, type=int)
    options, status = parser.parse_args(), 0
    for one, first, count in [parts[options.part]] if options.part else parts.values():
        first = first if options.first_seed is None else options.first_seed
        status |= report(one, range(first, first + (options.problems or count)), options.jobs, 0.05)
    return status


if __name__ == "__main__":
    sys.exit(main())
