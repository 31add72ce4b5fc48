"""Clustered errors that count the clusters behind each weight (Bell and McCaffrey 2002).

Take coordinates in which the information is the identity. Cluster g holds the part L_g of it, its leverage, and has
the score s_g. A weight's error is c . sum s_g. The fit absorbs part of each score, so the sandwich uses

    a_g = (I - L_g)^-1/2 c,      variance = sum (a_g . s_g)^2,

which is unbiased if the model is right (CR2). Its degrees of freedom are tr(K)^2 / tr(K^2), where

    K_gh = [g = h] a_g' L_g a_g - (L_g a_g) . (L_h a_h).

They are G - 1 for G like clusters, and near 1 where one or two inform the weight. What a single cluster informs
leaves no residual at all, so with few degrees of freedom the variance is never below the Hessian's.
"""

import numpy as np
from scipy import sparse

from irlx.arrays import Floats
from irlx.mdp.dynamics import Dynamics
from irlx.model.geometry.peaks import invert
from irlx.model.geometry.surface import VALUES_AT_ONCE, Local

FEW = 9  # degrees of freedom, below which the Hessian sets a floor
EXACT_UP_TO = 10_000_000  # clusters times weights squared
ABSORBED = 1e-8  # the least share of a score that is taken to be left


def clustered(
    dynamics: Dynamics, counts: sparse.csr_array, local: Local, errors: Floats, hessian: Floats, ridge: float
) -> tuple[Floats, Floats]:
    """The covariance (k, k) and degrees of freedom (k,), for the clusters' `counts` (G, n).

    `errors` (k, m) takes a score to the weights, of covariance `hessian`.
    """
    counts = counts[np.flatnonzero(counts.sum(axis=1))]
    groups, k = counts.shape[0], len(errors)
    states = dynamics.policy_matrix(np.ones(dynamics.n_pairs))
    expected = counts @ states.T @ dynamics.policy_matrix(dynamics.normalise(local.expected))
    small = groups * k * k <= EXACT_UP_TO and k * k * dynamics.n_pairs <= 100 * EXACT_UP_TO
    covariance, squares = (_exact if small else _by_weight)(counts, expected, local, errors, ridge)
    covariance += ridge * errors @ errors.T
    df = np.clip(1 / np.maximum(squares, 1e-300), 1, max(groups - 1, 1)).round(1)
    lacking = np.where(df < FEW, hessian.diagonal() - covariance.diagonal(), 0).clip(0)
    share = np.sqrt(lacking / np.maximum(hessian.diagonal(), 1e-300))
    return covariance + share[:, None] * hessian * share, df


def _scores(counts: sparse.csr_array, jacobian: Floats, part: slice = slice(None)) -> Floats:
    """(G, m) about their mean, which a penalty keeps from 0."""
    return counts[part] @ jacobian.T - jacobian @ counts.sum(axis=0) / counts.shape[0]


def _exact(
    counts: sparse.csr_array, expected: sparse.csr_array, local: Local, errors: Floats, ridge: float
) -> tuple[Floats, Floats]:
    """The sandwich (k, k), and 1 over the degrees of freedom (k,)."""
    m = len(local.jacobian)
    information = local.jacobian * local.expected @ local.jacobian.T + ridge * np.eye(m)
    root = np.linalg.cholesky(invert(information, np.zeros(m))[0])
    jacobian, c = root.T @ local.jacobian, np.linalg.solve(root, errors.T)
    leverage, axes = np.linalg.eigh(np.stack([expected @ (jacobian * row).T for row in jacobian], axis=1))
    left = np.where(leverage < 1 - ABSORBED, 1 - leverage, np.inf)[..., None]
    own = axes.swapaxes(1, 2) @ c  # (G, m, k) along each cluster's axes
    a = own / np.sqrt(left)
    parts = np.einsum("gi,gij,gjk->gk", _scores(counts, jacobian), axes, a, optimize=True)
    pulled = (axes @ (leverage[..., None] * a)).T  # (k, m, G) L_g a_g
    diagonal = np.sum(leverage[..., None] * own**2, axis=1)  # with what a cluster alone informs
    gram = pulled @ pulled.swapaxes(1, 2)
    apart = np.sum(gram**2, axis=(1, 2)) - np.sum(np.sum(pulled**2, axis=1) ** 2, axis=1)
    squared_trace = np.maximum(np.sum(c**2, axis=0) ** 2, 1e-300)
    return parts.T @ parts, (np.sum(diagonal**2, axis=0) + apart) / squared_trace


def _by_weight(
    counts: sparse.csr_array, expected: sparse.csr_array, local: Local, errors: Floats, ridge: float
) -> tuple[Floats, Floats]:
    """Likewise, with a cluster's share of each weight's variance standing in for its leverage."""
    influence, k = errors @ local.jacobian, len(errors)
    variance = influence**2 @ local.expected + ridge * np.sum(errors**2, axis=1) + 1e-300
    covariance, sums, step = np.zeros((k, k)), np.zeros((3, k)), max(1, VALUES_AT_ONCE // k)
    for begin in range(0, counts.shape[0], step):
        part = slice(begin, begin + step)
        leverage = np.minimum(expected[part] @ (influence**2).T / variance, 1 - ABSORBED)
        parts, pulled = _scores(counts, influence, part) / np.sqrt(1 - leverage), leverage**2 / (1 - leverage)
        covariance += parts.T @ parts
        sums += np.sum([leverage**2, pulled, pulled**2], axis=1)
    return covariance, sums[0] + (sums[1] ** 2 - sums[2]).clip(0)
