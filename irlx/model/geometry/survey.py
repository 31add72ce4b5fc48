"""Where the likelihood alone puts the feature weights: its peaks, and how far it stays near the top."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from irlx.arrays import Bools, Floats
from irlx.model.geometry.peaks import DIP, Peak, Report, climb, distinct, find_peaks, invert
from irlx.model.geometry.separation import Escape, escapes
from irlx.model.geometry.surface import Surface

DROP = 2.0  # nats below the top: about a 95% interval
RESTARTS = 4
ENDLESS = 1e8  # times the distance from 0


class Region(NamedTuple):
    """Where the log-likelihood is within DROP of a peak. Each is (k,)."""

    best: Floats  # the peak, or the start of the plateau for a weight that diverges
    low: Floats  # -inf if the likelihood never falls that way
    high: Floats
    extent: Floats  # the largest size of the three that is finite


@dataclass(frozen=True, eq=False)
class Survey:
    surface: Surface
    peaks: list[Peak]  # the highest, and then its rivals
    ways_out: list[list[Escape]]  # from each peak, those that stay within DROP of the top

    @classmethod
    def of(cls, surface: Surface, report: Report = lambda status: None, restarts: int = RESTARTS) -> Self:
        return cls.at(surface, find_peaks(surface, restarts, report), report)

    @classmethod
    def at(cls, surface: Surface, peaks: list[Peak], report: Report = lambda status: None) -> Self:
        """Round `peaks`, the highest first."""
        ways = [escapes(surface, peak.z) if surface.size else [] for peak in peaks]
        each = zip(peaks, ways, strict=True)
        ends = [(way.log_density, peak.z + way.step) for peak, own in each for way in own]
        # A plateau at another log density than the top may have a ridge of its own.
        if ends and abs((end := max(ends, key=lambda end: end[0]))[0] - peaks[0].log_density) > DIP:
            peaks = distinct(surface, [*peaks, climb(surface, end[1], report)])
            ways = [escapes(surface, peak.z) for peak in peaks]
        floor = peaks[0].log_density - DROP
        return cls(surface, peaks, [[way for way in own if way.log_density > floor] for own in ways])

    @property
    def top(self) -> Peak:
        return self.peaks[0]

    @property
    def diverging(self) -> Bools:
        """(k, 2) whether the likelihood is at its highest as a weight goes down, or up, without end."""
        return self._sides([way for way in self.ways_out[0] if way.log_density > self.top.log_density - DIP])

    @property
    def unbounded(self) -> Bools:
        """(k, 2) whether the likelihood stays within DROP of its top as a weight goes down, or up."""
        return self._sides([way for own in self.ways_out for way in own])

    @cached_property
    def region(self) -> Region:
        """Round all the peaks."""
        best, low, high, extent = zip(*map(self._region, self.peaks, self.ways_out), strict=True)
        return Region(best[0], np.min(low, axis=0), np.max(high, axis=0), np.max(extent, axis=0))

    def _sides(self, ways: list[Escape]) -> Bools:
        return np.any([np.zeros((len(self.surface.basis), 2), bool), *(way.sides for way in ways)], axis=0)

    def _region(self, peak: Peak, ways: list[Escape]) -> Region:
        surface, level = self.surface, [way for way in ways if way.log_density > peak.log_density - DIP]
        diverging, endless = self._sides(level).sum(axis=1) > 0, self._sides(ways)
        start = _plateau_start(surface, peak, level)
        best = np.where(diverging, surface.weights(start), surface.weights(peak.z))
        distance = np.zeros(endless.shape)
        wanted = ~endless & ~diverging[:, None] & surface.basis.any(axis=1, keepdims=True)
        weight, side = np.nonzero(wanted)
        for lines in _lines(surface, peak.z) if len(weight) else ():
            steps = lines[weight] * (2 * side - 1)[:, None]
            moved = _reach(surface, peak, steps) * np.abs(np.sum(steps * surface.basis[weight], axis=1))
            distance[wanted] = np.maximum(distance[wanted], moved)
        edges = best[:, None] + np.where(endless, np.inf, distance) * [-1, 1]
        extent = np.abs(np.where(np.isfinite(edges), edges, best[:, None])).max(axis=1)
        return Region(best, edges[:, 0], edges[:, 1], extent)


def _lines(surface: Surface, z: Floats) -> list[Floats]:
    """Steps (k, m) that raise each weight by about two standard errors: alone, and with the others following."""
    _, _, jacobian, expected = surface.local(z)
    # An option with next to no chance but a huge contrast is a wall on one side, and says nothing of the other.
    steep = np.any(jacobian**2 > 10 * (jacobian**2 @ expected)[:, None], axis=0)
    information = (jacobian * np.where(steep, 0, expected)) @ jacobian.T
    lines = []
    for matrix in [np.diag(information.diagonal()), information][: len(z)]:
        steps = surface.basis @ invert(matrix, z)[0]
        steps *= 2 / np.sqrt(np.maximum(np.sum(steps * surface.basis, axis=1, keepdims=True), 1e-300))
        lines.append(steps / np.max(np.abs(steps) / (10 + 10 * np.abs(z)), axis=1, keepdims=True, initial=1))
    return lines


def _reach(surface: Surface, peak: Peak, steps: Floats) -> Floats:
    """(p,) the multiple of each of `steps` (p, m) at which the log density has fallen by DROP, within a tenth."""
    inside, outside, trial = np.zeros(len(steps)), np.full(len(steps), np.inf), np.full(len(steps), 0.95)
    limit = ENDLESS / np.max(np.abs(steps) / (1 + np.abs(peak.z)), axis=1)
    for stride in np.minimum(1.09**2.0 ** np.minimum(np.arange(60), 5), 8):
        if not (open_ := (outside > 1.1 * inside) & (inside < limit)).any():
            break
        holds, points = np.zeros(len(steps), bool), peak.z + trial[open_, None] * steps[open_]
        holds[open_] = surface.log_densities(points) > peak.log_density - DROP
        inside, outside = np.where(holds, trial, inside), np.where(open_ & ~holds, trial, outside)
        bracketed = np.sqrt(inside * np.where(np.isinf(outside), 0, outside))
        trial = np.select([np.isinf(outside), inside == 0], [inside * stride, outside / stride], bracketed)
    return outside


def _plateau_start(surface: Surface, peak: Peak, ways: list[Escape]) -> Floats:
    """(m,) the point nearest to 0 that is reached by going back along each way in turn, within DROP."""
    z, shares = peak.z, 1 - 2 ** (-np.arange(64) / 4)
    for way in ways:
        if (out := z @ way.step / (way.step @ way.step)) > 0:
            points = z - out * shares[:, None] * way.step
            holds = np.logical_and.accumulate(surface.log_densities(points) > peak.log_density - DROP)
            z = points[max(holds.sum() - 1, 0)]
    return z
