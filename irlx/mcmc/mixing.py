"""Rank-normalised split R-hat and bulk ESS (Vehtari et al. 2021), for many parameters at once.

The figures are those of arviz-stats, which takes one parameter at a time and so costs more than a short chain does.
Inside, draws are (parameter, half chain, draw).
"""

import numpy as np
from scipy.special import ndtri

from irlx.arrays import Floats

BLOCK_VALUES = 2**16  # draws worked on at once, which then stay in the processor's cache


def rhat_and_ess(draws: Floats) -> tuple[Floats, Floats]:
    """(parameter,) each, from finite `draws` (chain, draw, parameter). NaN where a parameter never moves."""
    (chains, length, count), half = draws.shape, draws.shape[1] // 2
    size = 2 * chains * half
    scores = ndtri((1 + np.arange(2 * size - 1) / 2 - 3 / 8) / (size + 1 / 4))
    rhat, ess = np.empty((2, count))
    width = max(1, BLOCK_VALUES // size)
    for low in range(0, count, width):
        block = slice(low, low + width)
        x = draws[..., block].transpose(2, 0, 1)
        x = np.ascontiguousarray(np.concatenate([x[..., :half], x[..., length - half :]], axis=1))
        z = _normalised(x, scores)
        folded = np.abs(x - np.median(x.reshape(len(x), size), axis=1)[:, None, None])
        with np.errstate(divide="ignore", invalid="ignore"):
            rhat[block], ess[block] = np.fmax(_rhat(z), _rhat(_normalised(folded, scores))), _ess(z)
    return rhat, ess


def _normalised(x: Floats, scores: Floats) -> Floats:
    """The normal score of each draw's rank. Ties share their mean rank, so `scores` goes by half ranks."""
    size = x[0].size
    order = (np.argsort(x.reshape(-1, size)) + size * np.arange(len(x))[:, None]).ravel()
    ordered, begins = x.ravel()[order], np.ones(x.size + 1, bool)
    begins[1:-1] = ordered[1:] != ordered[:-1]
    begins[::size] = True
    edges = np.flatnonzero(begins)  # of the runs of ties
    ties, z = np.diff(edges), np.empty(x.size)
    z[order] = np.repeat(scores[2 * (edges[:-1] % size) + ties - 1], ties)
    return z.reshape(x.shape)


def _rhat(z: Floats) -> Floats:
    """sqrt((n - 1) / n + the variance of the chains' means over their mean variance), for n draws a chain."""
    between, within = z.mean(axis=2).var(axis=1, ddof=1), z.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(1 - 1 / z.shape[2] + between / within)


def _ess(z: Floats) -> Floats:
    """The draws over 1 + 2 sum rho_t. Geyer's rule sums pairs of lags while they are positive, and makes them fall."""
    (count, chains, n), means = z.shape, z.mean(axis=2)
    padded = min(size << (2 * n // size).bit_length() for size in (4, 5, 6, 7))  # quick to transform
    spectrum = np.fft.rfft(z - means[..., None], padded)
    covariance = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), padded)[:, :n] / n
    within = covariance[:, :1]
    rho = 1 - (within * n / (n - 1) - covariance) / (within + means.var(axis=1, ddof=1, keepdims=True))
    rho[:, 0] = 1.0
    most = (n - 3) // 2
    pairs = rho[:, : 2 * most + 2].reshape(count, -1, 2).sum(axis=2)
    falling = np.minimum.accumulate(pairs[:, :most], axis=1)
    rows, stop = np.arange(count), np.count_nonzero(falling > 0, axis=1)
    # The even lag of the first pair that is left out counts once.
    last = np.maximum(rho[rows, 2 * stop], np.where(pairs[rows, stop] >= 0, -np.inf, 0.0))
    time = 2 * np.maximum(falling, 0).sum(axis=1) + last - 1
    return chains * n / np.maximum(time, 1 / np.log10(chains * n))
