"""The maximum of the likelihood of comparisons alone, which is concave in the weights and log(nu)."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from irlx.arrays import Bools, Floats
from irlx.model.comparisons import Comparisons, log_chances

STEPS, FLAT, ENDLESS = 60, 1e-11, 1e-7  # the latter two in curvature, relative to that at even odds


class Maximum(NamedTuple):
    """Of k weights, and then log(nu). With no ties, that has no score."""

    x: Floats  # (k + 1,)
    scores: sparse.csr_array  # (m, k + 1) of one such answer
    spread: Floats  # (k + 1, k + 1) the pseudo-inverse of minus the Hessian
    flat: Floats  # (k + 1, f) directions in which nothing changes
    endless: Bools  # (k + 1,) which have no finite maximum


def maximise(evidence: Comparisons, eta: float) -> Maximum:
    gaps, counts, k = eta * evidence.gaps, evidence.counts, evidence.gaps.shape[1]
    tie = np.zeros(len(counts), bool) if evidence.tie is None else evidence.tie

    def chances(x: Floats, side: int, tied: Bools | bool) -> Floats:
        return log_chances(side * (gaps @ x[:k]), np.exp(x[k]) * evidence.has_ties, tied)

    def local(x: Floats) -> tuple[Floats, Floats, Floats]:
        """The derivatives by each lead and by log(nu), and minus the Hessian."""
        win, lose, level = (np.exp(chances(x, *one)) for one in ((1, False), (-1, False), (1, True)))
        mean, hessian = (win - lose) / 2, np.empty((k + 1, k + 1))
        variance = win * lose + level * (win + lose) / 4
        hessian[:k, :k] = (gaps.T @ gaps.multiply((counts * variance)[:, None])).toarray()
        hessian[k, :k] = hessian[:k, k] = -(counts * mean * level) @ gaps
        hessian[k, k] = counts @ (level * (1 - level)) * evidence.has_ties
        return ~tie / 2 - mean, (tie - level) * evidence.has_ties, hessian

    # In a basis that whitens the curvature at 0, a direction without any has none anywhere.
    x = np.zeros(k + 1)
    unit = 1 / np.sqrt((first := local(x)[2]).diagonal() + (first.diagonal() == 0))
    sizes, vectors = np.linalg.eigh(first * unit * unit[:, None])
    seen = sizes > FLAT * sizes.max()
    basis, flat = unit[:, None] * vectors[:, seen] / np.sqrt(sizes[seen]), unit[:, None] * vectors[:, ~seen]
    flat, height = np.linalg.qr(flat).Q, counts @ chances(x, 1, tie)
    basis -= flat @ (flat.T @ basis)
    for _ in range(STEPS):
        by_lead, by_nu, hessian = local(x)
        gradient, curvature = np.r_[(counts * by_lead) @ gaps, counts @ by_nu], basis.T @ hessian @ basis
        step = basis @ np.linalg.solve(curvature + 1e-14 * np.eye(len(curvature)), gradient @ basis)
        if gradient @ step < 1e-10:
            break
        while (higher := counts @ chances(x + step, 1, tie)) < height - 1e-9 * abs(height):
            step /= 2
        x, height = x + step, higher
    sizes, vectors = np.linalg.eigh(curvature)
    finite, directions = sizes > ENDLESS, basis @ vectors
    away = np.abs(directions[:, ~finite] / unit[:, None])
    scores = sparse.hstack([gaps.multiply(by_lead[:, None]), by_nu[:, None]], format="csr")
    spread = directions[:, finite] / sizes[finite] @ directions[:, finite].T
    return Maximum(x, scores, spread, flat, (away > 0.01 * away.max(axis=0)).any(axis=1))
