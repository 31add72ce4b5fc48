"""Fit a proposal to points of a density and their gradients."""

import numpy as np

from irlx.arrays import Floats
from irlx.mcmc.hamiltonian.proposal import MixtureProposal

MOST_COMPONENTS = 16
ROUNDS = 5  # of expectation-maximisation


def spread_out(x: Floats, count: int, rng: np.random.Generator) -> tuple[list[int], Floats]:
    """Rows of x (N, d) picked as k-means++ does, which favours outlying clusters, and (count, N) distances."""
    picks: list[int] = []
    distances, nearest = [], np.full(len(x), np.inf)
    x = np.ascontiguousarray(x.T)
    for _ in range(count):
        total = np.cumsum(nearest if picks else np.ones(len(nearest)))
        picks.append(int(np.searchsorted(total, rng.random() * total[-1])))
        distances.append(np.sum((x - x[:, picks[-1], None]) ** 2, axis=0))
        nearest = np.minimum(nearest, distances[-1])
    return picks, np.array(distances)


def _products(x: Floats) -> Floats:
    """(N, d * d) each row's outer product."""
    return (x[:, :, None] * x[:, None]).reshape(len(x), -1)


def fit_proposal(x: Floats, g: Floats, rng: np.random.Generator) -> MixtureProposal:
    """A normal mixture for the points x (N, d), where the log density has the gradients g.

    The gradients' second moment estimates a precision. It stands in for d + 1 more points in each component, which
    keeps a component with few points from collapsing without making a thin ridge any thicker.
    """
    (n, d), middle, sd = x.shape, x.mean(axis=0), x.std(axis=0) + 1e-12
    x, g = (x - middle) / sd, g * sd
    distances = spread_out(x, int(np.clip(n // (d * d + 50), 1, MOST_COMPONENTS)), rng)[1]
    member = 1.0 * (distances.argmin(axis=0) == np.arange(len(distances))[:, None])  # (K, N)
    terms, scores = np.column_stack([np.ones(n), x, _products(x)]), _products(np.clip(g, -1e6, 1e6))
    for left in reversed(range(ROUNDS if len(member) > 1 else 1)):
        member = member[member.sum(axis=1) > 0.5]
        count = member.sum(axis=1)[:, None, None]
        moments = member @ terms / count[:, 0]
        centre = moments[:, 1 : d + 1]
        scatter = (moments[:, d + 1 :] - _products(centre)).reshape(-1, d, d)
        guess = np.linalg.inv((member @ scores).reshape(-1, d, d) / count + np.eye(d))
        shape = (count * scatter + (d + 1) * guess) / (count + d + 1)
        scale = np.sqrt(np.maximum(np.einsum("kii->ki", shape), 1e-14))
        stretch, vectors = np.linalg.eigh(shape / scale[:, :, None] / scale[:, None])
        stretch = np.maximum(stretch, 1e-12)
        root = vectors / scale[:, :, None] / np.sqrt(stretch)[:, None]
        log_volume = np.log(scale).sum(axis=1) + np.log(stretch).sum(axis=1) / 2
        if left:
            precision = root @ root.mT
            pull = np.einsum("kij,kj->ki", precision, centre)
            log_density = np.log(count.ravel()) - log_volume - np.sum(pull * centre, axis=1) / 2
            log_member = np.column_stack([log_density, pull, -precision.reshape(-1, d * d) / 2]) @ terms.T
            log_member -= log_member.max(axis=0)
            member = np.exp(np.maximum(log_member, -40), dtype=np.float32).astype(float)
            member /= member.sum(axis=0)
    share = count.ravel() + 0.1 * n / len(count)  # a light component still gets proposals
    share, centre = share / share.sum(), middle + sd * centre
    root = root / sd[:, None]  # (K, d, d) its columns map x - centre to standard coordinates
    whiten = np.ascontiguousarray(np.hstack(list(np.concatenate([root, -centre[:, None] @ root], axis=1))))
    log_peak = np.log(share) - log_volume
    return MixtureProposal(share, centre, sd * scale, vectors.mT.copy(), stretch, log_peak, whiten, d + 3)
