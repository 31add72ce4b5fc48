"""Find a density's modes and their weights by sequential Monte Carlo.

Particles from a standard normal pass through density^h * normal^(1 - h) as the heat h rises from 0 to 1. At each
rise they are reweighted and resampled, a proposal is fitted to them, and each takes the chains' own transition.
"""

from collections.abc import Sequence

import numpy as np

from irlx.arrays import Floats
from irlx.mcmc.density import Density
from irlx.mcmc.driver import Driver
from irlx.mcmc.hamiltonian.chain import TIME, HamiltonianChain, parts
from irlx.mcmc.hamiltonian.fit_proposal import fit_proposal
from irlx.mcmc.hamiltonian.transitions import Moves
from irlx.mcmc.resampling import resampled

FEWEST, MOST = 120, 2000  # particles
WORK = 4e6  # particles times the cost of a gradient, which only FEWEST overrules
KEPT = 0.6  # the share of the effective sample size that a rise keeps
MOST_RISES = 300
JUMPS, LEAPS = 2, 16
REDRAWS = 50  # of the particles that fall where the density is 0


def particles_for(density: Density) -> int:
    """Fewer in many dimensions, where few jumps land and more particles add little."""
    d = density.dimension
    return int(np.clip(WORK * min(1, 20 / d) ** 2 / density.cost, FEWEST + 2 * d, min(MOST, 500 + 200 * d)))


def _rise(gain: Floats, most: float) -> float:
    """The largest rise up to `most` whose weights exp(rise * gain) keep KEPT of the effective sample size."""
    gain, low, high = gain[np.isfinite(gain)] - gain.max(), most * 1e-30, most
    rise = high
    for _ in range(12):
        weight = np.exp(rise * gain)
        low, high = (rise, high) if weight.sum() ** 2 >= KEPT * len(gain) * (weight @ weight) else (low, rise)
        if low == most:
            break
        rise = np.sqrt(low * high)
    return float(low)


def move_particles(driver: Driver, chains: Sequence[HamiltonianChain], points: Floats, moves: Moves) -> None:
    """Each chain moves its own share of the particles, so threads change nothing."""

    def move_share(index: int) -> None:
        chain, share = chains[index], np.array_split(points, len(chains))[index]
        chain.moves, size = moves, chain.chunk
        for begin in range(0, len(share), size):
            if not driver.stopped:
                chain.move(share[begin : begin + size])

    driver.for_each(move_share)


def evaluated(driver: Driver, chains: Sequence[HamiltonianChain], x: Floats) -> Floats:
    """The points with the coordinates x (n, d)."""
    points = np.pad(x, [(0, 0), (0, len(chains[0].point) - x.shape[1])])
    move_particles(driver, chains, points, Moves(0.0, 0, TIME, 0, 0.0, 0.0))
    return points


def _scatter(driver: Driver, chains: Sequence[HamiltonianChain], rng: np.random.Generator) -> Floats | None:
    """Points of the standard normal where the density is not 0, or None if those are too rare."""
    n, d = particles_for(chains[0].density), chains[0].density.dimension
    kept = np.empty((0, len(chains[0].point)))
    for done in range(1, REDRAWS + 1):
        points = evaluated(driver, chains, rng.standard_normal((n, d)))
        kept = np.concatenate([kept, points[np.isfinite(points[:, d])]])
        if len(kept) >= n or len(kept) * REDRAWS < n * done / 2:
            break
    return kept[:n] if len(kept) >= n / 2 else None


def temper(driver: Driver, chains: Sequence[HamiltonianChain], rng: np.random.Generator) -> Floats | None:
    """Equally weighted points of the density. The chains lend their moves, and stay where they are."""
    if (points := _scatter(driver, chains, rng)) is None:
        return None
    n, d = len(points), chains[0].density.dimension
    # In a plane a proposal covers all. Beyond it, trajectories must find the thin arms that no component has yet.
    heat, step, fewest_leaps, settling = 0.0, d**-0.25, 4 * (d > 2), 4 if d > 2 else 1
    leaps = fewest_leaps
    for left in reversed(range(MOST_RISES)):
        driver.context.progress(int(100 * heat), 100, "searching for modes")
        x, log_density, _, _ = parts(points, d)
        gain = np.nan_to_num(log_density + np.sum(x**2, axis=1) / 2, nan=-np.inf, neginf=-np.inf)
        rise = _rise(gain, 1 - heat) if left > settling and heat < 1 else 1 - heat
        settling, heat = settling - (heat == 1), 1.0 if rise == 1 - heat else heat + rise
        points = points[resampled(np.exp(max(rise, 1e-300) * (gain - gain.max())), n, rng)]
        x, _, gradient, _ = parts(points, d)
        proposal = fit_proposal(x, heat * gradient - (1 - heat) * x, rng)
        for chain in chains:
            chain.use(proposal, step)
        move_particles(driver, chains, points, Moves(heat, JUMPS, TIME / 2, leaps, 0.65, 0.0))
        step = float(np.median([chain.state.step for chain in chains]))
        # Where few jumps land, the trajectories must do the mixing.
        leaps = fewest_leaps if np.mean([chain.landing_rate for chain in chains]) > 0.4 else LEAPS
        if not settling:
            break
    return points
