"""Estimate HMC's mass matrix from draws and their gradients.

For a normal posterior with covariance C, draws have covariance C and gradients its inverse. Their geometric mean
needs far fewer draws than either alone. We take it for each coordinate, and then for the few directions that are
still much wider or narrower than 1.
"""

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.lanes import aligned
from irlx.mcmc.hamiltonian.proposal import MixtureProposal

MAX_RANK = 64
RIDGE = 0.5
WORTH_KEEPING = 1.8  # a direction's variance, or its reciprocal


def _one_component(scale: Floats, directions: Floats, stretch: Floats) -> MixtureProposal:
    rows, nowhere = aligned((1, *directions.shape)), np.empty((0, 0))
    rows[0] = directions
    return MixtureProposal(np.ones(1), nowhere, scale[None], rows, stretch[None], np.zeros(1), nowhere, 0)


def diagonal_metric(scale: Floats) -> MixtureProposal:
    return _one_component(scale, np.empty((0, len(scale))), np.empty(0))


def full_metric(covariance: Floats) -> MixtureProposal:
    scale = np.sqrt(covariance.diagonal())
    stretch, directions = np.linalg.eigh(covariance / scale / scale[:, None])
    return _one_component(scale, directions.T, np.maximum(stretch, 1e-12))


def _centred(values: Floats) -> Floats:
    """(chain, draw, d) to rows about each chain's own mean."""
    return (values - values.mean(axis=1, keepdims=True)).reshape(-1, values.shape[-1])


def _power(matrix: Floats, *exponents: float) -> list[Floats]:
    values, vectors = np.linalg.eigh(matrix)
    return [(vectors * np.maximum(values, 1e-12) ** exponent) @ vectors.T for exponent in exponents]


def estimate_metric(x: Floats, g: Floats, old: MixtureProposal, low_rank: bool) -> MixtureProposal:
    """From positions and gradients, both (chain, draw, d)."""
    x, g = _centred(x), _centred(g)
    x_sd, g_sd = x.std(axis=0), g.std(axis=0)
    if not (x_sd.all() and g_sd.all()):
        return old
    scale = np.sqrt(x_sd / g_sd)
    if not low_rank:
        return diagonal_metric(scale)
    x, g = x / scale, g * scale
    n, d = x.shape
    span = np.linalg.qr(np.vstack([x, g]).T)[0] if d > 2 * n else None
    if span is not None:
        x, g = x @ span, g @ span
    # The ridge pulls directions that the draws have not explored towards 1.
    ridge = RIDGE * d / n * np.eye(x.shape[1])
    root, inverse_root = _power(g.T @ g / n + ridge, 0.5, -0.5)
    (middle,) = _power(root @ (x.T @ x / n + ridge) @ root, 0.5)
    stretch, vectors = np.linalg.eigh(inverse_root @ middle @ inverse_root)
    stretch = np.maximum(stretch, 1e-12)
    keep = np.argsort(-np.abs(np.log(stretch)))[:MAX_RANK]
    keep = keep[np.abs(np.log(stretch[keep])) > np.log(WORTH_KEEPING)]
    directions = vectors[:, keep] if span is None else span @ vectors[:, keep]
    return _one_component(scale, directions.T, stretch[keep])
