"""Compiled log-likelihoods that compose.

The log-likelihood of observed choices is counts . log(chances). So whatever mixes chances, as hidden types do, has the
gradient of each part at the counts that it is expected to have made. A part that exposes its `Terms` can be mixed.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import GRADIENT, Closure, call, opened, stacked
from irlx.compiled.jit import kernel
from irlx.compiled.spline import spline
from irlx.compiled.vector import add_scaled, copy, fill

FARTHEST = 1e12  # of a reward times eta; beyond it a trajectory has diverged, and planning could overflow
RECOUNT = 8  # a bit of `wanted`: the parameters are those of the last call, and the counts may have changed


class Terms(NamedTuple):
    """(m,) each. A closure reads the counts of its outcomes, and leaves their chances."""

    counts: Floats
    chances: Floats

    @classmethod
    def of(cls, counts: Floats) -> "Terms":
        return cls(counts.astype(float), np.zeros(len(counts)))


@kernel
def _sum(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    (parts, gradients), total = opened(pointer), 0.0
    fill(out[: gradients.shape[1]], 0.0)
    for i in range(len(parts)):
        total += call(parts[i], values, gradients[i], wanted)
        add_scaled(out[: gradients.shape[1]], 1.0, gradients[i])
        if not total > -math.inf:
            break
    return total


def summed(parts: list[Closure], size: int) -> Closure:
    """Of log-likelihoods of `size` parameters. Each need only write its gradient for those that it depends on."""
    return Closure(_sum, (stacked(parts), np.zeros((len(parts), size))), keep=parts)


@kernel
def _in_units(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    inner, control, gamma, plain, units = opened(pointer)
    for j in range(len(control) if values[gamma] != plain[gamma] else 0):
        log_unit, units[1, j] = spline(control[j], values[gamma])
        units[0, j] = math.exp(log_unit)
    copy(plain, values[: plain.size])
    for j in range(len(control)):
        plain[j] *= units[0, j]
    log_likelihood = call(inner, plain, out, wanted)
    for j in range(len(control) if wanted & GRADIENT else 0):
        out[gamma] += out[j] * plain[j] * units[1, j]
        out[j] *= units[0, j]
    return log_likelihood


def in_units(inner: Closure, log_units: Floats, gamma: int, size: int) -> Closure:
    """For weights in units u(gamma), where `log_units` (knots, k) are the control points of log u.

    `inner` takes u * weights. The derivative by gamma gains (dL/dlog u) . dlog u/dgamma.
    """
    scratch = np.full(size, np.nan), np.ones((2, log_units.shape[1]))
    return Closure(_in_units, (inner.handle, log_units.T.copy(), gamma, *scratch), keep=inner)
