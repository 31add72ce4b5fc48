"""How draws of the weights (draw, k) depend on those of gamma (draw,)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from irlx.arrays import Bools, Floats

NEAR = 0.1  # the share of the draws that stand for those at one gamma


def weights_near(weights: NDArray[Any], gamma: Floats, centre: float | None = None) -> NDArray[Any]:
    """Those whose gamma is nearest to `centre`, which is by default the median."""
    gap = np.abs(gamma - (np.median(gamma) if centre is None else centre))
    return weights[gap <= np.quantile(gap, NEAR)]


def tied_to_gamma(weights: Floats, gamma: Floats) -> Bools:
    """(k,) whether a weight's 90% interval owes over half of its width to gamma."""
    whole, given = (
        np.ptp(np.quantile(x, [0.05, 0.95], axis=0), axis=0) for x in (weights, weights_near(weights, gamma))
    )
    return whole > 2 * given
