"""Show that a density has one peak that matters, at a small part of the cost of tempering.

Climbs from scattered places find the highest peak. Many more places are then asked for their gradient alone. One that
slopes away from that peak lies beyond a valley or round a bend, and is climbed from too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from irlx.arrays import Bools, Floats
from irlx.mcmc.driver import Driver
from irlx.mcmc.hamiltonian.chain import HamiltonianChain, parts
from irlx.mcmc.hamiltonian.climb import Ascent, ascend, measured
from irlx.mcmc.hamiltonian.laplace import Adapted, Laplace
from irlx.mcmc.hamiltonian.tempering import evaluated, particles_for

CLIMBS, MORE_EACH, MOST_CLIMBS = 10, 1, 24  # more for each dimension
FURTHER_CLIMBS = 10
ARRIVE = 2 / 3  # the least share of the climbs that must reach the peak
WITHIN = 12.0  # standard deviations, beyond those of a typical draw
HEAVY, HEAVIEST = 1.5, 3.5  # nats by which the weight of a point on a climb passes the mean weight
MOST_TAILS = 3
LOOKED_AT, LEAST_FALL = (6.0, 20.0), 25.0  # standard deviations, and nats at the last of them
SIZES = 1.5 ** np.arange(40)  # along a ray, in the prior's units
NEGLIGIBLE = 10.0  # nats


def _from_each(driver: Driver, chains: Sequence[HamiltonianChain], starts: Floats) -> list[Ascent]:
    found: dict[int, Ascent] = {}

    def climb_share(index: int) -> None:
        for j in range(index, len(starts), len(chains)):
            if not driver.stopped and np.isfinite((point := chains[index].at(starts[j]))[starts.shape[1]]):
                found[j] = ascend(chains[index], point)
                driver.context.progress(len(found), len(starts), "climbing")

    driver.for_each(climb_share)
    return [found[j] for j in sorted(found)]


class Peak(NamedTuple):
    top: Ascent
    passed: Floats  # (m, d + 1) every place of the search, with its log density
    has_tails: bool  # far longer than a normal's, as where the data leave a weight to its prior

    @classmethod
    def of(cls, chain: HamiltonianChain, top: Ascent, points: list[Floats]) -> "Peak":
        """It also looks out along each axis."""
        axes, d = Laplace(top.peak, top.covariance).root.T, len(top.peak)
        x = top.peak + np.vstack([sd * side * axes for sd in LOOKED_AT for side in (1, -1)])
        log_density = np.fmax(chain.density.at_each(chain.evaluate, x)[0], -np.inf)
        passed = np.vstack([np.c_[x, log_density], *(some[:, : d + 1] for some in points)])
        return cls(top, passed, bool(log_density[-2 * d :].max() > top.log_density - LEAST_FALL))

    def is_near(self, x: Floats) -> Bools:
        standard = Laplace(self.top.peak, self.top.covariance).standard(x)
        return np.linalg.norm(standard, axis=-1) < x.shape[-1] ** 0.5 + WITHIN

    def cover(self, fit: Adapted) -> bool:
        """Stretch the proposal along any long tail that a climb came up.

        False if one passed a place that is still too high for it, such as a shelf or a lower peak.
        """
        x, log_density = self.passed[:, :-1], self.passed[:, -1]
        for left in reversed(range(1 + MOST_TAILS)):
            excess = log_density - fit.laplace.log_density(x) - fit.log_mass
            if not (left and excess.max() > HEAVY and self.is_near(x[excess.argmax()])):
                break
            fit.laplace.reach(x[excess.argmax()])
        return bool(excess.max() < HEAVIEST)


def main_peak(driver: Driver, chains: Sequence[HamiltonianChain], rng: np.random.Generator) -> Peak | None:
    """None if the climbs disagree."""
    density, d = chains[0].density, chains[0].density.dimension
    if density.concave:
        top = _of_concave(driver, chains[0])
        return top and Peak.of(chains[0], top, [top.path])
    count = len(chains) if density.expensive else min(CLIMBS + MORE_EACH * d, MOST_CLIMBS)
    if not (climbs := _from_each(driver, chains, density.guesses(count, rng))):
        return None
    top, seen, ends = _highest(climbs), [], np.array([one.peak for one in climbs])
    if not density.expensive:
        points = evaluated(driver, chains, density.guesses(particles_for(density), rng))
        seen = [points := points[np.isfinite(points[:, d])]]
        x, log_density, gradient, _ = parts(points, d)
        away = np.flatnonzero(np.vecdot(gradient, top.peak - x) <= 0)
        # The highest of them, and any others.
        away, half = away[np.argsort(-log_density[away])], FURTHER_CLIMBS // 2
        further = x[np.r_[away[:half], rng.permutation(away[half:])[:half]]]
        climbs += _from_each(driver, chains, np.vstack([further, _beyond(chains[0], top.peak)]))
    peak = Peak.of(chains[0], measured(chains[0], _highest(climbs)), [*seen, *(one.path for one in climbs)])
    return peak if peak.is_near(ends).mean() >= ARRIVE else None


def _highest(climbs: list[Ascent]) -> Ascent:
    return max(climbs, key=lambda one: one.log_density)


def _beyond(chain: HamiltonianChain, peak: Floats) -> Floats:
    """(0 or 1, d) where the density last rises again, on the ray from the prior's centre through `peak`.

    A prior with heavy tails can hold one mode while the data hold another, further out along their pull.
    """
    ray = peak + SIZES[:, None] * peak / (np.linalg.norm(peak) + 1e-300)
    log_densities = np.fmax(chain.density.at_each(chain.evaluate, ray)[0], -1e300)
    return ray[1 + np.flatnonzero(np.diff(log_densities) > 0)[-1:]]


def _of_concave(driver: Driver, chain: HamiltonianChain) -> Ascent | None:
    driver.context.progress(0, 1, "climbing")
    d = chain.density.dimension
    centre = chain.at(np.zeros(d))
    top = measured(chain, ascend(chain, centre if np.isfinite(centre[d]) else chain.point))
    if not len(beyond := _beyond(chain, top.peak)):
        return top
    outer = measured(chain, ascend(chain, chain.at(beyond[0])))
    lead = outer.log_mass - top.log_mass
    return None if abs(lead) < NEGLIGIBLE else outer if lead > 0 else top
