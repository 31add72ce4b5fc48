"""Smooth functions of a number p in (0, 1): quadratic B-splines in logit(p), which are level beyond their knots."""

import math

import numpy as np
from scipy.special import expit

from irlx.arrays import Floats
from irlx.compiled.jit import inline

REACH = 7.5  # the knots run from a logit of minus this, which is 0.0006, to 0.9994


def knots(count: int) -> Floats:
    return expit(np.linspace(-REACH, REACH, count))


@inline
def spline(control: Floats, p: float) -> tuple[float, float]:
    """The value at p, and its derivative, for `control` points at so many `knots`."""
    p, last = min(max(p, 1e-6), 1.0 - 1e-6), len(control) - 1
    density = last / (2 * REACH)
    position = (math.log(p / (1.0 - p)) + REACH) * density
    i = math.floor(position + 0.5)
    left, middle = control[min(max(i - 1, 0), last)], control[min(max(i, 0), last)]
    right, t = control[min(max(i + 1, 0), last)], position - i
    slope, bend = (right - left) / 2, left - 2 * middle + right
    return middle + t * slope + (t * t / 2 + 1 / 8) * bend, (slope + t * bend) * density / (p * (1.0 - p))


def spline_at(control: Floats, p: Floats | float) -> Floats:
    """`control` (knots, ...) at each of `p`, whose axes come first."""
    values = [spline(control, one)[0] for one in np.ravel(p).tolist()]
    return np.reshape(values, np.shape(p) + control.shape[1:])
