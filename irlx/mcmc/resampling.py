"""Systematic resampling."""

import numpy as np

from irlx.arrays import Floats, Ints


def resampled(shares: Floats, size: int, rng: np.random.Generator) -> Ints:
    """(size,) ascending places in `shares`, each as often as its share says, to within one."""
    total = np.cumsum(shares)
    return np.searchsorted(total, (rng.random() + np.arange(size)) / size * total[-1])
