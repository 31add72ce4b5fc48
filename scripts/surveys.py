"""Surveys and leaderboards.

weights   How often 90% intervals cover the population's own logit, in a stratified survey. The control has no weights.
items     A million comparisons of 2,000 items; and the battles of IRLX_TEST_DATA/surveys, if they are there.
"""

import argparse
import logging
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from threadpoolctl import threadpool_limits

import irlx
from irlx.arrays import Floats, Ints
from scripts.bench.measure import DATA

# Three strata with tastes of their own. The smallest is sampled most.
TASTES, SHARES, SAMPLED = (
    np.array([[-1.2, 0.3], [-0.5, 1.0], [0.2, 1.5]]),
    np.array([0.7, 0.25, 0.05]),
    (100, 200, 300),
)


def _people(stratum: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
    x = rng.normal(size=(len(stratum), 3, 2))
    return x, np.argmax(np.einsum("njk,nk->nj", x, TASTES[stratum]) + rng.gumbel(size=x.shape[:2]), axis=1)


@cache
def census() -> Floats:
    """The one logit that fits the whole population best."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 3, 2))
    chances = softmax(x @ TASTES.T, axis=1) @ SHARES
    return minimize(lambda w: -np.mean(chances * log_softmax(x @ w, axis=1)), np.zeros(2), tol=1e-9).x


def survey(seed: int) -> pd.DataFrame:
    stratum = np.repeat(range(3), SAMPLED)
    x, chosen = _people(stratum, np.random.default_rng([seed, 1]))
    state, action = np.divmod(np.arange(x.size // 2), 3)
    table = pd.DataFrame(x.reshape(-1, 2), columns=["price", "comfort"]).assign(state=state, action=action)
    return table.assign(chosen=chosen[state] == action, w=(SHARES / SAMPLED)[stratum][state])


def covered(seed: int) -> list[Floats]:
    """By `maxent`, by the default, and by the default with no weights."""
    logging.disable(logging.WARNING)
    table, found = survey(seed), []
    for keys in ({"method": "maxent"}, {}, None):
        own = {"ignore": ["w"]} if keys is None else {"columns": {"weight": "w"}, **keys}
        weights = irlx.fit(choices=table, seed=seed, threads=1, **own).weights
        found.append(((weights["q05"] < census()) & (census() < weights["q95"])).to_numpy(float))
    return found


def weights(pool: ProcessPoolExecutor, problems: int) -> bool:
    shares = np.mean(list(pool.map(covered, range(problems))), axis=0)
    for name, own in zip(("maxent", "hmc", "the control"), shares, strict=True):
        print(f"{name}: {' and '.join(f'{x:.1%}' for x in own)} of {problems} surveys")
    return bool(np.all((shares[:2] >= 0.85) & (shares[:2] <= 0.95)) and shares[2].max() < 0.85)


def battles(rng: np.random.Generator, utility: Floats, size: int, nu: float = 0.8) -> pd.DataFrame:
    first = rng.integers(len(utility), size=size)
    second = (first + rng.integers(1, len(utility), size)) % len(utility)
    half = (utility[first] - utility[second]) / 2
    outcome = np.argmax(np.c_[half, -half, 0 * half + np.log(nu)] + rng.gumbel(size=(size, 3)), axis=1)
    return pd.DataFrame(
        {"first": first, "second": second, "winner": np.array(["first", "second", "tie"])[outcome]}
    )


def items(*_: object) -> bool:
    rng, passed = np.random.default_rng(0), True
    if (path := DATA / "surveys/battles.csv.gz").exists():
        for _warm in range(2):
            began = time.process_time()
            fit = irlx.fit(comparisons=path, columns={"first": "left", "second": "right"}, ignore=["worker"])
        print(f"The battles took {(seconds := time.process_time() - began):.2f} CPU seconds.")
        passed = bool(fit.converged) and seconds < 3
    table, began = battles(rng, utility := rng.normal(size=2000), 1_000_000), time.perf_counter()
    fit = irlx.fit(comparisons=table, progress=True)
    seconds, memory = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    ranking, truth = fit.ranking, (utility - utility.mean())[fit.ranking["item"].astype(int)]
    coverage = np.mean((ranking["q05"] < truth) & (truth < ranking["q95"]))
    print(
        f"{fit.text.splitlines()[0]}\nIt took {seconds:.0f} seconds and {memory:.2f} GB. 90% intervals cover "
        f"{coverage:.1%}."
    )
    return passed and bool(fit.converged) and seconds < 300 and memory < 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("weights", "items"))
    parser.add_argument("--problems", type=int, default=400)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
        return int(not (items if options.part == "items" else weights)(pool, options.problems))


if __name__ == "__main__":
    sys.exit(main())
