"""Draws, and the posterior that a sampler returns."""

from dataclasses import dataclass
from typing import NamedTuple

from irlx.arrays import Floats, Ints
from irlx.mcmc.diagnostics import Diagnostics


class Draws(NamedTuple):
    """Parameter values with common leading axes: (draw,) from one chain, (chain, draw) from all."""

    weights: Floats  # (..., k)
    noise: Floats  # (...) eta, or epsilon
    present_bias: Floats  # (...)
    log_likelihood: Floats  # (...)


class Held(NamedTuple):
    """A chain that seldom moves, written as its distinct states."""

    draws: Draws
    holds: Ints  # the consecutive steps that each stands for


@dataclass(frozen=True, eq=False)
class Posterior:
    draws: Draws  # (chain, draw, ...) after burn-in, thinned evenly to bound memory
    mean: Draws  # over every step after burn-in, kept or not
    sd: Draws  # likewise
    accept_rate: float
    diagnostics: Diagnostics
    steps: int  # a chain, burn-in included
    diagnostic_seconds: float  # CPU time
    p_optimal: Floats | None = None  # (n,) the chance that each pair is best, if the sampler counted it
