"""Widen a posterior under sampling weights, which takes each weight for that many observations.

With V its covariance, psi the covariance over the draws of the parameters with one observation's log-likelihood is V
times that one's score (Giordano and Broderick 2023). So no gradient is needed for the sandwich, which is the sum over
the clusters of (sum of weight * psi)^2. To that comes the prior's share of V, which is V less the sum of weight
* psi^2.
The draws are then stretched about their mean to have that covariance (Williams and Savitsky 2021), and never narrowed.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from irlx.arrays import Floats
from irlx.mcmc.posterior import Posterior
from irlx.model.generative import GenerativeModel
from irlx.model.problem import Problem
from irlx.model.transition_uncertainty import links

MOST_DRAWS, FEWEST_DRAWS, WORK = 2000, 300, 2e8  # the latter in outcomes, over all draws
DRAWS_EACH = 15  # for each parameter. With fewer, each is stretched alone


def _sums(problem: Problem) -> tuple[sparse.csr_array, Floats]:
    """(clusters, outcomes) whose square gives the sandwich, and (outcomes,) the weighted counts."""
    assert problem.decisions
    seen, parts = problem.observations(), [(problem.decisions.weight, problem.decisions.count)]
    parts += [(kind.weight, kind.counts) for kind in problem.owned]
    weight = np.concatenate([np.ones(len(count)) if own is None else own for own, count in parts])
    if len(seen.subjects) > 1:
        return seen.counts("subject"), seen.counts()
    # A counted row is so many clusters of one.
    alone = np.bincount(seen.episode)[seen.episode] == 1
    return replace(seen, count=np.where(alone, np.sqrt(seen.count * weight), seen.count)).counts(
        "episode"
    ), seen.counts()


def widened(problem: Problem, posterior: Posterior) -> Posterior:
    """Of one agent."""
    draws, model = posterior.pooled, GenerativeModel(problem)
    names = [block.name for block in problem.parameters.blocks if block.free]
    parts = [links(problem, name)[0](draws[name]).reshape(len(draws[name]), -1) for name in names]
    x, (clusters, counts) = np.hstack(parts), _sums(problem)
    size = min(len(x), int(np.clip(WORK // len(counts), FEWEST_DRAWS, MOST_DRAWS)))
    rows, seen = np.linspace(0, len(x) - 1, size).astype(int), np.flatnonzero(counts)
    centred, jointly = x[rows] - x[rows].mean(axis=0), size >= DRAWS_EACH * x.shape[1]
    sd = centred.std(axis=0) + 1e-300
    root = (
        np.linalg.cholesky(np.cov((centred / sd).T, ddof=0) + 1e-10 * np.eye(len(sd)))
        if jointly
        else np.ones(1)
    )
    z = np.linalg.solve(root, (centred / sd).T).T if jointly else centred / sd
    each = model.each_draw({name: own[rows] for name, own in draws.items()})
    logs = (log_chances[0, seen] for _, log_chances in each)
    psi = np.zeros((len(seen), len(sd)))
    for begin in range(0, size, 50):
        psi += np.array([next(logs) for _ in z[begin : begin + 50]]).T @ z[begin : begin + 50] / size
    sums, moved = clusters[:, seen] @ psi, (x - x.mean(axis=0)) / sd
    if jointly:
        sizes, vectors = np.linalg.eigh(np.eye(len(sd)) - psi.T * counts[seen] @ psi)
        sizes, vectors = np.linalg.eigh(sums.T @ sums + vectors * sizes.clip(0) @ vectors.T)
        moved = np.linalg.solve(root, moved.T).T @ (vectors * np.sqrt(sizes.clip(1)) @ vectors.T) @ root.T
    else:
        moved *= np.sqrt(np.maximum(np.sum(sums**2, axis=0) + (1 - counts[seen] @ psi**2).clip(0), 1))
    columns = np.split(x.mean(axis=0) + sd * moved, np.cumsum([part.shape[1] for part in parts])[:-1], axis=1)
    new = {
        name: links(problem, name)[1](own).reshape(draws[name].shape)
        for name, own in zip(names, columns, strict=True)
    }
    if problem.planner.loops.any():
        finite = problem.finite(draws | new)
        new = {name: np.where(finite, own.T, draws[name].T).T for name, own in new.items()}
    return replace(
        posterior,
        draws=posterior.draws | {name: own.reshape(posterior.draws[name].shape) for name, own in new.items()},
        mean=posterior.mean | {name: own.mean(axis=0) for name, own in new.items()},
        sd=posterior.sd | {name: own.std(axis=0) for name, own in new.items()},
        p_optimal=None,
    )
