"""Small populations with several modes, and their posteriors on a grid. It shares no numerics with irlx.

Subjects choose whether to enter rooms, and what they take there is not seen. So unlike weights explain the same
choices, as each has its own favourite in the room. A few choices at a tap tilt the balance. Problems are drawn until
the grid shows at least two separate modes, the lesser with a tenth of the mass or more.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage, stats
from scipy.special import expit, log_expit

from irlx.arrays import Floats

KINDS = ("one feature", "two groups", "gamma inferred", "two features")
SCALE = 3.0  # of the normal prior of the mean, and so of the t(4) priors of spreads and effects
VALLEY, LESSER = 0.005, 0.1  # the density between modes, over the highest; and the second mode's least mass
REACH, SPREADS = 7.0, np.geomspace(0.01, 20, 24)


class Task(NamedTuple):
    """Door j pays `entry[j]`, and leads to room j after `delays[j]` steps. Leaving pays nothing."""

    rooms: Floats  # (doors, options, k)
    entry: Floats  # (doors + 1, k) the last door is the tap, which leads to no room
    delays: tuple[int, ...]

    def odds(self, weights: Floats, gamma: float) -> Floats:
        """(..., doors + 1) of entering, for `weights` (..., k)."""
        best = np.einsum("...k,dok->...do", weights, self.rooms).max(axis=-1) * gamma ** np.array(self.delays)
        return weights @ self.entry.T + np.concatenate([best, 0 * best[..., :1]], axis=-1)


class Doors(NamedTuple):
    kind: str
    task: Task
    gamma: float
    counts: Floats  # (subjects, doors + 1, 2) of entering and of leaving

    def tables(self) -> dict[str, pd.DataFrame]:
        """The arguments of `irlx.fit`. With two groups, they alternate."""
        task, k, rows = self.task, self.task.entry.shape[1], []
        for j, delay in enumerate([*task.delays, 0]):
            way = [*(f"hall {j}.{step}" for step in range(1, delay)), f"room {j}" if delay else "end"]
            rows += [(f"door {j}", "enter", way[0], *task.entry[j]), (f"door {j}", "leave", "end", *[0] * k)]
            rows += [(here, "walk", there, *[0] * k) for here, there in itertools.pairwise(way)]
            rows += [(way[-1], f"take {i}", "end", *x) for i, x in enumerate(task.rooms[j] if delay else ())]
        pairs = pd.DataFrame(rows, columns=["state", "action", "next_state", *(f"x{j}" for j in range(k))])
        who, door, action = np.nonzero(self.counts)
        demos = {
            "subject": who,
            "state": [f"door {j}" for j in door],
            "action": np.array(["enter", "leave"])[action],
        }
        found = {
            "transitions": pairs.iloc[:, :3].assign(probability=1.0),
            "features": pairs.drop(columns="next_state"),
            "demos": pd.DataFrame(demos).assign(count=self.counts[who, door, action]),
        }
        if self.kind == "two groups":
            n = len(self.counts)
            found["subjects"] = pd.DataFrame({"subject": range(n), "group": np.resize(["a", "b"], n)})
        return found


class Exact(NamedTuple):
    marginals: dict[str, tuple[Floats, Floats]]  # each parameter's rising values, and their probabilities
    modes: Floats  # their masses, the largest first
    edge: float  # the mass near the grid's ends


def _draw(kind: str, rng: np.random.Generator) -> Doors:
    k, delays = (
        1 + (kind == "two features"),
        {"gamma inferred": (1, 3), "two features": (1, 1)}.get(kind, (1,)),
    )
    if k == 1:
        rooms = np.tile(rng.uniform(0.6, 1.6, (2, 1)) * [[1], [-1]], (len(delays), 1, 1))
    else:
        rooms = rng.normal(size=(2, 3, 2))
    entry = np.r_[rng.normal(0, 0.3 * (k - 1), (len(delays), k)), rng.normal(0, 0.2, (1, k))]
    n = int(rng.choice([4, 8, 12] if k == 2 else [6, 12, 20, 40]))
    weights = rng.normal(0, 1.5, k) + rng.choice([0.05, 0.15, 0.4]) * rng.normal(size=(n, k))
    if kind == "two groups":
        weights[1::2] += rng.normal(0, 1.5)
    task, gamma = Task(rooms, entry, delays), rng.uniform(0.6, 0.98)
    tries = np.c_[np.full((n, len(delays)), rng.choice([20, 50, 100])), rng.poisson(5 / n, n)]
    entered = rng.binomial(tries, expit(task.odds(weights, gamma)))
    return Doors(kind, task, gamma, np.stack([entered, tries - entered], axis=-1))


def _likelihoods(doors: Doors, weights: Floats, gamma: float) -> Floats:
    """(subjects, ...) logarithms."""
    odds = doors.task.odds(weights, gamma)
    return np.einsum("nda,a...d->n...", doors.counts, log_expit(np.stack([odds, -odds])), optimize=True)


def _masses(density: Floats) -> Floats:
    labels, count = ndimage.label(density > VALLEY * density.max(), np.ones([3] * density.ndim))
    return np.sort(np.r_[ndimage.sum(density, labels, np.arange(1, count + 1)), 0])[::-1] / density.sum()


def exact(doors: Doors, fineness: int = 1) -> Exact:
    """Each subject's weights are summed over an even grid, for each mean on it and each of SPREADS."""
    two = doors.kind == "two features"
    w = np.linspace(-REACH, REACH, (140 if two else 280) * fineness + 1)
    spreads = np.geomspace(SPREADS[0], SPREADS[-1], (len(SPREADS) - 1) * fineness * (1 if two else 3) + 1)
    spread_prior = np.diff(stats.t.cdf(np.r_[0, np.sqrt(spreads[1:] * spreads[:-1]), np.inf] / SCALE, 4))
    kernel = np.exp(-0.5 * ((w - w[:, None, None]) / spreads[:, None]) ** 2)  # (mean, spread, w)
    kernel /= np.maximum(kernel[len(w) // 2].sum(axis=-1), np.sqrt(2 * np.pi) * spreads / (w[1] - w[0]))[
        :, None
    ]
    prior = np.outer(stats.norm.pdf(w / SCALE), spread_prior)

    def each_subject(gamma: float) -> Floats:
        """(subjects, mean, spread) logarithms, with one feature."""
        log_densities = _likelihoods(doors, w[:, None], gamma)
        top = log_densities.max(axis=1)[:, None, None]
        return np.log(np.tensordot(np.exp(log_densities - top[:, 0]), kernel, (1, 2)) + 1e-300) + top

    if two:
        log_densities = _likelihoods(doors, np.stack(np.meshgrid(w, w, indexing="ij"), axis=-1), doors.gamma)
        own = np.exp(log_densities - log_densities.max(axis=(1, 2), keepdims=True))
        # Only the means and spreads that suit every subject's marginals need to be crossed.
        bounds = [np.log(np.tensordot(own.max(axis), kernel, (1, 2)) + 1e-300).sum(axis=0) for axis in (2, 1)]
        first, second = (np.nonzero(x + np.log(prior) > np.max(x + np.log(prior)) - 25) for x in bounds)
        joint = np.outer(prior[first], prior[second])
        for one in own:
            joint *= kernel[first] @ one @ kernel[second].T
        means = np.eye(len(w))[first[0]].T @ joint @ np.eye(len(w))[second[0]]
        found = {"x0": (w, means.sum(axis=1)), "x1": (w, means.sum(axis=0))}
        for j, (_, at) in enumerate((first, second)):
            found[f"spread of x{j}"] = spreads, np.bincount(at, joint.sum(axis=1 - j), len(spreads))
        beyond = max(own[:, [0, -1]].max(), own[:, :, [0, -1]].max())
    elif doors.kind == "two groups":
        log_densities = each_subject(doors.gamma)
        a, b = (np.exp((x := log_densities[j::2].sum(axis=0)) - x.max()) for j in range(2))
        priors = stats.norm.pdf((w + w[:, None]) / 2 / SCALE) * stats.t.pdf((w - w[:, None]) / SCALE, 4)
        means, (row, column) = priors * ((a * spread_prior) @ b.T), np.indices(priors.shape).reshape(2, -1)
        halves = np.linspace(-REACH, REACH, 2 * len(w) - 1)
        found = {
            "x0": (halves, np.bincount(row + column, means.ravel())),
            "group=b of x0": (2 * halves, np.bincount(column - row + len(w) - 1, means.ravel())),
            "spread of x0": (spreads, spread_prior * np.sum(a * (priors @ b), axis=0)),
        }
    else:
        edges = (
            1 - np.linspace(1, 0, 80 * fineness + 1) ** 2
        )  # closer near 1, where the posterior can pile up
        gammas, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        if doors.kind != "gamma inferred":
            gammas, widths = np.array([doors.gamma]), np.ones(1)
        log_densities = np.array([each_subject(gamma).sum(axis=0) for gamma in gammas])
        joint = widths[:, None, None] * prior * np.exp(log_densities - log_densities.max())
        means = joint.sum(axis=(0, 2))
        found = {"x0": (w, means), "spread of x0": (spreads, joint.sum(axis=(0, 1)))}
        found |= {"gamma": (gammas, joint.sum(axis=(1, 2)))} if len(gammas) > 1 else {}
    if not two:
        log_densities = _likelihoods(doors, w[:, None], doors.gamma)
        beyond = np.exp(log_densities[:, [0, -1]] - log_densities.max(axis=1, keepdims=True)).max()
    far = np.any(np.abs(w[np.indices(means.shape)]) > REACH - 2, axis=0)
    marginals: dict[str, tuple[Floats, Floats]] = {
        name: (x, mass / mass.sum()) for name, (x, mass) in found.items()
    }
    return Exact(marginals, _masses(means), max(means[far].sum() / means.sum(), beyond / 50))


def doors_problem(seed: int) -> tuple[Doors, Exact]:
    """The kinds come in turn. No fit has a say in which problems are kept."""
    kind, rng = KINDS[seed % len(KINDS)], np.random.default_rng(seed)
    w = np.linspace(-REACH, REACH, 71)
    plane = np.stack(np.meshgrid(w, w), axis=-1)
    while True:
        doors = _draw(kind, rng)
        if kind == "two features":  # whose grid is dear, so first look at an average subject
            log_densities = _likelihoods(doors, plane, doors.gamma).mean(axis=0)
            if _masses(np.exp(log_densities - log_densities.max()))[1] < LESSER:
                continue
        if (found := exact(doors)).modes[1] >= LESSER and found.edge < 1e-3:
            return doors, found
