"""Draws by name, (draw, ...): thin them, make them round an estimate, and summarise them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri, stdtrit

from irlx.arrays import Floats
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Values
from irlx.model.problem import Problem
from irlx.model.transition_uncertainty import added_covariance, widened
from irlx.model.variation import Variation

COLUMNS = ["mean", "sd", "q05", "q95"]  # of every interval
LEVELS = np.array([0.05, 0.95])
VALUES_AT_ONCE, DRAWS_FOR_QUANTILES = 100_000, 400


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


def intervals(*columns: Any) -> pd.DataFrame:
    """From COLUMNS in order."""
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))


def from_errors(mean: Floats, sd: Floats | float = np.nan, df: Floats | None = None) -> pd.DataFrame:
    width = sd * stdtrit(np.inf if df is None else df, 0.95)
    return intervals(mean, sd, mean - width, mean + width)


def from_draws(draws: Floats, mean: Floats | None = None, sd: Floats | None = None) -> pd.DataFrame:
    """A row for each element of `draws` (draw, ...), with any `mean` and `sd` in place of theirs.

    The credible interval is of their quantiles if there are enough, and else of a normal approximation.
    """
    draws = draws.reshape(len(draws), -1)
    mean = draws.mean(axis=0) if mean is None else np.ravel(mean)
    sd = draws.std(axis=0) if sd is None else np.ravel(sd)
    if len(draws) < DRAWS_FOR_QUANTILES:
        return from_errors(mean, sd)
    return intervals(mean, sd, *ranked(draws, LEVELS * (len(draws) - 1)))


def ranked(draws: Floats, places: Floats) -> Floats:
    """(p, m) from `draws` (draw, m), interpolated. A whole sort is several times as quick as `np.quantile`."""
    (ordered := np.array(draws.T, order="C")).sort()
    places = np.clip(places, 0, len(draws) - 1)
    low, high = (ordered[:, end(places).astype(int)] for end in (np.floor, np.ceil))
    return np.where(np.isnan(ordered[:, -1:]), np.nan, low + places % 1 * (high - low)).T


def labelled(variation: Variation, each: list[pd.DataFrame] | pd.DataFrame) -> pd.DataFrame:
    """A table for each type, or the same for all, as one whose first columns tell them apart."""
    each = each if isinstance(each, list) else [each] * len(variation.labels)
    parts = [pd.DataFrame(x, one.index).join(one) for x, one in zip(variation.labels, each, strict=True)]
    return pd.concat(parts, ignore_index=True)
