"""How often maxent's clustered intervals hold the truth, with few or unlike clusters.

Subjects buy or skip, by a price and a promotion that only some of them ever see. Where their tastes differ, the
truth is the limit of the pooled logit on the same offers. The plain sandwich, with G - 1 degrees of freedom, is
shown for contrast.
"""

import argparse
import sys

import numpy as np
from scipy import optimize, stats
from scipy.special import expit

from irlx.arrays import Bools, Floats, Ints
from irlx.data.decisions import Decisions
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.methods import METHODS, run_method
from irlx.model.problem import Problem
from irlx.model.rewards import pair_features
from irlx.model.specification import FEATURE_MODEL

# Each subject's decisions, and how many of the first subjects see promotions.
PANELS = {
    "40 alike": ([30] * 40, 40),
    "5 alike": ([100] * 5, 5),
    "30, one with half the decisions": ([580] + [20] * 29, 30),
    "30, and 3 see promotions": ([40] * 30, 3),
    "30, and 1 sees promotions": ([80] + [40] * 29, 1),
}
TASTES = np.array([-1, 0.5])


def limit(x: Floats, spread: float) -> Floats:
    nodes, mass = np.polynomial.hermite_e.hermegauss(30)
    chance = (
        expit((x @ TASTES)[:, None] + spread * np.linalg.norm(x, axis=1)[:, None] * nodes) @ mass / mass.sum()
    )
    return optimize.fsolve(lambda w: x.T @ (chance - expit(x @ w)), TASTES)


def held(x: Floats, subject: Ints, bought: Bools, truth: Floats) -> Bools:
    """(2, k) by our intervals, and by the plain ones."""
    size, groups = len(x), subject.max() + 1
    state, action = np.divmod(np.arange(2 * size), 2)
    dynamics = Dynamics.from_transitions(size, state, action, state, np.ones(2 * size))
    rows, names = np.arange(size), tuple(map(str, range(groups)))
    decisions = Decisions(2 * size, 2 * rows + bought, rows, 0 * rows, subject, np.ones(size), names)
    basis, model = pair_features(dynamics, x[state] * action[:, None]), FEATURE_MODEL
    problem = Problem(Planner(dynamics, 0), basis, decisions.counts(), model, decisions=decisions)
    fit = run_method(METHODS.build("maxent"), problem, np.random.default_rng(0))
    assert fit.weights is not None and fit.covariance is not None
    p = expit(x @ fit.weights)
    parts = np.eye(groups)[subject].T @ (x * (bought - p)[:, None]) @ np.linalg.inv(x.T * p * (1 - p) @ x)
    variances = [fit.covariance.diagonal(), np.sum(parts**2, axis=0) * groups / (groups - 1)]
    widths = np.sqrt(variances) * stats.t.ppf(0.95, [fit.df, [groups - 1] * 2])
    return np.abs(fit.weights - truth) <= widths


def coverage(name: str, spread: float, problems: int) -> Floats:
    (sizes, seeing), rng = PANELS[name], np.random.default_rng(0)
    subject = np.repeat(np.arange(len(sizes)), sizes)
    x = np.c_[rng.normal(size=len(subject)), (rng.random(len(subject)) < 0.5) & (subject < seeing)]
    truth, found = limit(x, spread), []
    for _ in range(problems):
        tastes = rng.normal(TASTES, spread, (len(sizes), 2))
        found.append(held(x, subject, rng.logistic(size=len(x)) < np.sum(x * tastes[subject], axis=1), truth))
    return np.mean(found, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=400)
    problems, passed = parser.parse_args().problems, []
    for name in PANELS:
        for spread in (0, 0.5):
            ours, plain = coverage(name, spread, problems)
            print(
                f"{name}, spread {spread}: price {ours[0]:.1%}, promotion {ours[1]:.1%};",
                f"plain {plain[0]:.1%} and {plain[1]:.1%}",
                flush=True,
            )
            passed.append(ours.min() >= 0.85)
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
