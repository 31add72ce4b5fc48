"""Find the peaks of a likelihood surface: Newton's method, from several starts where it is not concave."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats
from irlx.model.geometry.surface import Surface

MAX_ITERATIONS = 200
FLAT = 1e-12  # the least curvature that is told from 0, relative to the diagonal
SETTLED = 1e-5  # nats that a further Newton step may promise
SIZES = 2.0 ** np.arange(-8, 9)  # of the points on a ray
SCANNED_TRANSITIONS = 2_000_000  # over all the points that are scanned
RIVAL_WITHIN, DIP = 3.0, 0.01  # nats

Report = Callable[[str], None]


class Peak(NamedTuple):
    log_density: float
    z: Floats  # (m,)
    settled: bool  # False if z is only where the search gave up


def invert(curvature: Floats, z: Floats) -> tuple[Floats, bool]:
    """The inverse (m, m) with every eigenvalue made positive, and whether they all were."""
    scale = np.sqrt(np.abs(curvature.diagonal()) + FLAT / (1 + z**2))
    outer = np.outer(scale, scale)
    scaled = curvature / outer + FLAT * np.eye(len(z))
    try:
        np.linalg.cholesky(scaled)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(scaled)
        return (vectors / np.maximum(np.abs(values), FLAT)) @ vectors.T / outer, False
    return np.linalg.inv(scaled) / outer, True


def climb(surface: Surface, z: Floats, report: Report) -> Peak:
    """From z (m,) to a maximum, or so far towards one at infinity that the log density no longer changes."""
    log_density, kinked = surface.log_density(z), not surface.soft and surface.problem.planner.gamma > 0
    for _ in range(MAX_ITERATIONS):
        report(f"log-likelihood {log_density:.3f}")
        gradient, curvature, *_ = surface.local(z)
        (inverse, definite), before = invert(curvature, z), log_density
        step: Floats = inverse @ gradient
        if not surface.listed and definite and gradient @ step < SETTLED:  # every plan is expensive
            break
        log_density, z, beyond = _advance(surface, z, log_density, step)
        if kinked and beyond is not None and (surface.inner is None or surface.log_density(beyond) > -np.inf):
            # The step crossed a ridge where the plan changes. The shortest mean of both gradients runs along it.
            change = surface.local(beyond).gradient - gradient
            share = np.clip(-(change @ step) / (change @ inverse @ change + 1e-300), 0, 1)
            log_density, z, _ = _advance(surface, z, log_density, step + share * inverse @ change)
            if log_density - before < 1e-3:
                break
        if log_density - before <= 1e-12 * (1 + abs(log_density)):
            if definite or (aside := _off_saddle(surface, z, curvature)).log_density < log_density + SETTLED:
                break
            log_density, z, _ = aside
    return Peak(log_density, z, bool(gradient @ step < SETTLED))


def _off_saddle(surface: Surface, z: Floats, curvature: Floats) -> Peak:
    """The highest point along the line that curves up most. Symmetry can lead a climb to a saddle exactly."""
    points = z + np.r_[SIZES, -SIZES][:, None] * np.linalg.eigh(curvature)[1][:, 0]
    log_densities = surface.log_densities(points)
    return Peak(float(log_densities.max()), points[log_densities.argmax()], False)


def _advance(
    surface: Surface, z: Floats, log_density: float, step: Floats
) -> tuple[float, Floats, Floats | None]:
    """The new log density and point along `step`, and the nearest point that was too far if it was shortened."""
    step = step / (np.abs(step) / (10 + 4 * np.abs(z))).max(initial=1)
    rounding, beyond = 1e-13 * (1 + abs(log_density)), None
    horizon = 1 / (1 - gamma) if (gamma := surface.problem.planner.gamma) < 1 else 100
    for _ in range(30):
        if (found := surface.log_density(z + step)) >= log_density - rounding * horizon:
            break
        beyond, step = z + step, step / 4
    else:
        return log_density, z, beyond
    # An option that is far worse than the rest holds each step to one of its log-odds, until it drops out.
    while beyond is None and (further := surface.log_density(z + 2 * step)) > found + rounding:
        found, step = further, 2 * step
    return found, z + step, beyond


def find_peaks(surface: Surface, restarts: int, report: Report) -> list[Peak]:
    """The highest peak that is found, and then its distinct rivals."""
    peaks = [climb(surface, surface.start, report)]
    if surface.size and not surface.concave:
        peaks += [climb(surface, start, report) for start in _other_starts(surface, peaks[0].z, restarts)]
    return distinct(surface, peaks)


def distinct(surface: Surface, peaks: list[Peak]) -> list[Peak]:
    """Those near the top with a dip between them, highest first. Of equal ones, the earliest is kept."""
    top, kept = max(peak.log_density for peak in peaks), list[Peak]()
    for peak in sorted(peaks, key=lambda peak: (round((top - peak.log_density) * 1e4), not peak.settled)):
        if peak.log_density > top - RIVAL_WITHIN and all(_dips(surface, peak, other) for other in kept):
            kept.append(peak)
    return kept


def _dips(surface: Surface, lower: Peak, higher: Peak) -> bool:
    between = lower.z + np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])[:, None] * (higher.z - lower.z)
    return bool(surface.log_densities(between).min() < lower.log_density - DIP)


def _other_starts(surface: Surface, found: Floats, count: int) -> Floats:
    """(count, m) at most: the highest bumps along rays from 0, two of them through the maximum `found`.

    With gamma > 0 the surface is not concave: other rewards can make a wholly different plan the best.
    """
    affordable = SCANNED_TRANSITIONS // (2 * len(SIZES) * surface.problem.planner.cost)
    others = min(np.clip(affordable, 2, 4 * count), 32 * (len(found) - 1))
    rays = np.random.default_rng(0).normal(size=(others, len(found))) * np.maximum(np.abs(found), 1)
    rays = np.vstack([found / min(np.abs(found).max(), 1) if found.any() else found + 1, rays])
    rays = np.vstack([rays, -rays])
    points = rays[:, None] * SIZES[:, None]
    log_densities = surface.log_densities(points.reshape(-1, len(found))).reshape(len(rays), -1)
    padded = np.pad(log_densities, [(0, 0), (1, 1)], constant_values=-np.inf)
    bumps = (log_densities > padded[:, :-2] + 1e-6) & (log_densities >= padded[:, 2:] - 1e-6)
    starts = points[bumps][np.argsort(-log_densities[bumps], kind="stable")]
    # A bump with a higher one beside it is most likely on the same hill.
    scaled = starts / np.maximum(np.abs(found), 1)
    lengths = np.linalg.norm(scaled, axis=1)
    near = np.linalg.norm(scaled[:, None] - scaled, axis=2) < 0.4 * np.maximum(lengths[:, None], lengths)
    return starts[~np.tril(near, -1).any(axis=1)][:count]
