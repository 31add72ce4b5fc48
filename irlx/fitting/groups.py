"""The groups that covariates make, and whether a covariate only scales the weights.

Choices show the weights times eta. So a group that is noisier by one factor seems to differ in every taste.
"""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import chdtrc

from irlx.arrays import Floats
from irlx.data.study import Covariates

LEVEL = 0.05  # of the test that the ratios differ


class Groups(NamedTuple):
    """Covariates are centred here. Each row has those of the other columns at their means."""

    names: list[str]  # `group=sated`, for each level of each column of text or of two numbers
    rows: Floats  # (g, c)
    ends: Floats  # (c, 2, c) what each term compares: the base and its level, or the mean and one sd more
    said: list[tuple[str, str]]  # those in words
    sizes: Floats  # (c,) how far apart they are

    @classmethod
    def of(cls, covariates: Covariates | None) -> "Groups":
        if covariates is None:
            return cls([], np.empty((0, 0)), np.empty((0, 2, 0)), [], np.empty(0))
        terms, values = covariates.terms, covariates.values
        mean, levels = values.mean(axis=0), dict[str, Floats]()
        ends, said = np.zeros((len(terms), 2, len(terms))), []
        for j, term in enumerate(terms):
            distinct = np.unique(values[:, j])
            if covariates.is_group[j]:
                same = np.array(covariates.bases) == covariates.bases[j]
                ends[j], names = -mean * same, (covariates.bases[j], term)
                ends[j, 1, j] += 1
            elif len(distinct) == 2:
                ends[j, :, j] = distinct - mean[j]
                names = (f"{term}={distinct[0]:g}", f"{term}={distinct[1]:g}")
            else:
                ends[j, 1, j] = sd = values[:, j].std()
                names = f"{term}={mean[j]:.3g}", f"{term}={mean[j] + sd:.3g}"
            said.append(names)
            if len(distinct) == 2:
                levels |= dict(zip(names, ends[j], strict=True))
        rows = np.reshape(list(levels.values()), (-1, len(terms)))
        return cls(list(levels), rows, ends, said, np.diagonal(ends[:, 1] - ends[:, 0]))


def centres(slopes: Floats, rows: Floats) -> Floats:
    """(draw, m, k) the mean weights at the centred covariates `rows` (m, c), from `slopes` (draw, 1 + c, k)."""
    return np.c_[np.ones(len(rows)), rows] @ slopes


class CommonFactor(NamedTuple):
    median: float
    low: float
    high: float
    p: float  # of the differences that it leaves; NaN with one weight, which leaves none


def common_factor(base: Floats, other: Floats) -> CommonFactor | None:
    """From draws (draw, k): the factor f, if `other` is clearly not `base`, and may well be f times it.

    With r = other - f base, the least value over f of mean(r)' cov(r)^-1 mean(r) is chi-squared with k - 1 degrees
    of freedom if some f makes r 0. Each draw's own factor is its projection in that metric.
    """
    k = base.shape[1]

    def misfit(angle: float) -> tuple[float, Floats]:
        rest = np.cos(angle) * other - np.sin(angle) * base
        precision = np.linalg.pinv(np.atleast_2d(np.corrcoef(rest.T))) / np.outer(*[rest.std(axis=0)] * 2)
        return float(rest.mean(axis=0) @ precision @ rest.mean(axis=0)), precision

    angles = np.linspace(0, np.pi / 2, 31)
    near = angles[np.argmin([misfit(angle)[0] for angle in angles[1:-1]]) + np.array([0, 2])]
    least, precision = misfit(
        scipy.optimize.minimize_scalar(lambda angle: misfit(angle)[0], bounds=tuple(near)).x
    )
    along = precision @ (base.mean(axis=0) + other.mean(axis=0))
    low, median, high = np.quantile((other @ along) / (base @ along), [0.05, 0.5, 0.95])
    p, gaps = chdtrc(k - 1, least) if k > 1 else np.nan, np.quantile(other - base, [0.05, 0.95], axis=0)
    differs = np.any(gaps[0] * gaps[1] > 0) and not low <= 1 <= high
    return CommonFactor(median, low, high, p) if differs and median > 0 and not p < LEVEL else None
