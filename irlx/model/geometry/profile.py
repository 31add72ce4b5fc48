"""The profile likelihood of gamma: how well the best feature weights fit at each of several."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.spline import knots
from irlx.model.geometry.peaks import DIP, Peak, Report, climb, find_peaks
from irlx.model.geometry.surface import Surface
from irlx.model.geometry.survey import RESTARTS
from irlx.model.problem import Problem

KNOTS = knots(21)


@dataclass(frozen=True, eq=False)
class Profile:
    surfaces: list[Surface]
    peaks: list[Peak]

    @classmethod
    def of(cls, problem: Problem, report: Report = lambda status: None) -> Self:
        """At the KNOTS, with the agent's other parameters at the means of their priors."""
        values = problem.parameters.values()
        return cls.over([Surface.around(problem, values | {"gamma": gamma}) for gamma in KNOTS], report)

    @classmethod
    def over(cls, surfaces: list[Surface], report: Report = lambda status: None) -> Self:
        """Of one problem at rising gammas."""
        profile = cls(surfaces, [Peak(one.log_density(one.start), one.start, False) for one in surfaces])
        for i, surface in enumerate(surfaces):
            start = max(surface.start, profile._carried(max(i - 1, 0), i), key=surface.log_density)
            profile.peaks[i] = climb(surface, start, report)
        best = int(profile.log_densities.argmax())
        rival = find_peaks(surfaces[best], RESTARTS, report)[0]
        profile.peaks[best] = max(profile.peaks[best], rival, key=lambda peak: peak.log_density)
        # A peak that one gamma revealed may be the highest at its neighbours too.
        last = len(surfaces) - 1
        for i, j in [(i, i + 1) for i in range(best, last)] + [(i, i - 1) for i in range(last, 0, -1)]:
            if surfaces[j].log_density(start := profile._carried(i, j)) > profile.peaks[j].log_density + DIP:
                profile.peaks[j] = climb(surfaces[j], start, report)
        return profile

    @property
    def log_densities(self) -> Floats:
        return np.array([peak.log_density for peak in self.peaks])

    def _carried(self, i: int, j: int) -> Floats:
        """The point at knot j whose weights have the pull of those at the peak of knot i."""
        old, new = self.surfaces[i], self.surfaces[j]
        return old.weights(self.peaks[i].z) / old.unit @ (new.basis / new.unit[:, None])
