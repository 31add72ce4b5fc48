"""Jumps of a whole population between its modes.

Subjects hold the population in its mode, and it holds them, so neither can leave alone. A jump proposes the shared
parameters x, and is judged with every subject integrated out by `mixtures`. Two kinds take turns:

- A draw from a mixture of Student's t distributions. Each part of it belongs to a mode, and r(mode | x) is their
  share of its density at x.
- A shift from one mode to the like place in another. It leaves alone the coordinates in which they agree, so it lands
  in many dimensions too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.mcmc.hamiltonian.proposal import pick
from irlx.methods.hierarchy.mixtures import Mixtures
from irlx.methods.hierarchy.shared import Constrained, Shared

APART, WIDER = 1.0, 1.6  # two modes differ in a coordinate by so many sd, or by this ratio of them


class Part(NamedTuple):
    mode: int
    share: float
    centre: Floats  # (d,)
    shape: Floats  # (d, d)


class Proposal:
    def __init__(self, parts: Sequence[Part]) -> None:
        mode, share, self.centre, shape = map(np.array, zip(*parts, strict=True))
        self.mode, self.share, self.root = mode, share / share.sum(), np.linalg.cholesky(shape)
        self.whiten, self.degrees = np.linalg.inv(self.root), self.centre.shape[1] + 3
        own = (mode == np.arange(mode.max() + 1)[:, None]) * self.share
        self.mode_share = own.sum(axis=1)
        self.middle = (own := own / self.mode_share[:, None]) @ self.centre
        squares = shape.diagonal(axis1=1, axis2=2) + (self.centre - self.middle[mode]) ** 2
        self.sd = np.sqrt(own @ squares)
        self.log_peak = np.log(self.share) - np.log(self.root.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def sample(self, rng: np.random.Generator) -> Floats:
        part, z = pick(self.share, rng.random()), rng.standard_normal(self.centre.shape[1])
        return self.centre[part] + self.root[part] @ z * (self.degrees / rng.chisquare(self.degrees)) ** 0.5

    def shift(self, x: Floats, a: int, b: int) -> tuple[Floats, float]:
        """From mode a to mode b, and the logarithm of its Jacobian. The shift from b to a undoes it."""
        (here, there), stretch = self.middle[[a, b]], self.sd[b] / self.sd[a]
        unlike = np.maximum(stretch, 1 / stretch) > WIDER
        moves = unlike | (np.abs(there - here) > APART * np.minimum(*self.sd[[a, b]]))
        stretch = stretch**unlike
        return np.where(moves, there + stretch * (x - here), x), float(np.log(stretch).sum())

    def locate(self, x: Floats) -> tuple[float, Floats]:
        """The log density, up to a constant, and r(mode | x)."""
        z = (self.whiten @ (x - self.centre)[..., None])[..., 0]
        squares = (z * z).sum(axis=1)
        log_densities = self.log_peak - (self.degrees + len(x)) / 2 * np.log1p(squares / self.degrees)
        total = np.logaddexp.reduce(log_densities)
        return float(total), np.bincount(self.mode, np.exp(log_densities - total)).astype(float)


class Landing(NamedTuple):
    x: Floats
    constrained: Constrained
    v: Floats  # (n, k)
    chances: Floats  # r(mode | x)
    log_density: float  # the estimate of the log posterior of x
    proposed: float  # the log density of the mixture


class Jumper:
    """One chain's. The first surrogates of `mixtures` are those of the modes, in order."""

    def __init__(self, shared: Shared, proposal: Proposal, mixtures: Mixtures, count: int) -> None:
        self.shared, self.proposal, self.mixtures, self.count = shared, proposal, mixtures, count
        self.favoured, self.tried, self.landed = np.zeros_like(mixtures.work.favoured), 0, 0
        self.entries: Ints = np.zeros(proposal.mode.max() + 1, np.int64)  # into each mode from another

    def _weigh(
        self, x: Floats, constrained: Constrained, rng: np.random.Generator, v: Floats | None = None
    ) -> Landing:
        proposed, chances = self.proposal.locate(x)
        self.favoured[: len(chances)] = chances
        found = self.mixtures(constrained, self.favoured, rng, v)
        log_density = constrained.log_prior + float(found.log_m.sum())
        return Landing(x, constrained, found.v, chances, log_density, proposed)

    def __call__(self, x: Floats, constrained: Constrained, v: Floats, rng: np.random.Generator) -> Landing:
        """Even if no jump lands, subjects may pass between modes of their own."""
        here = self._weigh(x, constrained, rng, v)
        for turn in range(self.count):
            with np.errstate(all="ignore"):
                there, gain = (self._draw if turn % 2 else self._shift)(here, rng)
            self.tried += 1
            if gain > -rng.exponential():
                here, self.landed = there, self.landed + 1
        return here

    def _draw(self, here: Landing, rng: np.random.Generator) -> tuple[Landing, float]:
        """A proposal, and its log Metropolis ratio."""
        if not (constrained := self.shared(x := self.proposal.sample(rng))).is_sound:
            return here, -np.inf
        there = self._weigh(x, constrained, rng)
        return there, there.log_density - here.log_density + here.proposed - there.proposed

    def _shift(self, here: Landing, rng: np.random.Generator) -> tuple[Landing, float]:
        """Likewise. It leaves a mode drawn by r(mode | x), for another drawn by its share."""
        a, share = pick(here.chances, rng.random()), self.proposal.mode_share
        others = np.delete(np.arange(len(share)), a)
        b = others[pick(share[others] / (1 - share[a]), rng.random())]
        x, log_jacobian = self.proposal.shift(here.x, a, b)
        if not (constrained := self.shared(x)).is_sound:
            return here, -np.inf
        there = self._weigh(x, constrained, rng)
        back = there.chances[b] * share[a] / (1 - share[b])
        forth = here.chances[a] * share[b] / (1 - share[a])
        return there, there.log_density - here.log_density + log_jacobian + np.log(back / forth)
