"""Has a chain converged? Rank-normalised split R-hat and bulk ESS."""

import math
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.mcmc.mixing import rhat_and_ess

RHAT_AT_MOST = 1.05
ESS_AT_LEAST = 100
FEWEST_DRAWS = 8  # a chain, or a piece of one


class Diagnostics(NamedTuple):
    ess_min: float
    rhat_max: float
    divergences: int = 0  # of trajectories after warm-up
    objections: tuple[str, ...] = ()  # sentences: why else the draws cannot be trusted

    @property
    def converged(self) -> bool:
        return self.rhat_max <= RHAT_AT_MOST and self.ess_min >= ESS_AT_LEAST and not self.objections


def diagnose(draws: Floats) -> Diagnostics:
    """The worst figures over the parameters of `draws` (chain, draw, parameter), none fixed by design.

    A lone chain is cut in two, as R-hat compares chains. A parameter that never moves gets ESS 0 and an infinite
    R-hat; so do chains too short to judge.
    """
    if len(draws) == 1:
        half = draws.shape[1] // 2
        draws = draws[0, : 2 * half].reshape(2, half, draws.shape[2])
    if draws.shape[1] < FEWEST_DRAWS or not np.isfinite(draws).all() or not np.ptp(draws, axis=(0, 1)).all():
        return Diagnostics(0.0, math.inf)
    rhat, ess = rhat_and_ess(draws)
    worst = np.where(np.isnan(rhat), math.inf, rhat).max()
    return Diagnostics(float(np.nan_to_num(ess).min()), float(worst))


def slowest(draws: Floats, count: int) -> Ints:
    """The `count` parameters whose batch means hold the largest share of their variance: a cheap guess at ESS."""
    batches = np.array_split(draws, min(8, draws.shape[1]), axis=1)
    means = np.concatenate([batch.mean(axis=1) for batch in batches])
    moves = np.ptp(draws, axis=(0, 1)) > 0
    share = np.divide(means.var(axis=0), draws.var(axis=(0, 1)), out=np.full(len(moves), np.inf), where=moves)
    return np.argsort(-share, kind="stable")[:count]
