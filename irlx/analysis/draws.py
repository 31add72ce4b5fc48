"""Draws by name, (draw, ...): thin them, make them round an estimate, and average over them."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np
from scipy.special import chdtri, logsumexp

from irlx.arrays import Floats
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Values
from irlx.model.problem import Problem
from irlx.model.transition_uncertainty import added_covariance, widened

COLUMNS = ["mean", "sd", "q05", "q95"]  # of every interval
VALUES_AT_ONCE = 100_000


def spread_out(draws: Values, most: int) -> Values:
    """At most so many of `draws` (draw, ...), evenly spaced."""
    kept = len(draws["weights"])
    chosen = np.linspace(0, kept - 1, min(most, kept)).astype(int)
    return {name: x[chosen] for name, x in draws.items()}


def normal_draws(
    mean: Floats, covariance: Floats, df: Floats | float | None, size: int, rng: np.random.Generator
) -> Floats:
    """(size, k) round an estimate: normal, or Student's t with one `df` or one for each weight.

    Features may differ in size by any factor.
    """
    sd = np.sqrt(covariance.diagonal())
    unit = np.where(sd > 0, sd, 1)
    variance, axes = np.linalg.eigh(covariance / unit / unit[:, None])
    z = rng.normal(size=(size, len(mean))) @ (axes * np.sqrt(np.maximum(variance, 0)) @ axes.T)
    if df is not None:
        kinds, kind = np.unique(df, return_inverse=True)
        z /= np.sqrt(chdtri(kinds, rng.random((size, 1))) / kinds)[:, kind.ravel()]
    return mean + sd * z


def draws_around(
    problem: Problem,
    mean: Floats,
    covariance: Floats,
    df: Floats | None,
    shifts: Values | None,
    size: int,
    rng: np.random.Generator,
) -> Values:
    """At most `size`, by the normal approximation within any cut. `covariance` includes that of any `shifts`."""
    own = covariance - added_covariance(shifts["weights"]) if shifts else covariance
    weights = normal_draws(mean, own, df, size, rng)
    finite = problem.finite({"weights": weights})
    draws = {"weights": weights[finite] if finite.any() else mean[None]}
    return widened(problem, draws, shifts, rng, (mean, own)) if shifts else draws


def batches(draws: Values, n_pairs: int, progress: Progress, status: str) -> Iterator[Values]:
    total, step = len(draws["weights"]), int(np.clip(VALUES_AT_ONCE // n_pairs, 1, 100))
    for begin in range(0, total, step):
        progress(begin, total, status)
        yield {name: x[begin : begin + step] for name, x in draws.items()}


def log_mean(
    log_p: Callable[[Values], Floats], draws: Values, n_pairs: int, progress: Progress, status: str
) -> Floats:
    """(m,) the log of the mean probability over `draws`. `log_p` takes a batch of them to (draw, m)."""
    parts = (logsumexp(log_p(batch), axis=0) for batch in batches(draws, n_pairs, progress, status))
    return reduce(np.logaddexp, parts) - np.log(len(draws["weights"]))
