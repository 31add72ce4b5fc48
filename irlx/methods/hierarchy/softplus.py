"""Coordinates w for trajectories, in which a spread is linear above its typical size and logarithmic below it.

Where the data cannot tell a spread from 0, its logarithm has a long tail on one side and a wall on the other, and no
step suits both. With c the centre, log spread = c + log softplus(t), and t is linear in w, so that w = x near c.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from irlx.arrays import Floats, Ints

AT_CENTRE, SLOPE = np.log(np.e - 1), 1 / (1 - 1 / np.e)  # t, and dt/dw


class Softplus(NamedTuple):
    places: Ints  # of the logarithms in x that it maps
    centre: Floats  # theirs

    def w(self, x: Floats) -> Floats:
        w, size = x.copy(), np.exp(x[self.places] - self.centre)
        w[self.places] = self.centre + (size + np.log(-np.expm1(-size)) - AT_CENTRE) / SLOPE
        return w

    def _t(self, w: Floats) -> Floats:
        return AT_CENTRE + SLOPE * (w[self.places] - self.centre)

    def x(self, w: Floats) -> Floats:
        x = w.copy()
        x[self.places] = self.centre + np.log(np.logaddexp(0, self._t(w)))
        return x

    def density(self, w: Floats, log_density: float, gradient: Floats) -> tuple[float, Floats]:
        """In w, from the log density and its gradient in x."""
        if not len(self.places):
            return log_density, gradient
        t, gradient = self._t(w), gradient.copy()
        stretch = (rise := expit(t)) / np.logaddexp(0, t)
        gradient[self.places] = SLOPE * (gradient[self.places] * stretch + 1 - rise - stretch)
        return log_density + float(np.log(stretch).sum()), gradient
