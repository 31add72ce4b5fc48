"""Does a fit with hidden types find and weigh every mode? Tiny problems, against a grid.

The reference shares no numerics with irlx. It plans by trying every policy, and sums over every way to give the
subjects types. Given one, the types are independent, and each has a posterior on a grid of its weights.

A problem counts only if the grid shows several modes besides those that swap the labels: in a type's weights, or for
every fifth problem in who goes with whom. The figures are ones that no swap changes: each weight's values in rising
order, its mean over the shares, and the largest share. A converged fit is wrong if a mean of those is off by 0.3 sd.
"""

import argparse
import itertools
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage, sparse
from scipy.special import expit, gammaln, log_expit, softmax
from threadpoolctl import threadpool_limits

from irlx.arrays import Floats, Ints
from scripts.tasks import quiet_fit
from scripts.worlds import World, random_moves

STATES, SEEN = 4, 2  # with two actions each
MOST_GAP, MOST_FAILURES = 0.3, 0.05
DIP, LEAST_MASS = 6.0, 0.05  # a mode has this mass, and is cut off by a fall of so many nats from the top
SIDES = {
    1: (600, 6000),
    2: (120, 600),
}  # by the features: of the grid that screens problems, and of the reference
DRAWS = 20_000


class Tiny(NamedTuple):
    world: World
    gamma: float
    types: int
    scale: float | None  # of a normal prior; None for the default
    counts: Floats  # (subjects, SEEN, 2)

    def odds(self, weights: Floats) -> Floats:
        """(m, SEEN) the log-odds of the second action, for weights (m, k). Q* is the greatest Q of any policy."""
        p, x, states, best = self.world.p, self.world.x, np.arange(STATES), np.full(1, -np.inf)
        for acts in map(np.array, itertools.product(range(2), repeat=STATES)):
            q = x + self.gamma * p @ np.linalg.solve(
                np.eye(STATES) - self.gamma * p[states, acts], x[states, acts]
            )
            best = np.maximum(best, weights @ q[:SEEN].reshape(2 * SEEN, -1).T)
        return best[:, 1::2] - best[:, ::2]

    def demos(self) -> pd.DataFrame:
        at = np.nonzero(self.counts)
        return pd.DataFrame(dict(zip(("subject", "state", "action"), at, strict=True), count=self.counts[at]))


def tiny(number: int, rng: np.random.Generator) -> Tiny:
    """The states that are seen pay little themselves, so that other plans for the rest can explain them."""
    k, types = 1 + number % 2, 3 if number % 5 == 0 else 2
    kinds, subjects = types + (number % 5 == 4), rng.integers(6, 9 if types == 3 else 11)
    x = rng.normal(size=(STATES, 2, k))
    x[:SEEN] *= rng.choice([0.03, 0.3])
    world, scale = World(random_moves(STATES, 2, 2, rng), x, np.zeros(k)), None if number % 4 < 2 else 5.0
    one = Tiny(world, float(rng.choice([0.9, 0.95])), types, scale, np.empty(0))
    odds = one.odds(rng.normal(0, 3, (kinds, k)))[np.arange(subjects) % kinds]
    visits = (rng.choice([20, 60]) * np.array([1, rng.choice([0, 0.1] if k == 1 else [0.5, 1])])).astype(int)
    second = rng.binomial(visits, expit(odds))
    return one._replace(counts=np.stack([visits - second, second], axis=-1))


def figures(weights: Floats, shares: Floats) -> Floats:
    """(draw, figure) from (draw, K, k) and (draw, K)."""
    mean = np.einsum("dj,djk->dk", shares, weights)
    return np.c_[np.sort(weights, axis=1).reshape(len(weights), -1), mean, shares.max(axis=1)]


def _subsets(size: int) -> Ints:
    return np.arange(2**size)[:, None] >> np.arange(size) & 1


class Grid:
    """Its cells are even in asinh(weight / 2), with a random point in each. `scale` (k,) is the prior's."""

    def __init__(self, one: Tiny, scale: Floats, side: int, rng: np.random.Generator) -> None:
        self.types, (m, k) = one.types, (len(one.counts), len(scale))
        self.step = 2 * np.arcsinh(scale * (3 if one.scale else 50)) / side
        cells = np.indices((side,) * k).reshape(k, -1).T - side / 2
        u, self.side = self.step * (cells + rng.random(cells.shape)), side
        squares, odds = (2 * np.sinh(u) / scale) ** 2, one.odds(2 * np.sinh(u))
        prior = (-squares / 2 if one.scale else -2.5 * np.log1p(squares / 4)).sum(axis=1)
        scores = one.counts[..., 0] @ log_expit(-odds).T + one.counts[..., 1] @ log_expit(odds).T
        self.prior = (prior + np.log(np.cosh(u)).sum(axis=1)).reshape(side, -1)
        self.scores = (scores - scores.max(axis=1, keepdims=True)).reshape(m, side, -1)
        self.margins = np.array([self._margin(axis) for axis in range(k)])  # (k, side, subset)
        self.labels = np.array(list(itertools.product(range(one.types), repeat=m)))
        member = self.labels[:, None] == np.arange(one.types)[:, None]
        self.subset, self.sizes = member @ 2 ** np.arange(m), member.sum(axis=2)  # (labelling, K)
        evidence = np.log(self.margins[0].sum(axis=0))
        self.mass = softmax(np.sum(evidence[self.subset] + gammaln(1 + self.sizes), axis=1))

    def _margin(self, axis: int) -> Floats:
        """(side, subset) prior times likelihood of each subset of the subjects, summed over the other weight."""
        prior, scores = (self.prior.T, self.scores.mT) if axis else (self.prior, self.scores)
        half = len(scores) // 2
        low, high, rows = _subsets(half), _subsets(len(scores) - half), []
        for at in np.array_split(np.arange(self.side), 1 + prior.size // 4000):
            own = scores[:, at].swapaxes(0, 1)
            logs = high @ own[:, half:], low @ own[:, :half] + prior[at, None]
            first, second = (np.exp(np.maximum(x, -330)) for x in logs)
            rows.append((first @ second.mT).reshape(len(at), -1))
        return np.concatenate(rows)

    def draws(self, rng: np.random.Generator) -> Floats:
        """Of the figures. None of them involves two different weights, so the margins suffice."""
        picked = rng.choice(len(self.mass), DRAWS, p=self.mass)
        subset, cells = self.subset[picked], np.empty((DRAWS, self.types, len(self.margins)))
        for which, (axis, margins) in itertools.product(np.unique(subset), enumerate(self.margins)):
            mass, at = margins[:, which], subset == which
            cells[at, axis] = rng.choice(self.side, at.sum(), p=mass / mass.sum())
        shares = rng.standard_gamma(1 + self.sizes[picked])
        weights = 2 * np.sinh(self.step * (cells - self.side / 2 + rng.random(cells.shape)))
        return figures(weights, shares / shares.sum(axis=1, keepdims=True))

    def weight_modes(self) -> int:
        """The most that one type has, under the likeliest labels."""
        labels, found = self.labels[self.mass.argmax()], []
        for log_density in (self.prior + self.scores[labels == j].sum(axis=0) for j in range(self.types)):
            near = ndimage.binary_dilation(log_density > log_density.max() - DIP, np.ones((3, 3)))
            mass = np.bincount(ndimage.label(near)[0].ravel(), softmax(log_density).ravel())
            found.append(int(np.sum(mass[1:] > LEAST_MASS)))
        return max(found)

    def label_modes(self) -> int:
        """Sets of likely labellings that no move of one subject, and no swap of labels, connects."""
        kept = np.flatnonzero(self.mass > self.mass.max() * np.exp(-DIP))[:2000]
        labels, groups = self.labels[kept], np.sort(self.subset[kept], axis=1)
        linked = (np.sum(labels[:, None] != labels, axis=2) <= 1) | np.all(groups[:, None] == groups, axis=2)
        part = sparse.csgraph.connected_components(linked)[1]
        return int(np.sum(np.bincount(part, self.mass[kept]) > LEAST_MASS))


class Outcome(NamedTuple):
    converged: bool
    gap: float  # the largest between means, in the reference's sd
    modes: int
    seconds: float


def check(one: Tiny, seed: int, by_labels: bool) -> Outcome:
    """The default prior's scales are taken from the fit."""
    began, rng, k = time.process_time(), np.random.default_rng(seed), one.world.x.shape[2]
    prior = one.scale and {"name": "normal", "scale": one.scale}
    keys = {"features": one.world.features(), "gamma": one.gamma, "types": one.types, "prior": prior}
    fit = quiet_fit(one.world.transitions(), one.demos(), **keys, seed=seed)
    seconds = time.process_time() - began
    scale = np.full(k, one.scale) if one.scale else np.array(list(fit.summary["prior_scale"].values()))
    grid = Grid(one, scale, SIDES[k][1], rng)
    exact, ours = (
        grid.draws(rng),
        figures(*(np.concatenate(fit.draws[name]) for name in ("weights", "shares"))),
    )
    gap = np.max(np.abs(ours.mean(axis=0) - exact.mean(axis=0)) / exact.std(axis=0))
    return Outcome(
        bool(fit.converged), float(gap), grid.label_modes() if by_labels else grid.weight_modes(), seconds
    )


def with_modes(number: int) -> list[Outcome]:
    """A coarse grid screens problems, under a guess at any default prior. The last outcome has several modes."""
    rng, by_labels, found = np.random.default_rng(number), number % 5 == 4, list[Outcome]()
    while not found or found[-1].modes < 2:
        k = (one := tiny(number, rng)).world.x.shape[2]
        grid = Grid(one, np.full(k, one.scale or 15.0), SIDES[k][0], rng)
        if (grid.label_modes() if by_labels else grid.weight_modes()) > 1:
            found.append(last := check(one, number, by_labels))
            print(
                f"{number}: {one.types} types, {k} features, {last.modes} modes, off by {last.gap:.2f} sd, "
                f"{last.seconds:.1f} s{'' if last.converged else ', NOT CONVERGED'}",
                flush=True,
            )
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=20_000)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
        each = list(pool.map(with_modes, range(options.first_seed, options.first_seed + options.problems)))
    every, failed = [x for own in each for x in own], sum(not own[-1].converged for own in each)
    gaps = np.array([x.gap for x in every if x.converged])
    print(
        f"Of {len(each)} fits with several modes, {failed} did not converge. {len(every) - len(each)} more had one."
    )
    print(
        f"{np.sum(gaps > MOST_GAP)} converged fits are wrong. The largest gap is {gaps.max(initial=0):.2f} sd."
    )
    print(f"The median fit took {np.median([x.seconds for x in every]):.1f} CPU seconds.")
    return int(np.any(gaps > MOST_GAP) or failed > MOST_FAILURES * len(each))


if __name__ == "__main__":
    sys.exit(main())
